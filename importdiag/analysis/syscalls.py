"""Lines traced system calls up with imports and libraries."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from operator import add
from typing import Literal

from importdiag.analysis.timeline.nesting import Position, segments, with_packages_first
from importdiag.analysis.timeline.slices import OVERLAYS
from importdiag.analysis.timeline.traced_walks import TracedWalks
from importdiag.model.recording import (
    LibrarySpan,
    ProcessRecording,
    Trace,
    TracedWalk,
    TraceSummary,
)
from importdiag.model.report import CallGroup, CallTotal, SlowCall, Syscalls
from importdiag.model.stack import role_of_library
from importdiag.model.system_call import SystemCall, readable
from importdiag.model.units import shortened

GROUPS_KEPT, CALLS_KEPT, SLOWEST_KEPT = 30, 8, 3


class Tally:
    """The calls of one module or one library."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0.0])
        # The slowest of all comes last.
        self._slowest: list[tuple[float, str, str, str]] = []

    @classmethod
    def of(cls, parts: Iterable[Tally]) -> Tally:
        whole = cls()
        for part in parts:
            for name, totals in part._by_name.items():
                whole._by_name[name] = list(map(add, whole._by_name[name], totals))
            whole._slowest = sorted([*whole._slowest, *part._slowest])[-SLOWEST_KEPT:]
        return whole

    def add(self, call: SystemCall) -> None:
        totals, seconds = self._by_name[call.name], call.duration or 0.0
        totals[0] += 1
        totals[1] += call.error is not None
        totals[2] += seconds
        if call.duration and (len(self._slowest) < SLOWEST_KEPT or seconds > self._slowest[0][0]):
            slow = seconds, call.name, call.arguments, call.error or call.result
            self._slowest = sorted([*self._slowest, slow])[-SLOWEST_KEPT:]

    def group(self, name: str) -> CallGroup:
        totals = [
            CallTotal(call, int(calls), int(failures), round(1000 * seconds, 3))
            for call, (calls, failures, seconds) in self._by_name.items()
        ]
        totals.sort(key=lambda total: (-total.ms, -total.calls))
        slowest = [
            SlowCall(_call_text(call, arguments, result), round(1000 * seconds, 3))
            for seconds, call, arguments, result in reversed(self._slowest)
        ]
        return CallGroup(
            name,
            calls=sum(total.calls for total in totals),
            failures=sum(total.failures for total in totals),
            ms=round(sum(total.ms for total in totals), 3),
            by_call=totals[:CALLS_KEPT],
            slowest=slowest,
        )


def _call_text(name: str, arguments: str, result: str) -> str:
    return f"{name}({shortened(readable(arguments), 200)}) = {shortened(readable(result), 80)}"


def ranked(tallies: dict[str, Tally]) -> list[CallGroup]:
    return slowest(tally.group(name) for name, tally in tallies.items())


def slowest(groups: Iterable[CallGroup]) -> list[CallGroup]:
    return sorted(groups, key=lambda group: (-group.ms, -group.calls))[:GROUPS_KEPT]


class _Locator:
    def __init__(self, process: ProcessRecording) -> None:
        self._places: dict[int, list[tuple[int, Position]]] = {}
        for thread in {process.main_thread, *(span.thread for span in process.spans)}:
            spans = [s for s in process.spans if s.thread == thread and s.kind not in OVERLAYS]
            self._places[thread] = list(segments(with_packages_first(spans), 0, 2**63))
        self._libraries = sorted((lib.load_address, lib.path) for lib in process.libraries)
        # The hooks' stacks name the library behind a call that went through libc.
        self._samples = process.samples

    def place(self, thread: int, time: int) -> Position | None:
        """None for a thread of another process, or one that never imported."""
        places = self._places.get(thread)
        return places[bisect_right(places, time, key=lambda pair: pair[0])][1] if places else None

    def maker(self, instruction: int | None, is_loading: bool) -> str | None:
        """The library that executed the call itself, without libc. The loader is not among the
        libraries, and lies above them all."""
        index = bisect_right(self._libraries, instruction or 0, key=lambda pair: pair[0]) - 1
        path = self._libraries[index][1] if index >= 0 else None
        is_loader = is_loading and index == len(self._libraries) - 1
        return path if path and not is_loader and role_of_library(path) == "library" else None

    def sampled_caller(self, time: int) -> str | None:
        """The library that the samples on both sides of this moment were in."""
        index = bisect_right(self._samples, time, key=lambda sample: sample.time)
        near = [sample.stack.foreign for sample in self._samples[max(0, index - 1) : index + 1]]
        libraries = {foreign[0].library if foreign else None for foreign in near}
        return libraries.pop() if len(near) == 2 and len(libraries) == 1 else None


def summarise_trace(trace: Trace, source: Literal["rerun", "burst"]) -> TraceSummary:
    locator, walks = _Locator(trace.process), TracedWalks()
    by_module: dict[str, Tally] = defaultdict(Tally)
    by_library: dict[str, Tally] = defaultdict(Tally)
    for call in trace.calls:
        time = max(0, int((call.time or 0) * 1e9) - trace.clock_offset)
        place = locator.place(call.thread or trace.process.main_thread, time)
        if place is None:
            by_module["(other threads and processes)"].add(call)
            continue
        module = place.owner.name if place.owner else "__main__"
        loading = place.phase.name if isinstance(place.phase, LibrarySpan) else None
        is_in_the_program = (trace.process.main_start or 0) < time
        maker = locator.maker(call.instruction, bool(loading) or not is_in_the_program)
        by_module[module].add(call)
        if library := loading or maker or locator.sampled_caller(time):
            by_library[library].add(call)
        if not (place.phase and place.phase.kind in ("find", "finder")):
            walks.add(call, module, maker)
    syscalls = Syscalls(source, trace.is_complete, ranked(by_module), ranked(by_library))
    found = [
        TracedWalk(walk.root, walk.folders, walk.entries, walk.module, walk.library, walk.missing)
        for walk in walks.walks
    ]
    return TraceSummary(syscalls, found)
