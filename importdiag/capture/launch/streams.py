"""Gives the target its standard output and error.

They are the real ones, unless they are relayed to watch for the text of `--until`. A terminal is
then stood in for by another, so that `isatty` still holds.
"""

from __future__ import annotations

import locale
import os
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from importdiag.capture.launch.readiness import Readiness
from importdiag.model.target import Streams

# How long the last output may take to arrive, and how often a relay looks whether the run is over.
DRAIN_S, LOOK_UP_S = 0.5, 0.1
LASTING_RELAY = """
import os, sys
if not os.fork():
    while chunk := os.read(0, 1 << 16):
        sys.stdout.buffer.write(chunk)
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


class TargetStreams:
    def __init__(self, mode: Streams, readiness: Readiness) -> None:
        self._readiness = readiness
        self._threads: list[threading.Thread] = []
        self._write_ends: set[int] = set()
        self._is_over = False

        out, error = {"inherit": (1, 2), "stderr": (2, 2), "discard": (None, None)}[mode]
        self.stderr = self._end_for(error)
        # One relay keeps the two in order.
        is_shared = readiness.text and _are_one_file(out, error)
        self.stdout = self.stderr if is_shared else self._end_for(out)

    def _end_for(self, destination: int | None) -> int:
        if not self._readiness.text:
            return destination or subprocess.DEVNULL
        is_terminal = destination is not None and os.name == "posix" and os.isatty(destination)
        source, write_end = _terminal_like(destination or 0) if is_terminal else os.pipe()
        thread = threading.Thread(target=self._relay, args=(source, destination), daemon=True)
        thread.start()
        self._threads.append(thread)
        self._write_ends.add(write_end)
        return write_end

    def _relay(self, source: int, destination: int | None) -> None:
        watch = self._readiness.text_watcher()
        with suppress(OSError):  # A terminal reports its end as an error.
            for chunk in self._chunks(source, destination):
                watch(chunk)
                if destination:
                    write_all(destination, chunk)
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
        [sys.executable, "-I", "-S", "-c", LASTING_RELAY],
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
