"""A patch changes no path through a package. IMPORTDIAG_TEST_SEEDS=200 tries more packages."""

import os

import pytest
from made_up_packages import walk, write_package
from workbench import Workbench


@pytest.mark.parametrize("seed", range(int(os.environ.get("IMPORTDIAG_TEST_SEEDS", 1))))
def test_every_path_gives_the_same_before_and_after_the_patch(edge_stage, seed):
    stage = edge_stage
    # Each version gets other packages.
    paths = write_package(stage, f"{seed} {stage.plain('-V').stdout.rpartition('.')[0]}")
    stage.env["SLOW"] = "1"
    bench = Workbench(stage, "-c", "import pkg.cli")
    change, _ = bench.unused()
    assert not change.obstacle
    before = walk(stage, paths)
    # So that the test cannot pass by leaving every package as it is.
    assert change.edits or seed
    patch = bench.apply(change).decode() if change.edits else ""
    for path, old, new in zip(paths, before, walk(stage, paths), strict=True):
        # What failed before may work now, as it no longer needs what is missing.
        assert old == new or old.startswith("raises"), f"{path}\n{patch}"
