"""The timelines of a process's threads. Each is built when it is first asked for."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from importdiag.analysis.timeline.green_sleeps import with_green_sleeps
from importdiag.analysis.timeline.slices import MAJORITY, Slice, build_timeline
from importdiag.analysis.timeline.waits import is_for_the_gil
from importdiag.model.machine import Machine
from importdiag.model.recording import Blocked, ProcessRecording, Span, Wake


class Link(NamedTuple):
    """The thread that a wait was for."""

    thread: int
    # When it was done, for a loop that only learns of that at its next look.
    done: int | None = None
    # The hooks saw it release the lock.
    is_sure: bool = False


class Threads:
    def __init__(
        self, process: ProcessRecording, spans: Mapping[int, Sequence[Span]], machine: Machine
    ) -> None:
        self.process, self.main = process, process.main_thread
        self._spans, self._machine = spans, machine
        self.ids = list(dict.fromkeys([self.main, *process.threads, *spans]))
        self.timeline = cache(self._timeline)
        self.polls = cache(partial(with_green_sleeps, process))
        self.is_gil_wait = cache(self._is_gil_wait)
        self._wakes: dict[int | None, list[Wake]] = defaultdict(list)
        for wake in sorted(process.wakes, key=lambda wake: wake.start):
            if wake.waker != wake.waiter:
                self._wakes[wake.waiter].append(wake)

    def wakes_of(self, waiter: int | None) -> list[Wake]:
        """In order. Those with no waiter are the writes that may have woken an event loop."""
        return self._wakes.get(waiter, [])

    def _timeline(self, thread: int) -> list[Slice]:
        return build_timeline(self.process, thread, self._spans.get(thread, ()), self.polls(thread))

    def _is_gil_wait(self, blocked: Blocked | None) -> bool:
        return bool(blocked and blocked.kind == "lock" and is_for_the_gil(blocked, self._machine))

    def is_python(self, thread: int) -> bool:
        other = self.process.threads.get(thread)
        return other is None or other.is_python

    def during(self, thread: int, start: int, end: int) -> list[Slice]:
        """The first and the last slice may reach outside that time."""
        slices = self.timeline(thread)
        first = bisect_right(slices, start, key=lambda piece: piece.end)
        return slices[first : bisect_left(slices, end, key=lambda piece: piece.start)]

    def others_alive(self, thread: int, start: int, end: int) -> list[int]:
        def is_alive(other: int) -> bool:
            its = self.process.threads.get(other)
            return its is None or (its.start < end and (its.end is None or its.end > start))

        return [other for other in self.ids if other != thread and is_alive(other)]

    def keeps_time(self, thread: int, start: int, end: int) -> bool:
        """As a heartbeat or a spinner does, by one timed wait after another."""
        ticks = [it for it in self.during(thread, start, end) if self._is_timed(it)]
        is_mostly = sum(overlap(piece, start, end) for piece in ticks) > MAJORITY * (end - start)
        return is_mostly and len({piece.blocked for piece in ticks}) > 1

    def _is_timed(self, piece: Slice) -> bool:
        blocked = piece.blocked
        if blocked is None or piece.cause != "wait" or self.is_gil_wait(blocked):
            return False
        return blocked.kind == "sleep" or blocked.has_time_limit

    def is_idle(self, piece: Slice) -> bool:
        """Waiting to be given something to do, as a pool's thread or a server's does."""
        blocked = piece.blocked
        if blocked is None or piece.cause != "wait" or self.is_gil_wait(blocked):
            return False
        if blocked.kind == "lock":
            return not blocked.has_time_limit
        return blocked.kind in ("listening", "pipe", "other", "input")


def overlap(piece: Slice, start: int, end: int) -> int:
    return max(0, min(piece.end, end) - max(piece.start, start))
