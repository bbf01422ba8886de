"""Where nothing says who ended a wait: the thread whose work stopped just before it did."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from importdiag.analysis.timeline.slices import MAJORITY, Slice
from importdiag.analysis.waits.threads import Threads, overlap
from importdiag.model.recording import MILLISECOND

# A thread that holds the GIL can finish while the waiter, awake already, queues for it.
SWITCH_INTERVAL = 6 * MILLISECOND


class Stop(NamedTuple):
    thread: int
    time: int


def thread_that_stopped(
    threads: Threads, waiter: int, began: int, after: int, by: int, end_is_exact: bool
) -> Stop | None:
    """The wait `began` then, and what ended it happened `after` one time and `by` another."""
    stops: dict[int, int] = {}
    for thread in threads.others_alive(waiter, after, by):
        work = [it for it in threads.during(thread, after, by) if it.state == "running"]
        may_be_late = not end_is_exact or (work and work[-1].side == "python")
        for limit in (by, _seen_again(threads, thread, by)) if may_be_late else (by,):
            slices = threads.during(thread, began, limit)
            stop = _stop_in(threads, thread, slices, began) if slices else None
            if stop is None or not after <= stop <= limit:
                continue
            # One that the waiter told to stop was not awaited.
            wakes = (it for it in threads.wakes_of[thread] if after <= it.end <= stop)
            was_told = any(wake.waker == waiter for wake in wakes)
            if _was_at_work(threads, slices, began, stop) and not was_told:
                stops.setdefault(thread, stop)

    def likelihood(stop: Stop) -> tuple[bool, int]:
        return not threads.keeps_time(stop.thread, began, stop.time), stop.time

    return max((Stop(*each) for each in stops.items()), key=likelihood, default=None)


def _seen_again(threads: Threads, thread: int, time: int) -> int:
    """A look that found the thread queuing for the GIL says nothing of where it went next."""
    polls, soon = threads.polls(thread), time + SWITCH_INTERVAL
    at = bisect_right(polls, time, key=lambda poll: poll.time)
    blocked = polls[at - 1].blocked if 0 < at < len(polls) else None
    return max(soon, polls[at].time) if blocked and blocked.is_for_the_gil else soon


def _stop_in(threads: Threads, thread: int, slices: Sequence[Slice], began: int) -> int | None:
    """When it ended, settled into a wait, or left the line that it had been on."""
    its, last = threads.process.threads.get(thread), slices[-1]
    if its and (end := its.finished or its.end) and end <= last.end:
        exit_began = threads.process.finished
        if its.is_python and exit_began and began < exit_began < end and not its.finished:
            return None  # Python's exit ends every daemon thread.
        # A native thread is found to have gone only by the next poll.
        return end if its.is_python or not its.polls else its.polls[-1].time
    if last.blocked and not threads.is_gil_wait(last.blocked):
        rest = list(takewhile(lambda piece: piece.blocked is last.blocked, reversed(slices)))
        earlier = (it.blocked for it in slices if it.blocked and it.blocked is not last.blocked)
        place = last.blocked.stack.python
        is_routine = any(
            it.stack.python == place and it.kind == last.blocked.kind for it in earlier
        )
        # With no stack to tell, it may be any earlier wait again, or one for the GIL.
        has_a_stack = place if threads.is_python(thread) else last.blocked.stack.native
        is_new = bool(has_a_stack) and not is_routine
        return rest[-1].start if threads.is_parked(last) or is_new else None
    seen = [piece for piece in slices if piece.stack.body and piece.stack_owner is None]
    left = [piece for piece in seen if piece.stack.body != seen[-1].stack.body]
    on_it = [piece for piece in seen if left and piece.stack.body == left[-1].stack.body]
    has_just_come = left and all(
        piece.stack.body != seen[-1].stack.body for piece in seen if piece.start < left[-1].start
    )
    stayed = on_it[-1].end - on_it[0].start if on_it else 0
    return left[-1].end if has_just_come and stayed > MAJORITY * (last.end - began) else None


def _was_at_work(threads: Threads, slices: Sequence[Slice], began: int, stop: int) -> bool:
    busy = overlap([piece for piece in slices if not threads.is_parked(piece)], began, stop)
    return busy > MAJORITY * (stop - began)
