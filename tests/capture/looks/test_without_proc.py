"""Where nothing can see the kernel's calls, a wait is named by the Python call on its line."""

import dataclasses

import pytest
from four_causes_verdict import SOURCE, planted_findings
from stage import Result

import importdiag
from importdiag.capture.host.capabilities import capabilities
from importdiag.capture.watch import monitor


@pytest.fixture
def profile(stage, monkeypatch):
    """With psutil's watcher, as on macOS."""
    lacking = dataclasses.replace(capabilities(), has_proc=False)
    monkeypatch.setattr(monitor, "capabilities", lambda: lacking)

    def run(*modules, **options):
        place = {"python": stage.python, "cwd": stage.folder}
        report = importdiag.profile(*modules, native=False, syscalls="off", **place, **options)
        assert not report.collectors.blocked_calls
        return Result(report)

    return run


def test_four_causes(stage, profile):
    stage.write("four_causes.py", SOURCE)
    planted_findings(profile("four_causes").report)


def test_two_calls_on_one_line_are_told_apart(profile):
    result = profile(code="import burner, os, time; os.system('sleep 0.3'); time.sleep(0.3)")
    assert result.finding("subprocess").ms > 200 and result.finding("wait").ms > 200


def test_a_call_that_only_has_the_name_of_a_wait_is_no_wait(stage, profile):
    program = """
        import burner, sqlite3
        for _ in burner.turns(0.3): sqlite3.connect(":memory:").close(), "".join("abc" * 500)
    """
    stage.write("app.py", program)
    result = profile("app")
    assert result.finding("python-hotspot").line == 2 and not result.seen("network")


@pytest.mark.parametrize(
    "wait",
    [
        "async def main(): await asyncio.get_running_loop().run_in_executor(None, load)\n"
        "asyncio.run(main())",
        "(thread := threading.Thread(target=load)).start()\n"
        "while thread.is_alive():\n    time.sleep(0.05)",
    ],
    ids=["event loop", "polling"],
)
def test_work_is_followed_into_a_thread(stage, profile, wait):
    stage.write(
        "app.py", f"import asyncio, burner, threading, time\ndef load(): burner.burn(0.5)\n{wait}"
    )
    assert profile("app").finding("python-hotspot").thread != "MainThread"


def test_waits_that_have_no_telling_name_keep_their_own_lines(stage, profile):
    program = """
        import ctypes, socketserver, threading
        from time import sleep as nap
        nap(0.3)
        getattr(ctypes.CDLL(None), "usleep")(300_000)
        server = socketserver.TCPServer(("127.0.0.1", 0), None)
        threading.Timer(0.3, server.shutdown).start()
        server.serve_forever(0.5)
    """
    stage.write("app.py", program)
    titles = {finding.line: finding.title for finding in profile("app").seen("wait")}
    assert titles[3] == "app sleeps" and "not seen" in titles[4] and "listening" in titles[7]


def test_a_deadlock_is_called_one(stage, profile):
    stage.write(
        "app.py", "import threading\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()"
    )
    finding = profile("app", timeout=2).finding("hang")
    assert (finding.line, "deadlock" in finding.title) == (4, True)
