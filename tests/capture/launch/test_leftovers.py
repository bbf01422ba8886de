"""What is left when importdiag is killed, and when it leaves a daemon running."""

import os
import signal
import subprocess
import time

import pytest
from processes import is_gone, wait_for
from stage import TOOL

from importdiag.capture.launch import scratch

STAYS = """
    import os, subprocess, time
    if os.path.exists("first") or not {skips_first}:
        child = subprocess.Popen(["sleep", "600"])
        with open("pids", "w") as file:
            file.write(f"{{os.getpid()}} {{child.pid}}")
        time.sleep(600)
    open("first", "w").close()
"""
DAEMON = """
    import os, sys, time
    if not os.fork():
        os.setsid()
        while not os.path.exists("go"):
            time.sleep(0.02)
        import colorsys
        print("still here", file=sys.stderr, flush=True)
        os._exit(0)
"""


@pytest.mark.parametrize(
    ("words", "in_timed_run"),
    [(["app"], False), (["--no-native", "-c", "import app"], False),
     (["check", "app", "--max-ms", "9"], True)],
)  # fmt: skip
def test_the_target_ends_with_a_killed_tool_and_the_next_run_tidies_up(stage, words, in_timed_run):
    stage.write("app.py", STAYS.format(skips_first=in_timed_run))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with stage.start(*words, "--python", stage.python, **quiet) as tool:
        pids = list(map(int, wait_for(stage.folder / "pids").split()))
        tool.kill()
    deadline = time.monotonic() + 30
    while (alive := [pid for pid in pids if not is_gone(pid)]) and time.monotonic() < deadline:
        time.sleep(0.02)
    for pid in alive:
        os.kill(pid, signal.SIGKILL)
    assert alive == []
    assert list(stage.temporary.iterdir())
    stage.run("-c", "pass", bytecode=False)
    assert list(stage.temporary.iterdir()) == []


def test_only_a_folder_that_was_ours_and_is_no_longer_used_is_cleared(tmp_path):
    for name in (
        "importdiag-checkout/notes",
        f"importdiag-old/{scratch.OWNER}",
        "importdiag-far/owner-00",
    ):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    with scratch.scratch_folder(str(tmp_path)) as in_use:
        scratch._clear_abandoned.cache_clear()
        with scratch.scratch_folder(str(tmp_path)):
            assert in_use.exists()
    assert {path.name for path in tmp_path.iterdir()} == {"importdiag-checkout", "importdiag-far"}


def test_a_daemon_keeps_its_standard_error_without_the_hooks(stage):
    stage.write("app.py", DAEMON)
    with stage.start(
        "--no-native", "--python", stage.python, "app", stdout=subprocess.DEVNULL
    ) as tool:
        tool.wait()
        stage.write("go")
        assert tool.stderr.read() == "still here\n"


@pytest.mark.parametrize(
    "words",
    [["-c", "pass"], ["-c", "pass", "--json", "-"], ["check", "csv", "--forbid", "x"], ["--help"]],
)
def test_a_full_disk_is_named(stage, words):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*TOOL, *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith(": cannot write to standard output: No space left on device\n")
