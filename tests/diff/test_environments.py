import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from made_up_runs import MadeUpRun

from importdiag.capture.host.distributions import imported_distributions
from importdiag.capture.launch.interpreter import site_packages_in
from importdiag.diff import environments
from importdiag.diff.comparing import compare
from importdiag.model.environment import Environment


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


def test_a_change_in_any_python_of_a_command_is_found():
    def script(ms):
        run, later = MadeUpRun(), MadeUpRun(2, 20, command=["python", "app.py"])
        run.computes(15)
        with later.importing("dep"):
            later.computes(ms)
        run.children.append(later)
        return run.analysed().report

    comparison = environments._compared([(script(50), script(250))] * 6)
    assert (comparison.verdict, round(comparison.total.change_ms)) == ("slower", 200)
    assert comparison.modules[0].name == "dep" and "python app.py" in comparison.notes[-1]


def test_distributions_that_share_a_namespace_each_get_their_own_time(tmp_path):
    def side(version, ms):
        for part in "ab":
            metadata = tmp_path / version / f"ns_{part}-{version}.dist-info"
            metadata.mkdir(parents=True)
            (metadata / "RECORD").write_text(f"nsp/{part}/__init__.py,,")
        found = imported_distributions({"nsp": ""}, [str(tmp_path / version)], None)
        measured = report(**{"nsp.a": 20, "nsp.b": ms})
        return replace(measured, environment=Environment(distributions=found))

    versions = compare(side("1", 20), side("2", 220)).versions
    assert [(it.name, it.change_ms) for it in versions] == [("ns-b", 200), ("ns-a", None)]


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
        (["--", "mytool"], "mytool: command not found"),
        (["--", "new/bin/mytool"], "new/bin/python, and not"),
        ([], "need a target"),
    ):
        result = upgraded.tool("diff", "old", "new", *words)
        assert (result.code, said in result.err) == (2, True), result.err
