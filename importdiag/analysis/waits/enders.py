"""The edges from one thread's waits to the threads that ended them."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.waits.edges import Edge, Party
from importdiag.analysis.waits.job import Job
from importdiag.analysis.waits.overlaps import at_work_since, was_waiting_anyway
from importdiag.analysis.waits.stops import thread_that_stopped
from importdiag.analysis.waits.turns import DELAYS, Turn, is_fixed, loops_of, unseen_until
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


class Enders:
    def __init__(self, job: Job, party: Party, at_end: Edge | None) -> None:
        """`at_end` is the edge of a wait that never ended."""
        threads, waiter = job.threads(party.pid), party.thread
        self._job, self._party, self._at_end = job, party, at_end
        self._threads, self._waiter, process = threads, waiter, threads.process
        self._wakes = threads.wakes_of[waiter]
        self._nudges = [wake for wake in threads.wakes_of[None] if wake.waker != waiter]
        said_ready = (it for it in process.calls if it.kind == "ready" and it.thread == waiter)
        self._ready_at = next((call.time for call in said_ready), None)
        self.edges: dict[Slice, Edge] = {}
        for wake in self._wakes:
            for piece in threads.during(waiter, wake.start, wake.end):
                if piece.cause in ("wait", "unattributed") and piece.state != "running":
                    self.edges[piece] = Edge(threads.party(wake.waker), is_sure=True)
        loops = loops_of(threads, waiter)
        lengths = sorted((loop[-1].end - loop[0].start for loop in loops), reverse=True)
        self._searched_from = max([SHORTEST_SEARCHED, *lengths[MOST_SEARCHED:][:1]])
        for loop in loops:
            self._link_loop(loop)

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
                ender = Edge(self._threads.party(wake.waker), is_sure=wake.waiter is not None)
            elif not wake:
                ender = self._silent_ender(turn, polling, was_ready)
            if ender:
                awaited, since = ender, self._since(ender.awaited, turn.start)
            if awaited and turn.end > since:
                between = self._delays_between(turn.end, (ender.done or 0) if ender else next_start)
                self.edges.update(dict.fromkeys([*turn.slices, *between], awaited))
            next_start = turn.start

    def _delays_between(self, start: int, end: int) -> list[Slice]:
        slices = (
            it for it in self._threads.during(self._waiter, start, end) if it not in self.edges
        )
        return [it for it in slices if it.cause in DELAYS]

    def _wake_of(self, turn: Turn) -> Wake | None:
        if turn.is_cut_short:
            return None
        if turn.is_in_a_loop_of_events:
            at = bisect_right(self._nudges, turn.ended_by, key=_start)
            recent = (it for it in self._nudges[max(0, at - 8) : at] if it.end >= turn.ended_after)
            # A thread that was given its task after the turn cannot have ended it.
            party, seen = self._threads.party, turn.last_seen
            return next(
                (it for it in recent if self._since(party(it.waker), it.start) < seen), None
            )
        at = bisect_right(self._wakes, turn.last_seen, key=_start)
        wake = self._wakes[at - 1] if at else None
        middle = (turn.start + min(turn.end, turn.last_seen)) // 2
        return wake if wake and wake.start <= middle <= wake.end else None

    def _is_done_after(self, wake: Wake) -> bool:
        slices = self._threads.during(wake.waker, wake.end, wake.end + TIME_TO_SETTLE)
        has_ended = not slices or slices[-1].end < wake.end + TIME_TO_SETTLE
        return has_ended or any(map(self._threads.is_parked, slices))

    def _silent_ender(self, turn: Turn, loop: Sequence[Turn], was_ready: bool) -> Edge | None:
        threads, blocked, is_last = self._threads, turn.blocked, turn is loop[-1]
        if turn.is_cut_short:
            return None if turn.slices[-1] in self.edges else self._at_end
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
        if not stop or (not ends_at_once and is_fixed(blocked.stack, self._job.sources)):
            return None
        return Edge(threads.party(stop.thread), done=None if ends_at_once else stop.time)

    def _since(self, awaited: Party, time: int) -> int:
        return at_work_since(self._job, self._party, awaited, time)


def _start(wake: Wake) -> int:
    return wake.start
