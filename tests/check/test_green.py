"""Green means measured, and red means something that a reviewer wants to know."""

import os
import re

import pytest
from budget_project import add_package, check, commit, configure


@pytest.mark.parametrize("leaving", ["sys.exit()", "os._exit(0)"])
@pytest.mark.parametrize("target", [["first", "second"], ["-c", "import first, second"], ["app"]])
def test_an_exit_in_the_middle_of_the_import_is_not_checked(stage, target, leaving):
    stage.write("first.py", f"import os, sys; {leaving}")
    stage.write("second.py", "import decimal")
    stage.write("app.py", "import first, second")
    result = check(stage, *target, "--forbid", "decimal", "--max-ms", "9000")
    assert result.code == 2 and {it["verdict"] for it in result.rules.values()} == {"unchecked"}


def test_a_program_may_exit_and_an_import_may_catch_an_exit(stage):
    stage.write("first.py", "raise SystemExit")
    stage.write("app.py", "try: import first\nexcept SystemExit: pass")
    assert check(stage, "-c", "import app; raise SystemExit", "--forbid", "csv").code == 0
    assert check(stage, "--forbid", "csv", "--", "python", "-c", "import first").code == 0


@pytest.mark.parametrize(
    "line", ["python -c pass; python heavy.py", "python heavy.py; python -c 0"]
)
def test_limits_hold_for_each_python_of_a_shell_line(stage, line):
    stage.write("heavy.py", "import asyncio")
    result = check(stage, "--max-modules", "10", "--", "sh", "-c", line)
    assert result.code == 1 and "the largest of 2 Pythons" in result.text
    assert "heavy.py:1 imports asyncio" in result.text


def test_a_program_that_was_not_seen_leaves_a_limit_unchecked(stage):
    line = f"python -c pass; env -i {stage.python} -c 'import asyncio'; true"
    assert check(stage, "--max-modules", "10", "--", "sh", "-c", line).code == 2


def test_forbid_takes_any_name_of_a_package(stage):
    add_package(stage, "markup")
    add_package(stage, "other")
    stage.write("../site-packages/Py_Markup-1.0.dist-info/RECORD", "markup.py,,\n")
    for name in ("MARKUP", "Py-Markup", "py_markup"):
        assert check(stage, "markup", "--forbid", name).code == 1
    assert check(stage, "other", "--forbid", "Py-Markup").code == 0
    result = check(stage, "--forbid", "markup", "--", "python", "-m", "markup")
    assert result.code == 1 and "markup is run with -m" in result.text


@pytest.mark.parametrize("native", [[], ["--no-native"]], ids=["hooks", "no hooks"])
@pytest.mark.parametrize(
    "how",
    [
        "preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
        pytest.param("user=65534", marks=pytest.mark.skipif(os.geteuid(), reason="needs root")),
    ],
    ids=["no room", "another user"],
)
def test_a_short_child_that_leaves_no_journal_is_missed_by_no_rule(stage, how, native):
    # The tests' own interpreter may be out of another user's reach.
    python = "/usr/bin/python3" if "user" in how else stage.python
    command = [python, "-c", "import colorsys"]
    stage.write("app.py", f"import os, resource, subprocess, sys\nsubprocess.run({command}, {how})")
    assert check(stage, "app", "--forbid", "colorsys", *native).code in (1, 2)


@pytest.mark.parametrize("known_by", ["its budget", "git"])
def test_a_deleted_lock_is_missed(stage, known_by):
    stage.write("app.py")
    if known_by == "git":
        configure(stage, 'module = "app"\nmax_modules = 9')
        check(stage, "--update")
        commit(stage)
    else:
        assert check(stage, "--init", "app").code == 0
    (stage.folder / "importdiag.lock").unlink()
    if known_by == "git":
        commit(stage)
    result = check(stage)
    assert result.code == 2 and "the lock file is gone" in result.text
    assert check(stage, "--no-strict").code == 0
    configure(stage, 'module = "app"\nmax_modules = 9\nlock = false')
    assert check(stage).code == 0


def test_the_standard_library_and_own_modules_are_no_news(stage):
    add_package(stage, "third")
    stage.write("app.py")
    check(stage, "--init", "app", "--max-ms", "9000")
    stage.write("helpers/text.py", "import shlex, heapq, logging")
    stage.write("app.py", "import helpers.text")
    assert check(stage).code == 0
    stage.write("app.py", "import helpers.text, third")
    assert "new package: third" in check(stage).text


@pytest.mark.parametrize(
    ("dependency", "plots", "advice"),
    [
        ("def draw(): 1", "def show(): heavy.draw()", r"heavy can wait: .* from plots.py:1"),
        (
            "class Base: 1",
            "class Plot(heavy.Base): 1\nshow = 1",
            r"plots can wait: .* from app.py:1",
        ),
        ("import os\nos.environ['MODE'] = 'fast'", "def show(): heavy.x", "not safe"),
    ],
    ids=["unused", "needed by an unused module", "there for its effect"],
)
def test_advice_comes_from_the_judge(stage, dependency, plots, advice):
    add_package(stage, "heavy", dependency)
    stage.write("plots.py", f"import heavy\n{plots}")
    stage.write("app.py", "import plots\ndef main(): plots.show()")
    (problem,) = check(stage, "app", "--forbid", "heavy").rules["forbid"]["problems"]
    assert re.search(advice, problem["advice"])


def test_advice_never_defers_what_is_used_at_once(stage):
    add_package(stage, "heavy", "import time; time.sleep(0.1)\nclass Base: 1")
    stage.write("app.py", "import heavy\nclass App(heavy.Base): 1")
    result = check(stage, "app", "--forbid", "heavy", "--max-modules", "1", "--max-ms", "20")
    assert "heavy cannot wait: app.py:2 uses heavy" in result.text
    assert not re.search("can wait|putting off|Try importing", result.text)
