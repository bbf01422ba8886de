"""The status line of a target, which keeps the real terminal and writes to it unseen.

The bottom row is taken out of the terminal's scrolling region, so the command's output never
reaches it. Each drawing is a single write that leaves the cursor where it was.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from contextlib import suppress

from importdiag.output.terminal.status_line import REDRAW_S, STANDARD_ERROR, Doing, write_quietly

if sys.platform != "win32":
    import termios

# A command that is over sooner than this finds the terminal untouched.
FIRST_DRAWN_AFTER_S = 0.5
FEWEST_ROWS = 5
SAVE_CURSOR, RESTORE_CURSOR, ERASE_ROW, WHOLE_SCREEN = b"\x1b7", b"\x1b8", b"\x1b[2K", b"\x1b[r"
# Down and up again, which scrolls only if the cursor is on the bottom row.
MAKE_ROOM = b"\x1bD\x1b[A"


class StatusFooter:
    def __init__(self) -> None:
        self.doing = Doing()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_drawing, daemon=True)
        self._lock = threading.Lock()
        # The terminal's size, while the row is taken.
        self._size: os.terminal_size | None = None
        self._catches_suspension = False

    def __enter__(self) -> StatusFooter:
        if sys.platform == "win32":
            return self
        if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
            signal.signal(signal.SIGTSTP, self._suspend)
            self._catches_suspension = True
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._catches_suspension:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        if self._thread.is_alive():
            self._stopped.set()
            self._thread.join()
        self._give_back()

    def _suspend(self, number: int, frame: object) -> None:
        """After Ctrl-Z the shell must have the whole screen."""
        with self._lock:
            self._give_back()
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
            signal.signal(number, self._suspend)

    def _keep_drawing(self) -> None:
        pause = FIRST_DRAWN_AFTER_S
        while not self._stopped.wait(pause):
            pause = REDRAW_S
            with self._lock, suppress(OSError, termios.error):
                size = os.get_terminal_size(STANDARD_ERROR)
                may_draw = size.lines >= FEWEST_ROWS and _prints_plain_lines()
                if size != self._size or not may_draw:
                    self._give_back()
                if may_draw:
                    self._draw(size)

    def _draw(self, size: os.terminal_size) -> None:
        region = b"\x1b[1;%dr" % (size.lines - 1)
        row = _to_row(size.lines) + ERASE_ROW + b"\x1b[0m" + self.doing.text(size.columns)
        opening = SAVE_CURSOR if self._size else MAKE_ROOM + SAVE_CURSOR + region
        write_quietly(opening + row + RESTORE_CURSOR)
        self._size = size

    def _give_back(self) -> None:
        if size := self._size:
            self._size = None
            write_quietly(
                SAVE_CURSOR + WHOLE_SCREEN + _to_row(size.lines) + ERASE_ROW + RESTORE_CURSOR
            )


def _to_row(number: int) -> bytes:
    return b"\x1b[%d;1H" % number


def _prints_plain_lines() -> bool:
    """An editor, a pager or a prompt for a password switches line editing or echo off."""
    wanted = termios.ICANON | termios.ECHO
    with suppress(OSError):  # It fails for a terminal that is not our controlling one.
        if os.tcgetpgrp(STANDARD_ERROR) != os.getpgrp():
            return False
    return bool(termios.tcgetattr(STANDARD_ERROR)[3] & wanted == wanted)
