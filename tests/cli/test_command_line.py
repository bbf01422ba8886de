"""Options, exit codes and bad input."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from made_up_reports import assert_holds
from processes import is_gone, wait_for
from stage import FIXTURES

import importdiag
from importdiag.analysis.runs import report_of


def test_a_missing_module_gives_the_targets_own_error(stage):
    result = stage.run("-c", "import absent")
    assert (result.code, result.report.status) == (3, "failed")
    assert result.err == stage.plain("-c", "import absent").stderr
    assert "No module named 'absent'" in result.out


def test_an_exception_keeps_the_imports_so_far(stage):
    stage.write("outer.py", "import colorsys, inner")
    stage.write("inner.py", "try:\n import absent\nexcept ImportError:\n raise OSError('no GPU')")
    result = stage.run("outer")
    error = result.report.error
    assert (error.type, error.message, error.module, error.line) == (
        "OSError",
        "no GPU",
        "inner",
        4,
    )
    assert (result.imported("colorsys").error, result.imported("outer").error) == (None, "OSError")


def test_a_crash_names_the_signal_and_the_import(stage):
    stage.write("fragile.py", "import ctypes\nctypes.string_at(0)")
    result = stage.run("fragile")
    assert (result.code, result.report.status) == (3, "crashed")
    assert (result.report.error.type, result.report.error.module) == ("SIGSEGV", "fragile")
    assert result.imported("fragile").error == "unfinished"


STUCK = """
    import os, subprocess, time
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print(os.getpid(), child.pid, file=open("pids", "w"), flush=True)
    time.sleep(600)  # culprit
"""


def test_a_timeout_stops_every_process(stage):
    stage.write("stuck.py", STUCK)
    result = stage.run("--timeout", "1.5", "stuck")
    assert (result.code, result.report.status) == (3, "timeout")
    stage.assert_blames(result.finding("hang"), "stuck.py")
    assert all(is_gone(int(pid)) for pid in wait_for(stage.folder / "pids").split())


@pytest.mark.parametrize(("as_command", "is_late"), [(False, False), (True, False), (True, True)])
def test_ctrl_c_reports_what_was_seen(stage, as_command, is_late):
    stage.write("stuck.py", STUCK)
    target = ["--", stage.python, "-c", "import stuck"] if as_command else ["stuck"]
    tool = stage.start("--json", "report.json", *target, start_new_session=True)
    pids = wait_for(stage.folder / "pids").split()
    time.sleep(0.5)
    if is_late:  # As on a busy machine, the target unwinds before the tool notices.
        tool.send_signal(signal.SIGSTOP)
    os.killpg(tool.pid, signal.SIGINT)
    if is_late:
        time.sleep(0.3)
        tool.send_signal(signal.SIGCONT)
    _, err = tool.communicate(timeout=60)
    report = importdiag.load(stage.folder / "report.json")
    assert (tool.returncode, report.status) == (130, "interrupted")
    stage.assert_blames(next(each for each in report.findings if each.kind == "hang"), "stuck.py")
    assert "importdiag" not in err
    assert all(is_gone(int(pid)) for pid in pids)
    assert not list(stage.temporary.iterdir())


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "nothing to measure"),
        (["--python", "/no/such/python", "os"], "no such interpreter"),
        (["--python", "/bin/ls", "os"], "not CPython 3.8 or later"),
        (["--python", "burner.py", "os"], "not executable"),
        (["--until-ok", " ", "os"], "--until-ok needs a command"),
        (["--until-ok", "false", "--until", "up", "os"], "cannot be used with --until"),
        (["--jsn", "out", "os"], "did you mean --json?"),
        (["--runs", "0", "os"], "--runs must be 1 or more"),
        (["--runs", "many", "os"], "--runs"),
        (["--timeout", "nan", "os"], "--timeout must be"),
        (["os", "-c", "pass"], "exactly one target"),
        (["train.py/x"], "train.py/x: no such file"),
        (["--"], "no command follows"),
        (["--", "no-such-program"], "no-such-program: command not found"),
        (["--json", "missing/out.json", "-c", "open('ran', 'w')"], "cannot write missing/out.json"),
        (["--json", "-", "--trace", "-", "os"], "standard output"),
        (["--save-recording", "missing/run", "-c", "open('ran', 'w')"], "cannot write missing/run"),
        (["--save-recording", "out", "--json", "out", "os"], "cannot both be written to out"),
        (["--save-recording", "run", "--redact", "os"], "cannot be redacted"),
        (["bundle", "--save-recording", "run", "os"], "cannot be redacted"),
        (["show", "absent.json"], "absent.json: No such file"),
        (["show", "burner.py"], "burner.py: "),
    ],
)
def test_wrong_usage_is_one_line(tool, tmp_path, words, complaint):
    (tmp_path / "burner.py").write_text("import time")
    result = tool(*words)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert complaint in result.err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("hooks", [(), ("--no-native",)])
def test_json_on_standard_output_has_it_to_itself(stage, hooks):
    result = stage.tool(*hooks, "--json", "-", "-c", "print('from the target')")
    assert json.loads(result.out)["schema"] == 1
    assert "from the target" in result.err
    assert "import time" not in result.err


def test_runs_describe_the_median_and_keep_the_first(stage):
    stage.write(
        "warms.py",
        """
        import os, time
        if not os.path.exists("warm"):
            os.mkdir("warm")
            time.sleep(0.8)
        """,
    )
    result = stage.run("--runs", "3", "warms")
    report = result.report
    (described,) = (run for run in report.runs if run.described)
    assert described.wall_ms == report.wall_ms == sorted(run.wall_ms for run in report.runs)[1]
    first = result.measurement.first or result.recording
    assert "sleep" in [call.kind for call in first.processes[0].calls]
    assert report.runs[0].wall_ms >= 800
    assert report.first_run == report_of(result.measurement).first_run


def test_show_gives_what_run_gave(stage):
    ran = stage.run("-c", "import time; time.sleep(0.1)")
    saved = stage.folder.parent / "report.json"
    shown = stage.tool("show", saved, "--json", "again.json")
    assert (shown.code, shown.out) == (0, ran.out)
    assert (stage.folder / "again.json").read_text() == saved.read_text()
    assert stage.tool("show", "-", input=saved.read_text()).out == ran.out


def test_the_first_formats_sample_opens_whole(tool):
    sample = FIXTURES / "reports" / "schema-1.json"
    again = json.loads(tool("show", sample, "--json", "-").out)
    assert_holds(again, json.loads(sample.read_text()))


def test_the_activated_environment_is_the_default_interpreter(stage):
    stage.env["VIRTUAL_ENV"] = os.path.dirname(os.path.dirname(stage.python))
    assert json.loads(stage.tool("--json", "-", "os").out)["python"]["path"] == stage.python


def test_our_own_interpreter_is_used_only_if_it_finds_the_module(stage):
    stage.env["PATH"] = os.path.dirname(stage.python) + os.pathsep + stage.env["PATH"]
    found = json.loads(stage.tool("--json", "-", "psutil").out)
    assert found["python"]["path"] == sys.executable
    absent = json.loads(stage.tool("--json", "-", "absent").out)
    assert absent["python"]["path"] == stage.python + "3"


def test_doctor_says_how_to_get_a_missing_collector(stage):
    assert "missing" not in stage.tool("doctor").out
    stage.env["PATH"] = str(stage.folder)
    result = stage.tool("doctor")
    assert result.code == 0
    assert "missing  strace" in result.out
    assert "apt install strace" in result.out


def test_version_and_help_load_nothing_heavy(stage):
    assert stage.tool("--version").out == f"importdiag {importdiag.__version__}\n"
    command = [sys.executable, "-X", "importtime", "-m", "importdiag", "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not [name for name in ("rich", "psutil", "elftools", "dataclasses") if name in loaded]


def test_the_target_starts_before_analysis_and_output_are_loaded(stage):
    code = """
import sys
from importdiag.cli.main import main
def note(event, details):
    if event == "subprocess.Popen" and "print(7)" in details[1]:
        print(*sys.modules, file=sys.stderr)
sys.addaudithook(note)
main(["--python", sys.argv[1], "--syscalls", "off", "-c", "print(7)"])
print(*sys.modules, file=sys.stderr)
"""
    command = [sys.executable, "-c", code, stage.python]
    ran = subprocess.run(command, env=stage.env, capture_output=True, text=True, check=True)
    at_launch, at_end = (set(line.split()) for line in ran.stderr.splitlines())
    for_the_report = {"rich", "importdiag.analysis", "importdiag.output.terminal.report"}
    assert for_the_report <= at_end and for_the_report.isdisjoint(at_launch)


def test_the_tool_runs_on_a_python_without_ctypes(stage):
    hook = stage.write("lacking/sitecustomize.py", "import sys; sys.modules['_ctypes'] = None")
    stage.env["PYTHONPATH"] = str(hook.parent)
    result = stage.run("-c", "import time; time.sleep(0.2)")
    assert result.finding("wait") and "without ctypes" in result.report.notes[0]


@pytest.mark.parametrize("output", [(), ("--json", "-")])
@pytest.mark.parametrize(("code", "expected"), [("pass", 0), ("1 / 0", 3)])
def test_a_closed_pipe_does_not_change_the_exit_code(stage, output, code, expected):
    with stage.start(*output, "-c", code, stderr=subprocess.DEVNULL) as tool:
        tool.stdout.close()
    assert tool.returncode == expected


def test_verbose_says_what_each_collector_did_and_leaves_out_the_arguments(stage):
    quiet = stage.run("--", stage.python, "-c", "pass", "hunter2")
    logged = stage.run("-v", "--", stage.python, "-c", "pass", "hunter2")
    assert quiet.err == "" and "hunter2" not in logged.err
    for collector in ("journal", "probe", "auditor", "libc hooks", "sampler", "watcher"):
        assert f"pid {logged.report.main.pid}: {collector}: " in logged.err
    assert f"auditor: {len(logged.observed.libraries)} libraries" in logged.err


def test_verbose_says_why_a_fallback_was_taken(stage):
    stage.env["TMPDIR"] = str(stage.write("a b/keep").parent)
    log = stage.run("-v", "--no-native", "keyword").err
    assert "a b: its path has a space or a colon" in log
    assert "no native hooks: they were turned off" in log
    assert "started by PYTHONPATH" in log


@pytest.mark.parametrize("words", [("-v", "show"), ("show", "--verbose")])
def test_verbose_may_come_before_or_after_the_command(tool, words):
    result = tool(*words, FIXTURES / "reports" / "schema-1.json")
    assert result.code == 0 and "schema-1.json" in result.err


def test_an_unknown_process_is_refused_once_the_report_is_saved(stage):
    result = stage.run("--process", "rank 3", "os")
    assert (result.code, result.report.status) == (2, "ok")
    assert "'rank 3' fits no process. Choose from: 'main'" in result.err
