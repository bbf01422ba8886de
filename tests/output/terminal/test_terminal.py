"""What a person sees, through a real pseudo-terminal and a terminal emulator."""

import fcntl
import os
import struct
import termios
from contextlib import suppress

import pyte
import pytest


class Terminal:
    def __init__(self, stage, *words, typed=b""):
        ours, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 80, 0, 0))
        stage.env |= {"TERM": "xterm", "PYTHONUTF8": "1"}
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        tool = stage.start(*words, start_new_session=True, **streams)
        os.close(theirs)
        os.write(ours, typed)
        self.raw, self.screen = b"", pyte.Screen(80, 40)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                self.raw += chunk
        os.close(ours)
        self.code = tool.wait()
        pyte.ByteStream(self.screen).feed(self.raw)
        self.lines = [line.rstrip() for line in self.screen.display]


TALKS_THEN_WAITS = """
    import os, sys, time
    time.sleep(0.3)
    print("terminals:", os.isatty(1), os.isatty(2), os.get_terminal_size().columns)
    print("half a line", end="", file=sys.stderr, flush=True)
    time.sleep(0.3)
    print(", and the rest", file=sys.stderr)
    time.sleep(1.2)
"""


@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
def test_the_status_line_names_the_wait_and_leaves_no_trace(stage, hooks):
    stage.write("chatty.py", TALKS_THEN_WAITS)
    terminal = Terminal(stage, *hooks, "chatty")
    assert b"importing chatty, sleeping" in terminal.raw
    assert terminal.lines[:2] == ["terminals: True True 80", "half a line, and the rest"]
    assert terminal.lines[2].startswith("import chatty  ")
    assert not any("importing" in line or "import time" in line for line in terminal.lines)
    assert any(
        cell.fg != "default" for row in terminal.screen.buffer.values() for cell in row.values()
    )


def test_no_color_and_pipes_are_plain(stage):
    stage.write("nap.py", "import time\ntime.sleep(0.3)")
    assert "\x1b" not in stage.run("nap").out
    stage.env["NO_COLOR"] = "1"
    assert b"\x1b" not in Terminal(stage, "nap").raw


def test_a_command_has_the_real_terminal(stage):
    code = "import os; print(input().upper(), os.ttyname(0) == os.ttyname(1) == os.ttyname(2))"
    terminal = Terminal(stage, "--", stage.python, "-c", code, typed=b"hello\n")
    assert (terminal.code, terminal.lines[1]) == (0, "HELLO True")


def test_a_commands_status_line_keeps_clear_of_its_output(stage):
    lines = "for number in range(45):\n    print(number, flush=True)\n    time.sleep(0.01)"
    stage.write("chatty.py", f"import time\ntime.sleep(1.5)\n{lines}")
    terminal = Terminal(stage, "--why", "chatty", "--", stage.python, "-c", "import chatty")
    assert b"importing chatty" in terminal.raw
    last = terminal.lines.index("44")
    assert terminal.lines[: last + 1] == [str(number) for number in range(44 - last, 45)]
    assert terminal.screen.margins in (None, (0, 39))
    assert not any("importing" in line for line in terminal.lines)


def test_a_command_that_asks_for_a_password_has_the_terminal_to_itself(stage):
    code = "import time, tty; tty.setcbreak(0); print('Password:', flush=True); time.sleep(1)"
    terminal = Terminal(stage, "--", stage.python, "-c", code)
    assert b"\x1b[1;39r" not in terminal.raw.partition(b"Password:")[2]
