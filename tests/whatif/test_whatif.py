"""`importdiag whatif` on real interpreters. Where a verdict is asserted, the times are made up."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import importdiag
from importdiag.capture.watch.family import command_of
from importdiag.fixes.change import Change
from importdiag.timing.timed_run import Timing
from importdiag.whatif.linting.review import Review
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import Variant

HEAVY = """
    import time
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


def whatif(stage, *words, code=0, tool=None):
    """Every run must leave the user's files, bytecode included, as they were."""
    saved = stage.folder.parent / "report.json"
    folders = stage.folder, Path(stage.python).parent.parent / "lib"
    before = files_under(*folders)
    python = [] if "--" in words else ["--python", stage.python]
    result = (tool or stage.tool)("whatif", "--json", saved, *python, *words)
    assert result.code == code, result.out + result.err
    assert files_under(*folders) == before
    assert not list(stage.temporary.iterdir())
    result.report = importdiag.load(saved)
    return result


@pytest.fixture
def whatif_timed_by(tool, monkeypatch):
    """The diagnosis and the rehearsals are real. `ms_of` gives the time of each other run."""

    def run(stage, ms_of, *words, code=0):
        noise = random.Random(0)

        def timed(variant, limit_s, caught):
            return Timing(ms_of(variant.change) + noise.uniform(-4, 4))

        monkeypatch.setattr(Variant, "run", timed)
        monkeypatch.setattr(os, "environ", stage.env)
        monkeypatch.chdir(stage.folder)
        return whatif(stage, *words, code=code, tool=tool)

    return run


def tried(result, words):
    found = [each for each in result.report.experiments if words in each.change]
    assert found, result.out
    return found[0]


def paste(stage, experiment):
    subprocess.run(["sh", "-ec", experiment.apply], check=True, env=stage.env)


def test_a_deferral_is_timed_against_the_plain_target_and_its_patch_works(stage):
    stage.write("heavy.py", HEAVY + "    TABLE = b'x' * 20 * 2**20")
    stage.write("app.py", APP)
    result = whatif(stage, "--defer", "heavy", "--only", "app")
    (experiment,) = result.report.experiments
    assert experiment.pairs >= 6 and experiment.baseline_ms >= 150
    assert experiment.start.baseline_ms >= 150 and experiment.exit.baseline_ms > 0
    assert experiment.saved_mb == pytest.approx(20, abs=2)
    assert re.search(r"(and|saves) 2\d MB of memory", " ".join(result.out.split()))
    assert "many times" in result.err

    paste(stage, experiment)
    code = "import app, sys; print('heavy' in sys.modules, app.value(), bool(app.value.__doc__))"
    assert stage.plain("-c", code).stdout.split() == ["False", "7", "True"]


def test_the_interval_holds_the_true_saving_and_the_screen_has_the_patch(stage, whatif_timed_by):
    stage.write("heavy.py", HEAVY)
    stage.write("app.py", APP)
    words = "--defer", "heavy", "--only", "app"
    result = whatif_timed_by(stage, lambda change: 50 if change.edits else 300, *words)
    (experiment,) = result.report.experiments
    assert experiment.verdict == "helps"
    assert 242 <= experiment.low_ms < 250 < experiment.high_ms <= 258
    assert experiment.baseline_ms == pytest.approx(300, abs=4)
    assert "ImportError" in result.out and experiment.apply in result.out


def test_fixes_are_found_unasked_and_combined(own_stage, whatif_timed_by):
    stage = own_stage
    stage.write("heavy.py", HEAVY)
    stage.write("app.py", APP)
    (packages,) = Path(stage.python).parent.parent.glob("lib/*/site-packages")
    (packages / "slow.pth").write_text("import colorsys, time; time.sleep(0.15)\n")

    def ms_of(change):
        return 400 - 150 * bool(change.edits) - 100 * bool(change.skipped_hooks)

    result = whatif_timed_by(stage, ms_of, "app")
    parts = [tried(result, "defer the import of heavy"), tried(result, "without slow.pth")]
    (together,) = (each for each in result.report.experiments if each.combined)
    assert [each.verdict for each in [*parts, together]] == ["helps"] * 3
    assert [each.saved_ms for each in [*parts, together]] == pytest.approx([150, 100, 250], abs=8)

    paste(stage, together)
    code = "import app, sys; print({'heavy', 'colorsys'} & set(sys.modules))"
    assert stage.plain("-c", code).stdout == "set()\n"


@pytest.mark.parametrize(
    ("app", "reason"),
    [
        ("import heavy\nSIZE = heavy.VALUE", "app.py:2 uses heavy"),
        ("import heavy, other\ndef f(): return 1", "other.py:2 uses heavy"),
        (
            "import heavy\ndef f():\n  return heavy.VALUE\nf()",
            "app.py:3 uses heavy, and the target runs that",
        ),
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
    result = whatif(stage, "--env", "FAIL=1", "--env", "HANG=99", "--timeout", "4", "--only", "app")
    assert {each.verdict for each in result.report.experiments} == {"breaks"}
    assert tried(result, "FAIL").error == "AssertionError: cannot do that (exit code 1)"
    assert tried(result, "FAIL").error_type == "AssertionError"
    assert "still running" in tried(result, "HANG").error


def test_a_variable_that_does_nothing_has_no_effect_and_a_slow_one_hurts(stage, whatif_timed_by):
    words = "--env", "IDLE=1", "--env", "NAP=1", "--only", "-c", "pass"
    result = whatif_timed_by(
        stage, lambda change: 500 + 120 * ("NAP" in change.environment), *words
    )
    assert (tried(result, "IDLE").verdict, tried(result, "NAP").verdict) == ("no-effect", "hurts")


def test_another_environment(stage, tmp_path, whatif_timed_by):
    subprocess.run([stage.python, "-m", "venv", "--without-pip", tmp_path / "newer"], check=True)
    code = "import sys; assert not sys.prefix.endswith('other'), sys.prefix"
    shutil.copytree(tmp_path / "newer", tmp_path / "other", symlinks=True)
    words = "--other-python", tmp_path / "newer", "--other-python", tmp_path / "other"
    words += "--only", "-c", code
    result = whatif_timed_by(stage, lambda change: 30 if change.python else 150, *words)
    assert f"AssertionError: {tmp_path}/other" in tried(result, "/other/").error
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
            subprocess.run(["sleep", "600"])
        """,
    )
    saved = stage.folder.parent / "report.json"
    words = "whatif", "--python", stage.python, "--json", saved, "--env", "STALL=1", "app"
    with stage.start(*words) as process:
        sleeper = None
        while not sleeper and process.poll() is None:
            time.sleep(0.02)
            family = psutil.Process(process.pid).children(recursive=True)
            sleeper = next((it for it in family if command_of(it.pid) == ["sleep", "600"]), None)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "Interrupted" in out
    assert importdiag.load(saved).experiments[0].verdict == "inconclusive"
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE
    assert not list(stage.temporary.iterdir())


def test_the_budget_ends_a_run_without_blaming_the_change(stage):
    stage.write("app.py", "import os, time; time.sleep(int(os.environ.get('NAP', 0)))")
    result = whatif(stage, "--env", "NAP=15", "--budget", "5", "--only", "app")
    assert tried(result, "NAP").verdict == "inconclusive" and "--budget" in result.out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--env", "X", "json"], "NAME=VALUE"),
        (["--defer", "a/b", "json"], "not a module name"),
        (["--budget", "nan", "json"], "positive"),
        (["--verify", " ", "json"], "--verify needs a command"),
        (["--also", "tool | less", "json"], "runs no shell: for '|'"),
        (["--also", 'tool "$HOME"', "json"], "runs no shell: for '$'"),
        (["--also", "tool 'a|b", "json"], "runs no shell"),
        (["--also", "tool 'a", "json"], "no closing quotation"),
        (["--also", "A=1 tool", "json"], "begin with env"),
        (["--also", " ", "json"], "--also needs a command"),
        (["--patch", "/no/folder/p", "json"], "cannot write"),
        (["--patch", "-", "--json", "-", "json"], "standard output"),
        (["--only", "json"], "something to try"),
        (["--other-python", "/no/python", "json"], "--other-python /no/python: no such"),
        (["--other-python", "python3", "--", "ls"], "starts with python"),
    ],
)
def test_bad_input_gets_one_line(tool, words, complaint):
    result = tool("whatif", *words)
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


def project(stage):
    """Three slow imports that the target never uses. One is needed for what the target prints."""
    stage.write("pyproject.toml", '[project]\nrequires-python = ">=3.9"')
    for name in ("safe", "tested", "noisy"):
        stage.write(f"src/tool/{name}.py", f"import time; time.sleep(0.05)\nNAME = '{name}'")
    stage.write("src/tool/noisy.py", "import time; time.sleep(0.05)\nprint('plugin ready')")
    stage.write("src/tool/__init__.py")
    stage.write(
        "src/tool/__main__.py",
        """
        import os, time
        from tool import noisy
        from tool.safe import NAME
        from tool.tested import NAME as OTHER
        def later():
            return noisy, NAME, OTHER
        print("pid", os.getpid(), time.time())
        """,
    )
    stage.env["PYTHONPATH"] = str(stage.folder / "src")


def quicker_with_edits(change):
    return 100 if change.edits else 300


def test_the_patch_leaves_out_what_changes_the_output_or_fails_the_tests(stage, whatif_timed_by):
    project(stage)
    test = "from tool.__main__ import later; open('litter', 'w'); later.__globals__['OTHER']"
    stage.write("check.py", test)
    patch = stage.folder.parent / "start.patch"
    options = "--patch", patch, "--verify", f"{stage.python} {stage.folder}/check.py"
    result = whatif_timed_by(stage, quicker_with_edits, *options, "--", stage.python, "-m", "tool")
    assert 'it lacks "plugin ready"' in tried(result, "tool.noisy").error
    assert "--verify fails: KeyError: 'OTHER'" in tried(result, "tool.tested").error
    kept = tried(result, "tool.safe")
    assert (kept.verdict, kept.in_patch, kept.patch.verified) == ("helps", True, True)
    assert (kept.patch.files, kept.patch.runs_from) == (["src/tool/__main__.py"], "3.9")
    opening = " ".join(result.out.partition("\n\n")[0].split())
    assert re.search(r"(29|30)\d ms before, .* after: 6\d% less, with a patch", opening)

    (command,) = (row for row in result.out.split("\n") if row.startswith("git apply"))
    subprocess.run(command, shell=True, check=True, cwd=stage.folder)
    code = "import sys, tool.__main__ as m; print('tool.safe' in sys.modules, m.later()[1:])"
    assert stage.plain("-c", code).stdout.endswith("False ('safe', 'tested')\n")


def test_tests_that_fail_on_the_unchanged_code_stop_everything(stage):
    stage.write("app.py", "import stopwatch\nwith stopwatch.timed(): pass")
    words = "--python", stage.python, "--patch", "p", "--verify", "echo 3 failed; exit 1", "app"
    result = stage.tool("whatif", *words)
    assert result.code == 2 and "unchanged code: 3 failed (exit code 1)" in result.err
    assert len(Path(stage.env["STOPWATCH"]).read_text().split()) == 1
    assert not list(stage.temporary.iterdir())


def test_tests_that_never_see_the_changed_copy_prove_nothing(stage, whatif_timed_by):
    stage.write("heavy.py", HEAVY)
    stage.write("app.py", APP)
    stage.write("check.py", f"import sys; sys.path.insert(0, {str(stage.folder)!r}); import app")
    words = "--verify", f"{stage.python} check.py", "app"
    result = whatif_timed_by(stage, quicker_with_edits, *words)
    assert not tried(result, "heavy").patch.verified and "proves nothing" in result.out


def test_the_copy_has_git_and_no_way_into_the_projects_environment(stage, whatif_timed_by):
    stage.write("heavy.py", HEAVY)
    stage.write("app.py", APP)
    subprocess.run(
        [stage.python, "-m", "venv", "--without-pip", stage.folder / ".venv"], check=True
    )
    commit = "git init -q && git add app.py && git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(commit, shell=True, check=True, cwd=stage.folder)
    command = (
        "git ls-files | grep app.py && mkdir .venv && touch $PWD/.venv/installed && "
        f".venv/bin/python -c 'import app' && {stage.folder}/.venv/bin/python -c 'import app'"
    )
    result = whatif_timed_by(stage, quicker_with_edits, "--verify", command, "app")
    assert tried(result, "heavy").patch.verified


def test_with_nothing_to_patch_no_file_is_written_and_a_person_gets_a_bound(stage, whatif_timed_by):
    stage.write("app.py", "import time\ntime.sleep(0.2)")
    result = whatif_timed_by(stage, lambda change: 100, "--patch", "start.patch", "app")
    assert result.out.split("\n")[2].startswith("No patch was written, as no change to your own")
    by_hand = tried(result, "app.py:2")
    sleep = max(result.report.findings, key=lambda it: it.ms)
    plain_ms = 100 * sleep.ms / result.report.wall_ms
    assert by_hand.at_most_ms == pytest.approx(plain_ms, rel=0.1) and by_hand.saved_ms is None


def test_a_cycle_that_works_in_one_order_only_is_noticed(stage, whatif_timed_by):
    stage.write("pkg/__init__.py", "from .first import A")
    stage.write("pkg/first.py", "import time; time.sleep(0.05)\nA = 1\nfrom .second import B; B")
    stage.write("pkg/second.py", "from .first import A\nB = A")
    broken = tried(whatif_timed_by(stage, quicker_with_edits, "pkg"), "pkg.first in pkg")
    assert broken.verdict == "breaks" and "on first use, ImportError" in broken.error


def with_a_conditional_edit(monkeypatch):
    def offer(report, planner):
        (file,) = (it for it in planner.project.files if it.endswith("main.py"))
        source = planner.sources.of(file)
        edit = source.lines_before(len(source.lines) + 1, ["RISKY = 1"])
        yield Change("take a risk", 100, condition="Mind the gap.", edits=[edit])

    monkeypatch.setattr("importdiag.whatif.experimenting.pause_collector", offer)


def quicker_by_deferring_and_risking(change):
    is_risky = any("RISKY" in edit.text for edit in change.edits)
    return 400 - 100 * bool(change.bindings) - 150 * is_risky


def test_a_change_with_a_condition_is_shown_and_left_out_of_the_patch(
    stage, whatif_timed_by, monkeypatch
):
    stage.write("heavy.py", HEAVY)
    stage.write("main.py", APP)
    with_a_conditional_edit(monkeypatch)
    patch = stage.folder.parent / "start.patch"
    words = "--patch", patch, "--", stage.python, "main.py"
    result = whatif_timed_by(stage, quicker_by_deferring_and_risking, *words)
    assert "-import heavy" in patch.read_text() and "RISKY" not in patch.read_text()
    risk, together = tried(result, "take a risk"), tried(result, "together")
    assert (risk.verdict, risk.in_patch, risk.condition) == ("helps", False, "Mind the gap.")
    assert (together.condition, together.patch) == ("Mind the gap.", None)
    # It is timed on top of the patch, and the combination against the plain target.
    assert [risk.baseline_ms, together.saved_ms] == pytest.approx([300, 250], abs=8)
    screen = " ".join(result.out.split())
    assert re.search(r"after: 2\d% less, with a patch .* More is possible on a condition", screen)
    assert "as it has a condition: Mind the gap." in screen and risk.apply in result.out
    assert "only for runs that do not use the deferred modules; --also" in screen


def test_the_patch_gets_the_first_pairs_and_the_screen_says_if_they_were_too_few(
    stage, whatif_timed_by, monkeypatch
):
    stage.write("heavy.py", HEAVY)
    # The patch moves this line, which must not count against it.
    log = "import logging; logging.basicConfig(format='%(lineno)d go'); logging.error('')"
    stage.write("main.py", f"import heavy\n{log}\ndef f():\n    return heavy\n")
    with_a_conditional_edit(monkeypatch)
    timed = []

    def ms_of(change):
        timed.extend(filter(None, [change.title]))
        return 5000

    # There is time for one pair.
    monkeypatch.setattr(Runs, "left_s", lambda runs: 0 if timed else 60)
    result = whatif_timed_by(
        stage, ms_of, "--patch", "p", "--env", "A=1", "--", stage.python, "main.py"
    )
    assert set(timed) == {"defer the import of heavy"}
    opening = " ".join(result.out.partition("\n\n")[0].split())
    assert "help. No patch was written, as the time ran out" in opening
    assert opening.endswith("Raise --budget.") and result.out.count("No patch") == 1


def test_no_patch_is_written_if_every_change_has_a_condition(stage, whatif_timed_by, monkeypatch):
    stage.write("main.py", "pass\n")
    with_a_conditional_edit(monkeypatch)
    words = "--patch", "start.patch", "--", stage.python, "main.py"
    result = whatif_timed_by(stage, quicker_by_deferring_and_risking, *words)
    screen = " ".join(result.out.split())
    assert "on a condition, with this: take a risk" in screen
    assert "No patch was written, as each change to your own code that helps has a cond" in screen


def test_another_command_must_behave_the_same_and_is_timed(stage, whatif_timed_by):
    stage.write("heavy.py", HEAVY)
    stage.write("probed.py", HEAVY)
    stage.write("app.py", "import heavy\nimport probed\ndef f():\n    return heavy, probed")
    stage.write(
        "other.py", "import app, sys\nopen('found', 'w').write(str('probed' in sys.modules))"
    )
    words = "--redact", "--also", "python other.py 'made up'", "app"
    result = whatif_timed_by(stage, quicker_with_edits, *words)
    broken, kept = tried(result, "probed"), tried(result, "heavy")
    assert (broken.verdict, broken.error) == ("breaks", "--also REDACTED")
    (workload,) = kept.workloads
    assert kept.patch and (workload.verdict, workload.command[1:]) == (
        "helps",
        ["other.py", "REDACTED"],
    )
    assert workload.saved_ms == pytest.approx(200, abs=8)
    assert re.search(r"Also python other.py REDACTED: \d+ ms before", result.out)
    assert "made up" not in result.out + result.err


def test_another_command_that_fails_by_itself_stops_everything(stage):
    words = "--python", stage.python, "--also", "python -c 'raise KeyError(1)'", "-c", "pass"
    result = stage.tool("whatif", *words)
    assert result.code == 2 and "fails on the unchanged code: KeyError: 1" in result.err


class Linter:
    """Objects to any import of `disliked` in a function, and ends each file with a comment."""

    tools = ("lint",)

    def __init__(self, project, runs):
        self.runs = runs

    def review(self, edited):
        objects = any(b"    import disliked" in text for text in edited.values())
        tidy = {file: text + b"# tidy\n" for file, text in edited.items()}
        return Review(tidy, "lint says no" if objects else None)

    def checked_by(self):
        return ["lint"]

    def notes(self):
        return []


def test_the_patch_is_as_the_linters_leave_it_and_lacks_what_they_object_to(
    stage, whatif_timed_by, monkeypatch
):
    monkeypatch.setattr("importdiag.whatif.experimenting.Reviewer", Linter)
    stage.write("heavy.py", HEAVY)
    stage.write("disliked.py", HEAVY)
    stage.write("app.py", "import heavy\nimport disliked\ndef f():\n    return heavy, disliked\n")
    patch = stage.folder.parent / "start.patch"
    verify = "grep -q tidy app.py || grep -qx 'import heavy' app.py"
    result = whatif_timed_by(stage, quicker_with_edits, "--patch", patch, "--verify", verify, "app")
    assert tried(result, "disliked").error.endswith("checks fail: lint says no")
    kept = tried(result, "heavy")
    assert "+# tidy" in kept.apply and "+# tidy" in patch.read_text()
    assert kept.patch.added_lines == len(re.findall(r"(?m)^\+(?!\+)", patch.read_text()))
    assert kept.patch.checked_by == ["lint"]
    assert "It brings no new complaint from lint." in " ".join(result.out.split())


def test_an_interrupted_review_writes_no_patch(stage, whatif_timed_by, monkeypatch):
    def interrupted(self, edited):
        self.runs.unless_interrupted(Timing(0, "interrupted"))

    monkeypatch.setattr(Linter, "review", interrupted)
    monkeypatch.setattr("importdiag.whatif.experimenting.Reviewer", Linter)
    stage.write("heavy.py", HEAVY)
    stage.write("app.py", APP)
    words = "--patch", "start.patch", "--only", "--defer", "heavy", "app"
    result = whatif_timed_by(stage, quicker_with_edits, *words, code=130)
    (experiment,) = result.report.experiments
    assert (experiment.verdict, experiment.in_patch, experiment.patch) == ("helps", False, None)


def test_a_module_that_serves_while_it_is_imported_gets_a_patch(stage, whatif_timed_by):
    stage.write("heavy.py", HEAVY)
    stage.write("app.py", APP + "    print('ready', flush=True)\n    __import__('time').sleep(600)")
    result = whatif_timed_by(stage, quicker_with_edits, "--until", "ready", "--budget", 20, "app")
    assert tried(result, "defer the import of heavy").patch


def test_a_use_that_a_paused_trace_misses_is_found_by_trying(stage, whatif_timed_by, monkeypatch):
    monkeypatch.setattr("importdiag.whatif.containing.MOST_CALLS", 5000)
    stage.write("heavy.py", HEAVY)
    stage.write("late.py", HEAVY)
    busy = "def step(): pass\nfor _ in range(6000): step()\ndef end(): return late.VALUE\nend()"
    stage.write("app.py", f"import heavy\nimport late\ndef f(): return heavy\n{busy}")
    result = whatif_timed_by(stage, quicker_with_edits, "app")
    assert [each.change for each in result.report.experiments if each.patch] == [
        "defer the import of heavy"
    ]
    assert result.report.unused is None


def test_a_change_that_writes_other_content_breaks_and_the_file_keeps_its_own(
    stage, whatif_timed_by
):
    stage.write(
        "app.py",
        """
        import os, time
        print(time.time(), "started", file=open("../app.log", "a"))
        print(os.environ.get("UNIT", "metres"), file=open("../result", "w"))
        """,
    )
    words = "--only", "--env", "UNIT=feet", "--env", "IDLE=1", "app"
    result = whatif_timed_by(stage, lambda change: 500, *words)
    assert 'result differs from a plain run\'s: it lacks "metres"' in tried(result, "UNIT").error
    assert tried(result, "IDLE").verdict == "no-effect"
    assert (stage.folder.parent / "result").read_text() == "metres\n"
    assert len((stage.folder.parent / "app.log").read_text().splitlines()) == 1
