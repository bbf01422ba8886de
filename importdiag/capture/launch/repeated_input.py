"""Gives every run of a target the same standard input.

A file is wound back. A pipe, a socket or a terminal can be read only once, so each run gets a
stand-in of the same kind. That carries what earlier runs were given, and then whatever comes next.
No more is read ahead of the target than the stand-in holds, so an endless input is no trouble.
"""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importdiag.capture.launch.stand_ins import StandIn

# It is kept in memory, as it may be secret.
MOST_KEPT = 256 * 2**20
TIME_TO_STOP_S = 1


class RepeatedInput:
    """Make one before the first run, and start each run inside `for_a_run`. A target that runs only
    once keeps the real descriptor."""

    def __init__(self, is_repeated: bool) -> None:
        self._offset = _offset_in_file() if is_repeated else None
        self._needs_stand_in = is_repeated and self._offset is None
        self._kept: list[bytes] = []
        self._size = 0

    @property
    def obstacle(self) -> str | None:
        """Why the target must not be run again."""
        if self._size <= MOST_KEPT:
            return None
        return f"it read over {MOST_KEPT >> 20} MiB of standard input, which is too much to repeat"

    @contextmanager
    def for_a_run(self) -> Iterator[int | None]:
        """Gives Popen's `stdin`. Stay inside until the target has ended."""
        stand_in = None
        if self._offset is not None:
            os.lseek(0, self._offset, os.SEEK_SET)
        if self._needs_stand_in:
            from importdiag.capture.launch.stand_ins import stand_in_for

            stand_in = stand_in_for(0)
        if stand_in is None:
            yield None
            return
        with closing(stand_in):
            feeder = threading.Thread(target=self._feed, args=(stand_in,), daemon=True)
            feeder.start()
            try:
                yield stand_in.for_target
            finally:
                stand_in.end_run()
                feeder.join(TIME_TO_STOP_S)

    def _feed(self, stand_in: StandIn) -> None:
        """An empty chunk is the end of the input."""
        with suppress(OSError):
            for chunk in self._kept:
                stand_in.give(chunk)
            if not self._kept and (first := stand_in.lend_first_bytes()):
                self._keep(first)
            while self._kept[-1:] != [b""] and (taken := stand_in.take()) is not None:
                self._keep(taken)
                stand_in.give(taken)
            stand_in.serve_until_over()

    def _keep(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self.obstacle:
            self._kept.clear()
        self._kept.append(chunk)


def _offset_in_file() -> int | None:
    with suppress(OSError):
        mode = os.fstat(0).st_mode
        if stat.S_ISREG(mode) or stat.S_ISBLK(mode):
            return os.lseek(0, 0, os.SEEK_CUR)
    return None
