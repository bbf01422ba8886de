"""The timelines of a process's threads. Each is built when it is first asked for."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import pairwise

from importdiag.analysis.timeline.green_sleeps import with_green_sleeps
from importdiag.analysis.timeline.import_wrappers import import_wrappers, unwrapped
from importdiag.analysis.timeline.nesting import with_packages_first
from importdiag.analysis.timeline.slices import MAJORITY, Slice, build_timeline
from importdiag.analysis.timeline.waits import is_for_the_gil
from importdiag.analysis.waits.activity import Activity, activity_in
from importdiag.analysis.waits.edges import Party
from importdiag.model.machine import Machine
from importdiag.model.recording import Blocked, Poll, ProcessRecording, Span, Wake


class Threads:
    def __init__(self, process: ProcessRecording, machine: Machine) -> None:
        self.process, self.main, self._machine = process, process.main_thread, machine
        self.wrappers = import_wrappers(process)
        spans: dict[int, list[Span]] = defaultdict(list, {self.main: []})
        for span in process.spans:
            spans[span.thread].append(unwrapped(span, self.wrappers))
        self.spans = {thread: with_packages_first(its) for thread, its in spans.items()}
        self.ids = list(dict.fromkeys([self.main, *process.threads, *spans]))
        self.timeline = cache(self._timeline)
        self.polls = cache(self._polls)
        self.at_stop = {state.thread: state for state in process.threads_at_stop}
        self.is_gil_wait = cache(self._is_gil_wait)
        self.activity_in = cache(partial(activity_in, machine=machine))
        # In order. Those with no waiter are the writes that may have woken an event loop.
        self.wakes_of: dict[int | None, list[Wake]] = defaultdict(list)
        for wake in sorted(process.wakes, key=lambda wake: wake.start):
            if wake.waker != wake.waiter:
                self.wakes_of[wake.waiter].append(wake)

    def party(self, thread: int | None = None) -> Party:
        return Party(self.process.pid, thread or self.main)

    def _polls(self, thread: int) -> Sequence[Poll]:
        """Of hundreds of threads, one may have been found in its last wait only at the stop."""
        polls, state = with_green_sleeps(self.process, thread), self.at_stop.get(thread)
        last = polls[-1] if polls else Poll(0, -1, -1, -1, None)
        if not (state and state.blocked) or thread == self.main or last.time > self.process.end:
            return polls
        is_known = last.blocked and last.blocked.stack.python[:1] == state.stack.python[:1]
        blocked = last.blocked if is_known else state.blocked
        return [*polls, last._replace(time=self.process.end, cpu=-1, blocked=blocked)]

    def _timeline(self, thread: int) -> list[Slice]:
        return build_timeline(self.process, thread, self.spans.get(thread, ()), self.polls(thread))

    def _is_gil_wait(self, blocked: Blocked | None) -> bool:
        return bool(blocked and blocked.kind == "lock" and is_for_the_gil(blocked, self._machine))

    def is_python(self, thread: int) -> bool:
        other = self.process.threads.get(thread)
        return other is None or other.is_python

    def during(self, thread: int, start: int, end: int) -> Sequence[Slice]:
        return within(self.timeline(thread), start, end)

    def others_alive(self, thread: int, start: int, end: int) -> list[int]:
        def is_alive(other: int) -> bool:
            its = self.process.threads.get(other)
            return its is None or (its.start < end and (its.end is None or its.end > start))

        return [other for other in self.ids if other != thread and is_alive(other)]

    def wait_at(self, time: int) -> Blocked | None:
        """The process's, which is that of its main thread."""
        at = bisect_right(self.process.polls, time, key=lambda poll: poll.time)
        return self.process.polls[at - 1].blocked if at else None

    def activity_at(self, time: int) -> Activity:
        return Activity.GONE if time > self.process.end else self.activity_in(self.wait_at(time))

    @cached_property
    def time_at_work(self) -> int:
        gaps = pairwise(self.process.polls)
        away = (b.time - a.time for a, b in gaps if self.activity_in(a.blocked) < Activity.AT_WORK)
        return self.process.end - self.process.start - sum(away)

    def is_parked(self, piece: Slice) -> bool:
        """It stays where it is until someone wakes it."""
        is_timed = piece.blocked and piece.blocked.has_time_limit
        is_away = self.activity_in(piece.blocked) < Activity.AT_WORK
        return is_away and piece.cause == "wait" and not is_timed

    def keeps_time(self, thread: int, start: int, end: int) -> bool:
        """As a heartbeat or a spinner does, by one timed wait after another."""
        ticks = [
            it
            for it in self.during(thread, start, end)
            if it.blocked and it.cause == "wait" and not self.is_gil_wait(it.blocked)
            if it.blocked.kind == "sleep" or it.blocked.has_time_limit
        ]
        is_mostly = overlap(ticks, start, end) > MAJORITY * (end - start)
        return is_mostly and len({piece.blocked for piece in ticks}) > 1


def within(timeline: Sequence[Slice], start: int, end: int) -> Sequence[Slice]:
    """The first and the last slice may reach outside that time."""
    first = bisect_right(timeline, start, key=lambda piece: piece.end)
    return timeline[first : bisect_left(timeline, end, key=lambda piece: piece.start)]


def overlap(pieces: Sequence[Slice], start: int, end: int) -> int:
    return sum(max(0, min(piece.end, end) - max(piece.start, start)) for piece in pieces)
