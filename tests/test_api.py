import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from stage import Result

import importdiag
from importdiag.output.terminal.report import report_lines


def test_profile_and_load(stage):
    stage.write("nap.py", "import time\ntime.sleep(0.3)")
    report = importdiag.profile("nap", python=stage.python, cwd=stage.folder)
    assert Result(report).seen("wait")
    assert importdiag.profile(code="raise SystemExit(2)").exit_code == 2
    assert importdiag.profile(command=[stage.python, "-c", "pass"]).status == "ok"
    with pytest.raises(importdiag.InputError, match="No such file"):
        importdiag.load(stage.folder / "absent.json")


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"command": "python x"},
        {"code": "", "runs": 0},
        {"code": "", "cwd": "/no/such"},
        {"code": "", "env": {"A": 1}},
        {"code": "", "timeout": "3"},
        {"command": [1]},
    ],
)
def test_wrong_arguments(arguments):
    with pytest.raises(importdiag.UsageError):
        importdiag.profile(**arguments)


def test_the_listener_hears_while_the_target_runs(stage):
    stage.write(
        "gated.py", "import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.05)"
    )
    heard = []

    def listener(event):
        heard.append((event.kind, event.name))
        if event.kind == "stall":
            stage.write("go")

    report = importdiag.profile("gated", cwd=stage.folder, on_event=listener, timeout=60)
    assert report.status == "ok"
    stall = next(event for event in heard if event[0] == "stall")
    assert stall[1].startswith("sleeping")
    assert (
        heard.index(("import", "gated")) < heard.index(stall) < heard.index(("imported", "gated"))
    )


@pytest.mark.live
def test_a_listener_that_blocks_does_not_hold_up_the_watching():
    """The target's id is free only once the tool has seen it exit, and has reaped it."""

    def listener(event):
        if (event.kind, event.name) == ("import", "colorsys"):
            deadline = time.monotonic() + 60
            while psutil.pid_exists(event.pid) and time.monotonic() < deadline:
                time.sleep(0.02)
            outlived.append(not psutil.pid_exists(event.pid))

    outlived = []
    importdiag.profile(code="import colorsys, time; time.sleep(0.2)", on_event=listener)
    assert outlived == [True]


@pytest.mark.live
@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_a_listener_that_raises_does_not_lose_the_report(error):
    def listener(event):
        raise error

    report = importdiag.profile("colorsys", on_event=listener)
    assert "colorsys" in [row.name for row in report.main.imports]
    assert error.__name__ in report.notes[0]


@pytest.mark.live
def test_profile_works_off_the_main_thread():
    reports = []
    thread = threading.Thread(target=lambda: reports.append(importdiag.profile("colorsys")))
    thread.start()
    thread.join()
    assert reports[0].status == "ok"


def test_importing_the_package_loads_nothing_else():
    code = (
        "import sys; before = set(sys.modules); import importdiag; print(set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'importdiag'}\n"


def test_a_span_does_nothing_outside_the_tool():
    with pytest.raises(KeyError), importdiag.span("anything") as value:
        raise KeyError
    assert value is None


@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
def test_a_span_is_a_phase_in_the_report(stage, hooks):
    stage.write(
        "app.py",
        """
        import importdiag, stopwatch, time
        with importdiag.span("load model"), stopwatch.timed():
            with importdiag.span("weights"):
                time.sleep(0.2)
        """,
    )
    result = stage.run(*hooks, "--python", sys.executable, "app")
    phases = {event.name: event.ms for event in result.report.main.events if event.cause == "phase"}
    assert list(phases) == ["load model", "weights"]
    stage.assert_planted(phases["load model"], result)


def test_a_span_left_in_a_loop_does_not_grow_the_report(stage):
    code = "import importdiag\nfor _ in range(200_000):\n    with importdiag.span('step'): pass"
    assert len(importdiag.profile(code=code).main.events) <= 5000


@pytest.mark.live
@pytest.mark.parametrize("moment", ["run 3 of 9", "tracing system calls"])
def test_ctrl_c_between_runs_keeps_those_that_are_done(moment):
    def press(progress):
        if progress.name == moment:
            signal.raise_signal(signal.SIGINT)

    runs = 9 if moment.startswith("run") else 2
    report = importdiag.profile(code="pass", runs=runs, syscalls="on", on_event=press)
    assert (report.status, [run.status for run in report.runs]) == ("interrupted", ["ok", "ok"])
    assert "the run is whole" in " ".join(line.plain for line in report_lines(report, 200, False))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
