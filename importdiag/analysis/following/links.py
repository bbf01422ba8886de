"""Tells, for each wait of a thread's, which other thread it was for."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence

from importdiag.analysis.following.candidates import only_candidate
from importdiag.analysis.following.overlaps import outlasted, was_waiting_anyway
from importdiag.analysis.following.stops import thread_that_stopped
from importdiag.analysis.following.threads import Link, Threads
from importdiag.analysis.following.turns import DELAYS, Turn, loops_of, unseen_until
from importdiag.analysis.timeline.slices import Slice
from importdiag.model.recording import MILLISECOND, Wake

# A thread that ends this many turns of one loop may only be reporting, or keeping time.
TURNS_OF_A_REPORTER = 3
# How soon after its wake a thread that has finished is found idle.
TIME_TO_SETTLE = 10 * MILLISECOND
# The watcher misses short turns, so a loop's last one is taken to be at least this long.
SHORTEST_TURN = 15 * MILLISECOND
# A server's own timers cut the sleeps of a task that polls into pieces.
LONGEST_POLL_IN_A_SERVER = 1000 * MILLISECOND
# Looking for a thread that stopped means going through them all, so only long waits are tried.
SHORTEST_SEARCHED, MOST_SEARCHED = 5 * MILLISECOND, 100


class Links:
    """`of` holds the awaited thread for each slice that has one."""

    def __init__(self, threads: Threads, waiter: int) -> None:
        self._threads, self._waiter = threads, waiter
        process = threads.process
        self._wakes = threads.wakes_of(waiter)
        self._nudges = [wake for wake in threads.wakes_of(None) if wake.waker != waiter]
        said_ready = (it for it in process.calls if it.kind == "ready" and it.thread == waiter)
        self._ready_at = next((call.time for call in said_ready), None)
        self.of: dict[Slice, Link] = {}
        for wake in self._wakes:
            for piece in threads.during(waiter, wake.start, wake.end):
                if piece.cause in ("wait", "unattributed") and piece.state != "running":
                    self.of[piece] = Link(wake.waker, is_sure=True)
        loops = loops_of(threads, waiter)
        lengths = sorted((loop[-1].end - loop[0].start for loop in loops), reverse=True)
        self._searched_from = max([SHORTEST_SEARCHED, *lengths[MOST_SEARCHED:][:1]])
        for loop in loops:
            self._link_loop(loop)
        self.time_by_thread: Counter[int] = Counter()
        for piece, link in self.of.items():
            self.time_by_thread[link.thread] += piece.length
        self.of.update(dict(outlasted(threads, waiter, self.of, self._at_work_since)))

    def _link_loop(self, loop: list[Turn]) -> None:
        """From the end, as the thread that ended a loop was awaited in its earlier turns too."""
        was_ready = self._ready_at is not None and loop[0].start < self._ready_at
        if was_ready:
            loop = [turn for turn in loop if turn.last_seen < (self._ready_at or 0)] or loop
        wakes = [self._wake_of(turn) for turn in loop]
        polling = loop
        woken = max((at for at, wake in enumerate(wakes) if wake), default=len(loop))
        if loop[woken + 1 :] and not (woken and loop[woken - 1].has_run_out):
            if was_waiting_anyway(self._threads, loop[woken:]):
                return
            # What follows that wake is a new wait.
            polling = loop[woken + 1 :]
        turns_by_waker = Counter(wake.waker for wake in wakes if wake)
        awaited, since, next_start = None, 0, 0
        for turn, wake in zip(reversed(loop), reversed(wakes), strict=True):
            ender = None
            if wake and (
                turn is loop[-1]
                or turns_by_waker[wake.waker] < TURNS_OF_A_REPORTER
                or self._is_done_after(wake)
            ):
                ender = Link(wake.waker, is_sure=wake.waiter is not None)
            elif not wake:
                ender = self._silent_ender(turn, polling, was_ready)
            if ender:
                awaited, since = ender, self._at_work_since(ender.thread, turn.start)
            if awaited and turn.end > since:
                between = self._delays_between(turn.end, (ender.done or 0) if ender else next_start)
                self.of.update(dict.fromkeys([*turn.slices, *between], awaited))
            next_start = turn.start

    def _delays_between(self, start: int, end: int) -> list[Slice]:
        slices = (it for it in self._threads.during(self._waiter, start, end) if it not in self.of)
        return [it for it in slices if it.cause in DELAYS]

    def _wake_of(self, turn: Turn) -> Wake | None:
        if turn.is_cut_short:
            return None
        if turn.is_in_a_loop_of_events:
            at = bisect_right(self._nudges, turn.ended_by, key=_start)
            recent = (it for it in self._nudges[max(0, at - 8) : at] if it.end >= turn.ended_after)
            # A thread that was given its task after the turn cannot have ended it.
            since, seen = self._at_work_since, turn.last_seen
            return next((it for it in recent if since(it.waker, it.start) < seen), None)
        at = bisect_right(self._wakes, turn.last_seen, key=_start)
        wake = self._wakes[at - 1] if at else None
        middle = (turn.start + min(turn.end, turn.last_seen)) // 2
        return wake if wake and wake.start <= middle <= wake.end else None

    def _is_done_after(self, wake: Wake) -> bool:
        slices = self._threads.during(wake.waker, wake.end, wake.end + TIME_TO_SETTLE)
        has_ended = not slices or slices[-1].end < wake.end + TIME_TO_SETTLE
        return has_ended or any(map(self._threads.is_idle, slices))

    def _silent_ender(self, turn: Turn, loop: Sequence[Turn], was_ready: bool) -> Link | None:
        threads, blocked, is_last = self._threads, turn.blocked, turn is loop[-1]
        if turn.is_cut_short:
            thread = only_candidate(threads, self._waiter, blocked, loop[0].start, turn.end)
            return None if thread is None else Link(thread)
        # The hooks see the waker of a lock of Python's, and a time limit is no waker.
        is_unseen_lock = not threads.process.has_hooks or blocked.stack.is_native
        is_untimed = not blocked.has_time_limit and blocked.time_limit is None
        ends_at_once = is_untimed and (
            blocked.kind == "lock" or (is_unseen_lock and blocked.kind == "pipe")
        )
        if ends_at_once:
            began, after, by, is_exact = turn.start, turn.ended_after, turn.ended_by, False
        elif is_last and len(loop) > 1 and turn.slices[0].cause == "wait":
            # A loop that polls learns of the end at any time in its last turn.
            length = max(it.end - it.start for it in loop[-3:])
            is_sure_to_be_last = length >= SHORTEST_TURN
            length = max(length, SHORTEST_TURN)
            if was_ready and turn.is_in_a_loop_of_events:
                length = max(length, LONGEST_POLL_IN_A_SERVER)
            by = turn.end + (0 if is_sure_to_be_last else SHORTEST_TURN)
            began, by = loop[0].start, max(by, unseen_until(threads, turn))
            after = max(min(turn.end - length, loop[-2].end), loop[0].end - SHORTEST_TURN)
            is_exact = threads.process.has_hooks and not turn.is_in_a_loop_of_events
        else:
            return None
        if by - began < self._searched_from:
            return None
        stop = thread_that_stopped(threads, self._waiter, began, after, by, is_exact)
        return stop and Link(stop.thread, None if ends_at_once else stop.time)

    def _at_work_since(self, thread: int, time: int) -> int:
        """Since its start, or since the waiter last woke it to hand it a task."""
        timeline, handed = self._threads.timeline(thread), self._threads.wakes_of(thread)
        before = handed[: bisect_left(handed, time, key=lambda wake: wake.end)]
        tasks = (wake.end for wake in reversed(before) if wake.waker == self._waiter)
        return next(tasks, timeline[0].start if timeline else time)


def _start(wake: Wake) -> int:
    return wake.start
