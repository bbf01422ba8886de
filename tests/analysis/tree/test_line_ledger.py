"""Which code is the user's own, and which of its lines each moment goes to."""

from dataclasses import replace

import pytest
from made_up_runs import STANDARD, MadeUpRun, frame

from importdiag.analysis.report import analyse
from importdiag.model.recording import SearchPath
from importdiag.model.target import OwnName, Target

SITE = "/venv/lib/python3.11/site-packages"


def lines_of(report):
    return [(row.file, row.line, round(row.ms)) for row in report.main.lines if row.ms >= 1]


def importing_installed(run, name, line=1, **details):
    return run.importing(name, line, origin=f"{SITE}/{name.replace('.', '/')}.py", **details)


def test_each_moment_goes_to_the_innermost_own_line():
    run = MadeUpRun()
    with run.importing("app"):
        with importing_installed(run, "lib", line=2), importing_installed(run, "deeper"):
            run.computes(100)
            run.sleeps(50)
        for line in (3, 4):
            helper = [frame(f"{SITE}/lib.py", "parse"), frame("/src/util.py", "read", 9)]
            run.computes(100, line, helper)
            with run.phase("gc", "2"):
                run.computes(10, is_sampled=False)
    report = run.analysed().report
    assert lines_of(report) == [("/src/util.py", 9, 220), ("/src/app.py", 2, 150)]
    helper, statement = report.main.lines[:2]
    assert [(row.cause, row.ms) for row in helper.ledger] == [("code", 200), ("gc", 20)]
    assert (statement.call, statement.imports[0].name, statement.imports[0].modules) == (
        "lib",
        "lib",
        2,
    )


def run_of_installed_code(**facts):
    run = MadeUpRun(search_path=SearchPath([SITE]), **facts)
    asker = [frame(run.process.script, "<module>")] if run.process.script else []
    with importing_installed(run, "tool", python=asker):
        run.computes(50, line=5)
        with importing_installed(run, "lib", line=6):
            run.computes(100, line=7)
    return run


@pytest.mark.parametrize(
    ("target", "facts", "lines"),
    [
        (Target(["tool"]), {}, [("tool.py", 6, 100), ("tool.py", 5, 50)]),
        (Target(code="import tool"), {}, [("<string>", 1, 150)]),
        (None, {"command": ["python", "-Bc", "import tool"]}, [("<string>", 1, 150)]),
        (None, {"command": ["python", "-m", "tool"]}, [("tool.py", 6, 100), ("tool.py", 5, 50)]),
        (None, {"script": "/venv/bin/tool"}, [("tool.py", 6, 100), ("tool.py", 5, 50)]),
        (None, {"script": "/project/bin/tool"}, [("/project/bin/tool", 1, 150)]),
    ],
)
def test_own_code_is_the_project_or_the_statement_or_the_named_package(target, facts, lines):
    recording = replace(
        run_of_installed_code(**facts).recording(), target=target or Target(command=["x"])
    )
    found = lines_of(analyse(recording).report)
    assert [(file.removeprefix(f"{SITE}/"), line, ms) for file, line, ms in found] == lines


@pytest.mark.parametrize("own", [OwnName("lib"), OwnName("x", [f"{SITE}/lib.py"])])
def test_own_overrides_that(own):
    report = run_of_installed_code().analysed(own=[own]).report
    assert lines_of(report) == [(f"{SITE}/lib.py", 7, 100)] and not report.unmatched_own


def test_an_own_folder_does_not_take_in_the_environment_inside_it():
    report = run_of_installed_code().analysed(own=[OwnName("/", ["/"]), OwnName("Lib")]).report
    assert not report.main.lines and len(report.unmatched_own) == 2
    assert report.unmatched_own[1].endswith("the nearest name is lib")


def test_generated_code_is_not_the_statement():
    run = MadeUpRun()
    run.computes(
        100, 2, [frame("<string>", "__init__", 7), frame(f"{STANDARD}/dataclasses.py", "make")]
    )
    assert lines_of(analyse(replace(run.recording(), target=Target(code="x"))).report) == [
        ("<string>", 2, 100)
    ]


def test_a_borrowed_sample_moves_no_time_to_another_own_line():
    run = MadeUpRun()
    with run.importing("app"):
        for line in (1, 2, 3, 4):
            with importing_installed(run, f"lib{line}", line):
                run.computes(3, is_sampled=line == 4)
    assert sorted(lines_of(run.analysed().report)) == [("/src/app.py", n, 3) for n in (1, 2, 3, 4)]


def test_a_stack_from_just_outside_an_import_does_not_make_a_call_a_framework():
    run, init = MadeUpRun(), [frame(f"{SITE}/sdk.py", "init")]
    with run.importing("app"):
        outside = run.stack(2, init)
        with importing_installed(run, "a", 2, python=init), importing_installed(run, "b"):
            run.computes(100)
            run.process.samples[-1].stack = outside
    assert "run the program" not in run.analysed().out
