"""Waits that a thread's work overlapped, but that would have been as long without it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from importdiag.analysis.following.threads import Link, Threads
from importdiag.analysis.following.turns import DELAYS, SLACK, Turn
from importdiag.analysis.timeline.slices import Slice, Stage
from importdiag.model.recording import Call, Message

# A later thread takes an earlier one's place if it was awaited for this share of its work.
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


class _Later(NamedTuple):
    link: Link
    stage: Stage
    at_work_since: int
    awaited_until: int


def outlasted(
    threads: Threads, waiter: int, links: Mapping[Slice, Link], since: Callable[[int, int], int]
) -> Iterator[tuple[Slice, Link]]:
    """Of threads that work side by side and are awaited in turn, only the last holds the waiter up.
    `since` tells when a thread began the work that it was doing at some time."""
    later = None
    for link, group in groupby(reversed(threads.timeline(waiter)), links.get):
        slices = list(group)[::-1]
        if link is None:
            own_time = sum(it.length for it in slices if it.cause not in DELAYS or it.blocked)
            later = None if own_time > SLACK else later
        elif later and later.link.thread == link.thread and slices[0].start >= later.at_work_since:
            continue
        elif later and _outlasts(threads, later, slices):
            yield from ((piece, later.link) for piece in slices)
        else:
            began = since(link.thread, slices[0].start)
            later = _Later(link, slices[-1].stage, began, slices[-1].end)


def _outlasts(threads: Threads, later: _Later, slices: Sequence[Slice]) -> bool:
    """One that is only told to stop and then joined, as a heartbeat is, does not."""
    link, stage, since, until = later
    return (
        stage == slices[-1].stage
        and since < slices[0].start + SLACK
        and until - slices[-1].end > max(SLACK, OUTLASTS_BY * (until - since))
        and not threads.keeps_time(link.thread, since, until)
    )
