"""Gives the target its standard output and error.

They are the real ones wherever possible. They are relayed only to take importtime rows out, to
watch for the text of `--until`, or to keep clear of the status line, and a terminal is then stood
in for by another, so that `isatty` still holds.
"""

from __future__ import annotations

import locale
import os
import re
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from importdiag.capture.journal.importtime import parse_row
from importdiag.capture.launch.readiness import Readiness
from importdiag.model.imports import HEADER, ImporttimeRow
from importdiag.model.target import Streams

# Writes the target's output to one of our own descriptors.
Echo = Callable[[int, bytes], None]

ROW_PREFIX = b"import time:"
ROW = re.compile(rb"import time: +-?\d+ \| +\d+ \| .*\n|" + re.escape(HEADER.encode()) + rb"\r?\n")
# How long the last output may take to arrive, and how often a relay looks whether the run is over.
DRAIN_S, LOOK_UP_S = 0.5, 0.1
# Waking a reader for each row would slow the target. A pipe holds more than come in this long.
ROWS_GATHER_S = 0.005 if os.name == "posix" else 0
LASTING_RELAY = """
import os, re, sys
if not os.fork():
    while chunk := os.read(0, 1 << 16):
        sys.stdout.buffer.write(re.sub(sys.argv[1].encode(), b"", chunk))
        sys.stdout.buffer.flush()
"""


def write_all(descriptor: int, data: bytes) -> None:
    if sys.platform == "win32" and os.isatty(descriptor):
        # The target wrote for a pipe, and a console has another code page.
        with open(descriptor, "w", encoding="utf-8", newline="", closefd=False) as console:
            console.write(data.decode(locale.getpreferredencoding(False), "replace"))
        return
    while data:
        data = data[os.write(descriptor, data) :]


class RowFilter:
    """Takes importtime rows out of a stream, wherever its chunks happen to be cut."""

    def __init__(self) -> None:
        self.rows: list[ImporttimeRow] = []
        self.held = b""

    def feed(self, chunk: bytes) -> bytes:
        data = self.held + chunk
        line_start = data.rfind(b"\n") + 1
        cut = data.find(ROW_PREFIX, line_start)
        if cut < 0:
            sizes = (n for n in range(len(ROW_PREFIX), 0, -1) if data.endswith(ROW_PREFIX[:n]))
            cut = len(data) - next(sizes, 0)
        data, self.held = data[:cut], data[cut:]
        rows = (parse_row(match[0].decode("utf-8", "replace")) for match in ROW.finditer(data))
        self.rows += filter(None, rows)
        return ROW.sub(b"", data)


class TargetStreams:
    def __init__(
        self, mode: Streams, *, filter_rows: bool, readiness: Readiness, echo: Echo | None
    ) -> None:
        self.row_filter = RowFilter() if filter_rows else None
        self._readiness = readiness
        self._echo = echo or write_all
        self._threads: list[threading.Thread] = []
        self._write_ends: set[int] = set()
        self._is_over = False

        out, error = {"inherit": (1, 2), "stderr": (2, 2), "discard": (None, None)}[mode]

        def is_relayed(descriptor: int | None) -> bool:
            return bool(readiness.text or (echo and descriptor and os.isatty(descriptor)))

        self.stderr = self._end_for(error, filter_rows or is_relayed(error), self.row_filter)
        if self.stderr != error and _are_one_file(out, error):
            self.stdout = self.stderr  # One relay keeps the two in order.
        else:
            self.stdout = self._end_for(out, is_relayed(out), None)

    def _end_for(self, destination: int | None, relayed: bool, rows: RowFilter | None) -> int:
        if not relayed:
            return destination or subprocess.DEVNULL
        is_terminal = destination is not None and os.name == "posix" and os.isatty(destination)
        source, write_end = _terminal_like(destination or 0) if is_terminal else os.pipe()
        thread = threading.Thread(target=self._relay, args=(source, destination, rows), daemon=True)
        thread.start()
        self._threads.append(thread)
        self._write_ends.add(write_end)
        return write_end

    def _relay(self, source: int, destination: int | None, rows: RowFilter | None) -> None:
        watch = self._readiness.text_watcher()
        with suppress(OSError):  # A terminal reports its end as an error.
            for chunk in self._chunks(source, destination):
                chunk = rows.feed(chunk) if rows else chunk
                watch(chunk)
                if destination and chunk:
                    self._echo(destination, chunk)
        if destination and rows and rows.held:
            with suppress(OSError):
                self._echo(destination, rows.held)
        os.close(source)

    def _chunks(self, source: int, destination: int | None) -> Iterator[bytes]:
        with selectors.DefaultSelector() as selector:
            can_leave = os.name == "posix"
            if can_leave:
                selector.register(source, selectors.EVENT_READ)
            while not self._is_over:
                if can_leave and not selector.select(LOOK_UP_S):
                    continue
                if not (chunk := os.read(source, 1 << 16)):
                    return
                yield chunk
                if chunk.startswith(ROW_PREFIX) and not self._readiness.text:
                    time.sleep(ROWS_GATHER_S)
        if can_leave:
            _leave_a_relay(source, destination)

    def hand_over(self) -> None:
        """Call once the target has its copies."""
        while self._write_ends:
            os.close(self._write_ends.pop())

    def drain(self) -> None:
        """A stream that a daemon of the target's still holds is left to a relay of its own."""
        self.hand_over()
        deadline = time.monotonic() + DRAIN_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._is_over = True
        for thread in self._threads:
            thread.join(DRAIN_S)


def _leave_a_relay(source: int, destination: int | None) -> None:
    """Without a reader, the daemon's next write would fail. The relay ends when the daemon does."""
    subprocess.run(
        [sys.executable, "-I", "-S", "-c", LASTING_RELAY, ROW.pattern.decode()],
        stdin=source,
        stdout=destination or subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )


def _are_one_file(first: int | None, second: int | None) -> bool:
    if first is None or second is None or first == second:
        return first is not None and first == second
    with suppress(OSError):
        # On Windows, every pipe and console has the number 0.
        return bool(os.fstat(first).st_ino) and os.path.sameopenfile(first, second)
    return False


def _terminal_like(real: int) -> tuple[int, int]:
    import fcntl
    import termios

    ours, theirs = os.openpty()
    settings = termios.tcgetattr(theirs)
    settings[1] &= ~termios.OPOST  # The real terminal translates line ends.
    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, fcntl.ioctl(real, termios.TIOCGWINSZ, bytes(8)))
    return ours, theirs
