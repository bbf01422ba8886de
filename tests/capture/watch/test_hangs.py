"""What a timeout reports, with no help from the target."""

import os

import pytest


def run_stuck(stage, *options):
    result = stage.run("--timeout", "2", *options, "app")
    assert (result.code, result.report.status) == (3, "timeout")
    finding = result.finding("hang")
    assert [step.module for step in finding.import_chain] == ["app", "driver"]
    stage.assert_blames(finding, "driver.py")
    return result, finding


def write_driver(stage, text):
    stage.write("app.py", "import driver")
    stage.write("driver.py", text)


def test_a_deadlock_in_a_constructor_shows_both_threads(stage):
    stage.compile("blockers.c", "-DDEADLOCK", "-pthread")
    write_driver(stage, "import ctypes\nctypes.CDLL('./libblockers.so')  # culprit")
    result, finding = run_stuck(stage)
    assert os.path.basename(finding.library) == "libblockers.so"
    assert [(wait.native, wait.holds) for wait in finding.waits] == [
        ("start_driver (libblockers.so)", "the loader's lock"),
        ("load_driver (libblockers.so)", None),
    ]
    waits = [thread.blocked for thread in result.observed.threads_at_stop]
    assert [(wait.kind, wait.has_time_limit) for wait in waits] == [("lock", False)] * 2
    main, other = result.report.main.threads
    assert "futex" in main.state
    assert [os.path.basename(frame.file) for frame in main.python][1:3] == ["driver.py", "app.py"]
    assert "load_driver (libblockers.so)" in other.native


def test_spinning_in_c_with_the_gil_held(edge_stage):
    edge_stage.compile("blockers.c")
    write_driver(
        edge_stage,
        """
        import ctypes, threading, time
        def idle():
            time.sleep(60)
        threading.Thread(target=idle).start()
        time.sleep(0.05)
        ctypes.PyDLL("./libblockers.so").spin_for_ever()  # culprit
        """,
    )
    result, finding = run_stuck(edge_stage)
    assert finding.symbol == "spin_for_ever"
    main, other = result.report.main.threads
    assert (main.state, main.native[0]) == ("running", "spin_for_ever (libblockers.so)")
    assert (other.python[0].function, other.python[0].line) == ("idle", 3)


def test_a_hang_keeps_the_evidence_of_its_cause(stage):
    stage.write("build/lock")
    write_driver(
        stage,
        """
        import os, time
        def acquire():
            while os.path.exists("build/lock"):
                time.sleep(0.1)
        acquire()  # culprit
        """,
    )
    result, finding = run_stuck(stage)
    assert finding.subject == str(stage.folder / "build/lock")
    assert not result.findings("wait")


def test_without_the_hooks_the_python_stack_is_still_shown(stage):
    write_driver(
        stage, "import _thread\nlock = _thread.allocate_lock()\nwith lock, lock: pass  # culprit"
    )
    result, _ = run_stuck(stage, "--no-native")
    assert result.report.main.threads[0].python[0].line == 3


def test_a_slow_run_that_ends_in_time_is_no_hang(stage):
    result = stage.run("--timeout", "60", "-c", "import time; time.sleep(0.3)")
    assert result.seen("wait") and not result.seen("hang")


@pytest.mark.parametrize("limit", ["", "30"])
def test_a_waits_time_limit_is_seen(edge_stage, limit):
    write_driver(edge_stage, f"import threading\nthreading.Event().wait({limit})  # culprit")
    (thread,) = run_stuck(edge_stage)[0].observed.threads_at_stop
    assert (thread.blocked.kind, thread.blocked.has_time_limit) == ("lock", bool(limit))


def test_a_child_whose_pipe_is_full_is_seen_writing(stage):
    child = "subprocess.Popen([sys.executable, '-c', 'print(999_999 * \\'x\\')'], stdout=-1)"
    write_driver(stage, f"import subprocess, sys\n{child}.wait()  # culprit")
    child = run_stuck(stage)[0].recording.processes[1]
    assert child.threads_at_stop[0].blocked.call == "write"


def test_a_stopped_process_is_seen_to_be(stage):
    write_driver(stage, "import os, signal\nos.kill(os.getpid(), signal.SIGSTOP)  # culprit")
    assert run_stuck(stage)[0].waits("stopped")


def test_the_interpreters_own_frame_around_a_constructor_is_left_out(any_stage):
    any_stage.write(
        "app.py",
        """
        import time
        class Client:
            def __init__(self, seconds):
                time.sleep(seconds)
        # The interpreter specialises a call only once it has been made a few times.
        for seconds in [0] * 20 + [0.3]:
            Client(seconds)
        """,
    )
    way = any_stage.run("app").finding("wait").way
    assert {os.path.basename(step.file) for step in way} == {"app.py"}
