"""Waits that a party's work overlapped, but that would have been as long without it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.waits.edges import Edge, Party
from importdiag.analysis.waits.job import Job
from importdiag.analysis.waits.threads import Threads
from importdiag.analysis.waits.turns import DELAYS, SLACK, Turn
from importdiag.model.recording import Call, Message

# A later party takes an earlier one's place if it was awaited for this share of its work.
OUTLASTS_BY = 0.1
# After the wait that mattered, a loop may turn for this share of it while it winds down.
WINDING_DOWN = 0.25


def was_waiting_anyway(threads: Threads, turns: Sequence[Turn]) -> bool:
    """A thread woke an event loop in the first turn, and none in the rest. Whether the loop only
    went on waiting for a timer or an answer that it had been waiting for before."""
    woken, following, last = turns[0], turns[1], turns[-1]
    is_the_end = last.end - following.end < WINDING_DOWN * (following.end - woken.start)
    if not (woken.is_in_a_loop_of_events and is_the_end) or following.is_cut_short:
        return False
    if following.has_run_out:
        deadline = woken.start + (woken.blocked.time_limit or 0)
        return abs(deadline - following.end) < SLACK
    waiter, before, after = woken.slices[0].thread, woken.last_seen, following.last_seen
    requests: list[Message | Call] = [*threads.process.messages, *threads.process.calls]
    has_asked = any(it.thread == waiter and before < it.time < after for it in requests)
    is_same_socket = woken.blocked.inode == following.blocked.inode
    is_long = following.end - following.start > SLACK
    return following.blocked.kind == "socket" and is_same_socket and is_long and not has_asked


def at_work_since(job: Job, waiter: Party, awaited: Party, time: int) -> int:
    """Since its start, or since the waiter last woke it to hand it a task."""
    threads = job.threads(awaited.pid)
    if awaited.pid != waiter.pid:
        return threads.process.start
    timeline, handed = threads.timeline(awaited.thread), threads.wakes_of[awaited.thread]
    before = handed[: bisect_left(handed, time, key=lambda wake: wake.end)]
    tasks = (wake.end for wake in reversed(before) if wake.waker == waiter.thread)
    return next(tasks, timeline[0].start if timeline else time)


class _Later(NamedTuple):
    edge: Edge
    at_work_since: int
    # The last slice of the wait for it.
    last: Slice


def outlasted(job: Job, waiter: Party, edges: Mapping[Slice, Edge]) -> Iterator[tuple[Slice, Edge]]:
    """Of those that work side by side and are awaited in turn, only the last holds it up."""
    later = None
    timeline = job.threads(waiter.pid).timeline(waiter.thread) if edges else []
    for edge, group in groupby(reversed(timeline), edges.get):
        slices = list(group)[::-1]
        # A wait at exit decides nothing of the start, even if it is for the same party.
        later = later if later and later.last.stage == slices[-1].stage else None
        if edge is None:
            own_time = sum(it.length for it in slices if it.cause not in DELAYS or it.blocked)
            later = None if own_time > SLACK else later
        elif later and later.edge[0] == edge.awaited and slices[0].start >= later.at_work_since:
            continue
        elif later and _outlasts(job, later, edge, slices):
            yield from ((piece, later.edge) for piece in slices)
        else:
            later = _Later(
                edge, at_work_since(job, waiter, edge.awaited, slices[0].start), slices[-1]
            )


def _outlasts(job: Job, later: _Later, earlier: Edge, slices: Sequence[Slice]) -> bool:
    """One that is only told to stop and then joined, as a heartbeat is, does not. Nor does a child
    that had less to do than the earlier one meanwhile."""
    (pid, thread), since, until = later.edge.awaited, later.at_work_since, later.last.end
    its, middle = job.threads(pid), (slices[0].start + slices[-1].end) // 2
    if "child" in (later.edge.on, earlier.on):
        is_as_busy = its.activity_at(middle) >= job.threads(earlier.awaited.pid).activity_at(middle)
        if not (later.edge.on == earlier.on and is_as_busy):
            return False
    return (
        since < slices[0].start + SLACK
        and until - slices[-1].end > max(SLACK, OUTLASTS_BY * (until - since))
        and not its.keeps_time(thread, since, until)
    )
