import json
import random
from pathlib import Path

import pytest
from made_up_runs import MadeUpRun

from importdiag.capture.launch.interpreter import site_packages_in
from importdiag.diff.comparing import compare


def report(**modules):
    run = MadeUpRun()
    for name, ms in modules.items():
        with run.importing(name):
            run.computes(ms, is_sampled=False)
    return run.analysed().report


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("factor", "verdict"), [(1.15, "slower"), (1, "noise"), (0.85, "faster")])
def test_a_small_change_counts_if_the_pairs_agree(seed, factor, verdict):
    chance, pairs = random.Random(seed), []
    for _ in range(8):
        # The machine drifts far more than the change, but both runs of a pair get the same.
        speed = chance.uniform(1, 2)
        sides = ({"a": 200 * it, "b": 100} for it in (1, factor))
        noisy = (
            {k: ms * speed * chance.uniform(0.99, 1.01) for k, ms in it.items()} for it in sides
        )
        pairs.append(tuple(report(**it) for it in noisy))
    comparison = compare(*pairs[0], pairs)
    assert comparison.verdict == verdict
    assert [it.name for it in comparison.modules if not it.is_noise] == ["a"] * (factor != 1)
    assert compare(*pairs[0]).verdict == "noise"


@pytest.fixture
def upgraded(stage, make_environment):
    for name, version, seconds in (("old", "1.0", 0), ("new", "2.0", 0.3)):
        python = make_environment(stage.folder / name)
        site = Path(site_packages_in(str(stage.folder / name))[0])
        text = f"import time\ntime.sleep({seconds})\nprint('{name}', file=open('runs', 'a'))"
        stage.write(site / "dep.py", text)
        stage.write(site / f"The_Dep-{version}.dist-info/RECORD", "dep.py,,")
        stage.write(f"{name}/bin/mytool", f"#!{python}\nimport dep").chmod(0o755)
    return stage


def test_two_environments_are_measured_in_turn(upgraded):
    result = upgraded.tool("diff", "old", "new", "--runs", 2, "--json", "d.json", "--", "mytool")
    saved = json.loads((upgraded.folder / "d.json").read_text())
    versions = [(it["name"], it["old"], it["new"]) for it in saved["versions"]]
    assert (result.code, versions, saved["pairs"]["count"]) == (0, [("the-dep", "1.0", "2.0")], 2)
    assert "dep.py:2" in result.out and "too few for an interval" in result.out
    runs = (upgraded.folder / "runs").read_text().split()
    assert [sorted(runs[at : at + 2]) for at in range(0, len(runs), 2)] == [["new", "old"]] * 3


def test_a_side_that_fails_or_is_not_really_run_gives_no_verdict(upgraded):
    Path(site_packages_in(str(upgraded.folder / "old"))[0], "dep.py").unlink()
    result = upgraded.tool("diff", "old", "new", "dep")
    assert (result.code, result.out.startswith("Not comparable")) == (3, True)
    assert "In the old environment: ModuleNotFoundError: No module named 'dep'" in result.out

    (upgraded.folder / "old/bin/mytool").unlink()
    for words, said in (
        (["--", "mytool"], "only one of the environments"),
        (["--", "new/bin/mytool"], "takes no notice of the environment"),
        ([], "need a target"),
    ):
        result = upgraded.tool("diff", "old", "new", *words)
        assert (result.code, said in result.err) == (2, True), result.err
