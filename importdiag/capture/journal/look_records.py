"""Takes the records of the probe's own sampler, which says where each thread is and no more."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from dataclasses import field
from itertools import pairwise
from typing import NamedTuple

from importdiag.capture.journal.stacks import StackDecoder
from importdiag.model.dataclass import dataclass
from importdiag.model.recording import Awaited, ProcessRecording
from importdiag.model.stack import Stack

# A `Blocked`'s `awaits`, `holder` and `module_lock`.
AwaitedFields = tuple[Awaited | None, int | None, str | None]


class Round(NamedTuple):
    """One look at all the threads."""

    time: int
    process_cpu: int


@dataclass(eq=False)
class Stay:
    """A thread at one instruction, for one look or for several in a row."""

    start: int
    stack: Stack
    # The innermost function, if it is the import system's and so left out of the stack.
    within: str
    # The positions of its rounds.
    rounds: range = range(0)
    # Where on its line the instruction's expression begins and ends.
    columns: list[int] = field(default_factory=list)
    awaited: AwaitedFields | None = None

    @property
    def is_in_the_probe(self) -> bool:
        return self.within == "probe"


class LookRecords:
    def __init__(self, process: ProcessRecording, decoder: StackDecoder) -> None:
        self.process, self.decoder = process, decoder
        self.rounds: list[Round] = []
        # The sampler's own. It starts a new one after each fork.
        self.own_threads: set[int] = set()
        self._awaited: list[tuple[int, int, AwaitedFields]] = []
        self._stays: dict[int, list[Stay]] = defaultdict(list)
        self._columns: dict[tuple[int, int], list[int]] = {}

    def on_looker(self, time: int, thread: int) -> None:
        self.own_threads.add(thread)

    def on_look(self, time: int, thread: int, python: str, within: str) -> None:
        self._stays[thread].append(Stay(time, self.decoder.stack(python, ""), within))

    def on_still(self, time: int, thread: int, columns: list[int]) -> None:
        self._columns[thread, time] = columns

    def on_awaits(self, time: int, thread: int, awaited: Awaited, holder: int, module: str) -> None:
        self._awaited.append((time, thread, (awaited or None, holder or None, module or None)))

    def on_looked(self, time: int, thread: int, process_cpu: int, cost: int) -> None:
        self.rounds.append(Round(time, process_cpu))
        self.process.sampling_cost += cost

    def stays_by_thread(self) -> dict[int, list[Stay]]:
        """Only at the end. Any thread may write these records, so they come out of order."""
        self.rounds.sort()
        times = [each.time for each in self.rounds]
        for thread, stays in self._stays.items():
            stays.sort(key=lambda stay: stay.start)
            firsts = [*(bisect_left(times, stay.start) for stay in stays), len(times)]
            for stay, (first, end) in zip(stays, pairwise(firsts), strict=True):
                stay.rounds = range(first, end)
                if end - first > 1:
                    stay.columns = self._columns.get((thread, times[first + 1]), [])
        for time, thread, awaited in sorted(self._awaited, key=lambda it: it[0]):
            stays = self._stays.get(thread, [])
            if at := bisect_left(stays, time, key=lambda stay: stay.start):
                stays[at - 1].awaited = awaited
        return {
            thread: [stay for stay in stays if stay.rounds and (stay.stack.python or stay.within)]
            for thread, stays in self._stays.items()
        }
