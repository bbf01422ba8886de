"""Divides a thread's time into on the CPU, queued for one, and blocked.

Every record carries the thread's CPU clock, so the time off the CPU between two records is exact.
The polls made from outside then say what it was: run-queue time by the kernel's counter, and
blocked time by the calls that they caught or else by the counts of sleeps and of disk reads.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from importdiag.model.recording import MILLISECOND, Blocked, Poll

# "stolen" is runnable time that the kernel did not count: a hypervisor had taken the CPU.
# "unseen" is time off the CPU that no poll caught. Its `blocked` is a guess: the nearest that was.
# "reading" is the same, between two polls that saw the thread's count of disk reads grow.
State = Literal["running", "queued", "stolen", "blocked", "unseen", "reading"]

# The two clocks of a record are not read at the same instant.
CLOCK_JITTER = 30_000
# The probe's sampler borrows the GIL for each look. That cost stays with the work, as a sample's.
HANDOVER = MILLISECOND
# Many short waits are each unlikely to be caught, so one that was may speak for its neighbours.
NEIGHBOUR_REACH = 30 * MILLISECOND
# A wait that lasts this many gaps between polls would have been caught by one of them.
GAPS_SURE_TO_CATCH = 4
# How many polls are looked at to tell what a thread did after its last record.
LAST_POLLS = 200


class Stretch(NamedTuple):
    start: int
    end: int
    state: State
    blocked: Blocked | None = None


def thread_states(
    start: int,
    end: int,
    clock: Sequence[tuple[int, int]],
    polls: Sequence[Poll],
    looks: Container[int] = (),
) -> Iterator[Stretch]:
    """The stretches cover `start` to `end` with no gap or overlap."""
    explainer = _OffCpu(polls)
    for (begin, cpu_before), (stop, cpu_after) in pairwise(_anchors(start, end, clock, polls)):
        off_cpu = stop - begin - (cpu_after - cpu_before)
        if off_cpu < (HANDOVER if begin in looks or stop in looks else CLOCK_JITTER):
            yield Stretch(begin, stop, "running")
            continue
        off_cpu = min(off_cpu, stop - begin)
        parts = [
            *explainer.explain(begin, stop, off_cpu),
            (stop - begin - off_cpu, "running", None),
        ]
        if explainer.is_blocked_at(stop):
            parts.reverse()
        for length, state, blocked in parts:
            if length:
                yield Stretch(begin, begin + length, state, blocked)
                begin += length


def _anchors(
    start: int, end: int, clock: Sequence[tuple[int, int]], polls: Sequence[Poll]
) -> list[tuple[int, int]]:
    """The kernel's CPU counter is exact only while the thread is not running."""
    exact = [(poll.time, poll.cpu) for poll in polls if poll.blocked and poll.cpu >= 0]
    anchors: list[tuple[int, int]] = []
    for time, cpu in sorted([*clock, *exact]):
        if start <= time <= end and not (anchors and time == anchors[-1][0]):
            anchors.append((time, max(cpu, anchors[-1][1]) if anchors else cpu))
    if not anchors or anchors[0][0] > start:
        time, cpu = anchors[0] if anchors else (start, 0)
        anchors.insert(0, (start, cpu - (time - start)))
    time, cpu = anchors[-1]
    if time < end:
        later = [poll for poll in polls[-LAST_POLLS:] if time <= poll.time <= end]
        if later and later[-1].cpu >= 0:
            last = later[-1]
            used = max(0, last.cpu - cpu) + (0 if last.blocked else end - last.time)
        else:
            running = sum(not poll.blocked for poll in later) / len(later) if later else 1
            used = int((end - time) * running)
        anchors.append((end, cpu + used))
    return anchors


class _OffCpu:
    def __init__(self, polls: Sequence[Poll]) -> None:
        self._polls = polls
        self._times = [poll.time for poll in polls]
        self._caught = [poll for poll in polls if poll.blocked]
        self._caught_times = [poll.time for poll in self._caught]
        self._queued_so_far = 0

    def is_blocked_at(self, time: int) -> bool:
        index = bisect_left(self._caught_times, time)
        return self._caught_times[index : index + 1] == [time]

    def explain(
        self, start: int, end: int, off_cpu: int
    ) -> list[tuple[int, State, Blocked | None]]:
        if not self._polls:
            return [(off_cpu, "blocked", None)]
        before = bisect_right(self._times, start) - 1
        after = min(bisect_left(self._times, end), len(self._polls) - 1)
        queued = self._take_queued(before, after, off_cpu)
        rest = off_cpu - queued

        low, high = bisect_left(self._caught_times, start), bisect_right(self._caught_times, end)
        caught = [poll.blocked for poll in self._caught[low:high]]
        parts: list[tuple[int, State, Blocked | None]] = []
        if caught:
            edges = [rest * index // len(caught) for index in range(len(caught) + 1)]
            parts += [
                (b - a, "blocked", why) for (a, b), why in zip(pairwise(edges), caught, strict=True)
            ]
        elif rest and self._never_blocked(before, after, rest):
            parts.append((rest, "stolen", None))
        elif rest:
            state: State = "reading" if self._read_from_disk(before, after) else "unseen"
            parts.append((rest, state, self._nearest_caught(low, start, end)))
        return [*parts, (queued, "queued", None)]

    def _take_queued(self, before: int, after: int, off_cpu: int) -> int:
        """The counter is read less often than records are written, so its growth between two polls
        is handed to the stretches between them in turn."""
        if before >= 0:
            self._queued_so_far = max(self._queued_so_far, self._polls[before].queued)
        queued = max(0, min(off_cpu, self._polls[after].queued - self._queued_so_far))
        self._queued_so_far += queued
        return queued

    def _never_blocked(self, before: int, after: int, length: int) -> bool:
        if before < 0 or before == after or self._polls[after].switches < 0:
            return False
        first, last = self._polls[before], self._polls[after]
        if first.switches == last.switches or 0 <= first.sleeps == last.sleeps:
            return True
        longest_gap = max(b - a for a, b in pairwise(self._times[before : after + 1]))
        return length > GAPS_SURE_TO_CATCH * longest_gap

    def _read_from_disk(self, before: int, after: int) -> bool:
        return before >= 0 and 0 <= self._polls[before].bytes_read < self._polls[after].bytes_read

    def _nearest_caught(self, index: int, start: int, end: int) -> Blocked | None:
        near = self._caught[max(0, index - 1) : index + 1]
        distances = [(max(start - poll.time, poll.time - end), poll.blocked) for poll in near]
        distance, blocked = min(distances, key=lambda pair: pair[0], default=(0, None))
        return blocked if distance <= NEIGHBOUR_REACH else None
