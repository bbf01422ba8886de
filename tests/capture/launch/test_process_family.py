"""A target has the terminal and the process group of a plain run, and is asked to stop."""

import fcntl
import os
import signal
import termios
from contextlib import suppress

import pytest
from processes import is_gone, wait_for

TIDY_CHILD = """
    import os, signal, time
    open("child", "a").close()
    if not (pid := os.fork()):
        os.setsid()
        def tidy_up(*_):
            time.sleep(0.2)
            open("tidied", "w").close()
            os._exit(0)
        signal.signal(signal.SIGTERM, tidy_up)
        os.close(2)
        open("child", "a").write(f"{os.getpid()} ")
        os.write(1, b"ready\\n")
        os.close(1)
        time.sleep(600)
    while not (os.path.exists("leave") and f"{pid} " in open("child").read()):
        time.sleep(0.01)
"""


@pytest.mark.parametrize("is_command", [False, True])
def test_at_a_stop_a_child_may_tidy_up(stage, is_command):
    stage.write("app.py", TIDY_CHILD)
    target = ["--", stage.python, "app.py"] if is_command else ["app"]
    assert stage.run("--until", "ready", *target).code == 0
    assert (stage.folder / "tidied").exists()


def test_after_ctrl_c_a_child_may_tidy_up(stage):
    stage.write("app.py", TIDY_CHILD)
    with stage.start("--python", stage.python, "app", start_new_session=True) as tool:
        wait_for(stage.folder / "child")
        tool.send_signal(signal.SIGINT)
        tool.communicate()
    assert (tool.returncode, (stage.folder / "tidied").exists()) == (130, True)


def test_a_run_that_ends_by_itself_kills_nothing(stage):
    stage.write("app.py", TIDY_CHILD)
    stage.write("leave")
    stage.run("--timeout", "200", "--syscalls", "on", "app")
    for child in map(int, (stage.folder / "child").read_text().split()):
        assert not is_gone(child)
        os.kill(child, signal.SIGKILL)
    assert not (stage.folder / "tidied").exists()


def test_a_module_can_make_a_session_of_its_own(stage):
    words = ("--python", stage.python, "-c", "import os; os.setsid()")
    with stage.start(*words, start_new_session=True) as tool:
        assert (tool.communicate()[1], tool.returncode) == ("", 0)


@pytest.mark.parametrize("runs", [1, 2])
def test_a_module_can_ask_for_a_password(stage, runs):
    stage.write("app.py", "import getpass\nopen('heard', 'a').write(getpass.getpass('Word?'))")
    ours, theirs = os.openpty()
    with stage.start(
        *("--runs", runs, "--python", stage.python, "app"),
        stdin=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as tool:
        os.close(theirs)
        with suppress(OSError):
            while shown := os.read(ours, 4096):
                if b"?" in shown:
                    os.write(ours, b"sesame\n")
        assert tool.communicate()[1] == ""
    os.close(ours)
    assert (stage.folder / "heard").read_text() == "sesame" * runs
