"""Gives the waits that the watcher saw from outside their Python lines."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from importdiag.capture.journal.look_records import Stay
from importdiag.capture.looks.waiting_calls import WaitingCalls
from importdiag.capture.looks.whereabouts import NEAR, SILENCE, Whereabouts
from importdiag.model.recording import Blocked, Poll
from importdiag.model.stack import Stack


def _times_of(polls: Sequence[Poll]) -> dict[Blocked, tuple[int, int]]:
    """The first and the last at which each wait was seen."""
    times: dict[Blocked, list[int]] = defaultdict(list)
    for poll in polls:
        if poll.blocked:
            times[poll.blocked].append(poll.time)
    return {blocked: (its[0], its[-1]) for blocked, its in times.items()}


def polls_in_silences(polls: Sequence[Poll], where: Whereabouts) -> list[Poll]:
    """A watcher that cannot see calls still knows of a wait that held the GIL."""
    unseen = [poll for poll in polls if where.is_in_silence(poll.time)]
    long = {it: times for it, times in _times_of(unseen).items() if times[1] - times[0] > SILENCE}
    for blocked, (_, last) in long.items():
        blocked.stack = where.with_line_of_silence(blocked.stack, last)
    return [poll for poll in unseen if poll.blocked is None or poll.blocked in long]


def polls_with_lines(polls: Sequence[Poll], where: Whereabouts, calls: WaitingCalls) -> list[Poll]:
    """For a watcher that sees calls. Its waits on a lock include those for the GIL."""
    for_the_sampler = set()
    for blocked, (first, last) in _times_of(polls).items():
        stay = next(_stays_during(blocked, first, last, where, calls), None)
        if stay:
            blocked.stack = Stack(stay.stack.python, blocked.stack.native)
        elif where.is_in_silence(last):
            blocked.stack = where.with_line_of_silence(blocked.stack, last)
        if blocked.kind != "lock" or not blocked.has_time_limit or blocked.stack.is_native:
            continue
        looks = len(stay.rounds) if stay else 0
        if stay and looks > 1 and calls.is_on_a_lock(stay):
            continue
        may_have_a_rival = first < last and bool(where.process.threads)
        if may_have_a_rival or where.has_a_rival(where.position_after(last)):
            blocked.is_for_the_gil = True
        elif looks <= 2:
            for_the_sampler.add(blocked)
    return [it._replace(blocked=None) if it.blocked in for_the_sampler else it for it in polls]


def polls_filled_in(polls: Sequence[Poll], times: Sequence[int]) -> list[Poll]:
    """Of another thread's long wait the watcher keeps only the two ends. Each reading of the clock
    in between needs a poll too, or the time up to it would belong to no wait."""
    filled = list(polls[:1])
    for before, after in pairwise(polls):
        if before.blocked and before.blocked is after.blocked:
            between = times[bisect_right(times, before.time) : bisect_left(times, after.time)]
            filled += (before._replace(time=time) for time in between)
        filled.append(after)
    return filled


def _stays_during(
    blocked: Blocked, start: int, end: int, where: Whereabouts, calls: WaitingCalls
) -> Iterator[Stay]:
    """A wait that no look fell in takes the line of a near one in the same kind of call."""
    first, after = where.position_after(start), where.position_after(end + 1)
    if first < after and (stay := where.stay_at((first + after) // 2)):
        yield stay
    for position in (after, first - 1):
        stay = where.stay_at(position)
        time = where.rounds[position].time if stay else 0
        is_near = start - NEAR < time < end + NEAR
        if stay and is_near and calls.guess(stay, where.thread, time).blocked.kind == blocked.kind:
            yield stay
