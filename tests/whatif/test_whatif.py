"""`importdiag whatif` on real interpreters. Planted costs are sleeps, which load hardly moves."""

import signal
import subprocess
import time
from pathlib import Path
from statistics import median

import psutil
import pytest

import importdiag

HEAVY = """
    import time, stopwatch
    with stopwatch.timed():
        time.sleep(0.15)
    VALUE = 7
"""
APP = '''
    import heavy


    def value():
        """Its docstring stays first."""
        return heavy.VALUE
'''


def files_under(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths}


def whatif(stage, *words, code=0):
    """Every run must leave the user's files, bytecode included, as they were."""
    saved = stage.folder.parent / "report.json"
    folders = stage.folder, Path(stage.python).parent.parent / "lib"
    before = files_under(*folders)
    python = [] if "--" in words else ["--python", stage.python]
    result = stage.tool("whatif", "--json", saved, *python, *words)
    assert result.code == code, result.out + result.err
    assert files_under(*folders) == before
    assert not list(stage.temporary.iterdir())
    result.report = importdiag.load(saved)
    return result


def tried(result, words):
    found = [each for each in result.report.experiments if words in each.change]
    assert found, result.out
    return found[0]


def paste(stage, experiment):
    subprocess.run(["sh", "-ec", experiment.apply], check=True, env=stage.env)


def test_a_deferral_saves_the_planted_time_and_its_patch_works(stage):
    stage.write("heavy.py", HEAVY.replace("0.15", "0.25"))
    stage.write("app.py", APP)
    result = whatif(stage, "--defer", "heavy", "--only", "app")
    (experiment,) = result.report.experiments
    planted = median(map(float, Path(stage.env["STOPWATCH"]).read_text().split()))
    assert experiment.verdict == "helps"
    assert experiment.low_ms <= experiment.saved_ms <= experiment.high_ms
    assert experiment.saved_ms == pytest.approx(planted, rel=0.15, abs=20)
    assert "side effects" in result.out and experiment.apply in result.out
    assert "many times" in result.err

    paste(stage, experiment)
    code = "import app, sys; print('heavy' in sys.modules, app.value(), bool(app.value.__doc__))"
    assert stage.plain("-c", code).stdout.split() == ["False", "7", "True"]


def test_fixes_are_found_unasked_and_combined(own_stage):
    stage = own_stage
    stage.write("heavy.py", HEAVY)
    stage.write("app.py", APP)
    (packages,) = Path(stage.python).parent.parent.glob("lib/*/site-packages")
    (packages / "slow.pth").write_text("import colorsys, time; time.sleep(0.15)\n")
    result = whatif(stage, "--budget", "20", "app")
    parts = [tried(result, "defer the import of heavy"), tried(result, "without slow.pth")]
    (together,) = (each for each in result.report.experiments if each.combined)
    assert [each.verdict for each in [*parts, together]] == ["helps"] * 3
    assert together.saved_ms > max(each.saved_ms for each in parts)

    paste(stage, together)
    code = "import app, sys; print({'heavy', 'colorsys'} & set(sys.modules))"
    assert stage.plain("-c", code).stdout == "set()\n"


@pytest.mark.parametrize(
    ("app", "reason"),
    [
        ("import heavy\nSIZE = heavy.VALUE", "app.py:2 uses heavy while the module loads"),
        ("import heavy, other\ndef f(): return 1", "other.py:2 uses heavy while the module loads"),
        ("import heavy\ndef f():\n  return heavy.VALUE\nf()", "the target uses it anyway"),
        ("import importlib\nimportlib.import_module('heavy')", "app.py:2 imports it"),
        ("pass", "no import statement"),
    ],
)
def test_an_import_that_is_needed_anyway_is_not_promised(stage, app, reason):
    stage.write("heavy.py", "VALUE = 7")
    stage.write("other.py", "import heavy\nSIZE = heavy.VALUE")
    stage.write("app.py", app)
    (experiment,) = whatif(stage, "--defer", "heavy", "--only", "app").report.experiments
    assert (experiment.verdict, experiment.saved_ms, experiment.apply) == ("no-effect", None, "")
    assert reason in experiment.warnings[0]


def test_a_variant_that_fails_or_hangs_breaks(stage):
    stage.write(
        "app.py",
        """
        import os, time
        assert "FAIL" not in os.environ, "cannot do that"
        time.sleep(int(os.environ.get("HANG", 0)))
        """,
    )
    result = whatif(stage, "--env", "FAIL=1", "--env", "HANG=99", "--timeout", "2", "--only", "app")
    assert {each.verdict for each in result.report.experiments} == {"breaks"}
    assert tried(result, "FAIL").error == "AssertionError: cannot do that (exit code 1)"
    assert "still running" in tried(result, "HANG").error


def test_a_variable_that_does_nothing_does_not_help_and_a_slow_one_hurts(stage):
    stage.write("app.py", "import os, time; time.sleep(float(os.environ.get('NAP', 0)))")
    result = whatif(stage, "--env", "IDLE=1", "--env", "NAP=0.12", "--only", "app")
    assert tried(result, "IDLE").verdict in ("no-effect", "inconclusive")
    assert tried(result, "NAP").verdict == "hurts"


def test_another_environment(stage, tmp_path):
    subprocess.run([stage.python, "-m", "venv", "--without-pip", tmp_path / "newer"], check=True)
    code = "import sys, time; time.sleep(0 if sys.prefix.endswith('newer') else 0.12)"
    result = whatif(stage, "--other-python", tmp_path / "newer", "--only", "-c", code)
    assert tried(result, "newer").verdict == "helps"
    assert tried(result, "newer").apply.startswith(f"{tmp_path}/newer/bin/python -c ")


def test_a_failing_target_is_reported_and_nothing_is_tried(stage):
    result = whatif(stage, "missing", code=3)
    assert "ModuleNotFoundError" in result.out and not result.report.experiments


def test_ctrl_c_reports_what_is_known_and_leaves_nothing(stage):
    stage.write(
        "app.py",
        """
        import os, subprocess
        if "STALL" in os.environ:
            child = subprocess.Popen(["sleep", "600"])
            with open("../pid.new", "w") as file:
                print(child.pid, file=file)
            os.rename("../pid.new", "../pid")
            child.wait()
        """,
    )
    saved, marker = stage.folder.parent / "report.json", stage.folder.parent / "pid"
    words = "whatif", "--python", stage.python, "--json", saved, "--env", "STALL=1", "app"
    with stage.start(*words) as process:
        while not marker.exists() and process.poll() is None:
            time.sleep(0.02)
        sleeper = psutil.Process(int(marker.read_text()))
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "Interrupted" in out
    assert importdiag.load(saved).experiments[0].verdict == "inconclusive"
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE
    assert not list(stage.temporary.iterdir())


def test_the_budget_ends_a_run_without_blaming_the_change(stage):
    stage.write("app.py", "import os, time; time.sleep(int(os.environ.get('NAP', 0)))")
    result = whatif(stage, "--env", "NAP=15", "--budget", "3", "--only", "app")
    assert tried(result, "NAP").verdict == "inconclusive" and "--budget" in result.out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--env", "X", "json"], "NAME=VALUE"),
        (["--defer", "a/b", "json"], "not a module name"),
        (["--budget", "nan", "json"], "positive"),
        (["--only", "json"], "something to try"),
        (["--other-python", "/no/python", "json"], "--other-python /no/python: no such"),
        (["--other-python", "python3", "--", "ls"], "starts with python"),
    ],
)
def test_bad_input_gets_one_line(stage, words, complaint):
    result = stage.tool("whatif", *words)
    assert result.code == 2 and complaint in result.err and result.err.count("\n") == 1


def test_a_server_that_exits_before_it_is_ready_is_broken_and_not_quick(stage):
    stage.write(
        "server.py",
        "import os, time\nif 'OFF' not in os.environ: print('ready', flush=True), time.sleep(99)",
    )
    words = ("--only", "--env", "OFF=1", "--until", "ready", "--", stage.python, "server.py")
    (experiment,) = whatif(stage, *words).report.experiments
    assert (experiment.verdict, experiment.error) == ("breaks", "it exited before it was ready")


def test_a_deferral_that_fails_on_first_use_breaks(stage):
    stage.write("pkg/__init__.py", "from .heavy import VALUE\nREADY = True")
    stage.write("pkg/heavy.py", "import pkg\nassert not hasattr(pkg, 'READY'), 'late'\nVALUE = 1")
    (experiment,) = whatif(stage, "--only", "--defer", "pkg.heavy", "pkg").report.experiments
    assert experiment.verdict == "breaks"
    assert experiment.error.startswith("on first use, AssertionError: late")
