"""Everything known about one process, as the rules see it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import NamedTuple, TypeVar

from importdiag.analysis.following.answers import Answers
from importdiag.analysis.following.threads import Threads
from importdiag.analysis.module_names import ModuleNames
from importdiag.analysis.own_code import OwnCode
from importdiag.analysis.sources import Sources
from importdiag.analysis.timeline.import_hooks import Hooked
from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.slices import Slice, total_ms
from importdiag.analysis.timeline.walks import Walk
from importdiag.analysis.tree.routes import Leg, Routes, Spot
from importdiag.model.dataclass import dataclass
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import below, below_site_packages, below_standard_library
from importdiag.model.recording import MILLISECOND, ProcessRecording, Recording
from importdiag.model.report import Finding, Process
from importdiag.model.stack import Frame

Key = TypeVar("Key", bound=Hashable)


class Wording(NamedTuple):
    """A finding's words. The log readers take them from the rules too."""

    title: str
    advice: str


class Claim(NamedTuple):
    """A finding, and the time that no later rule may report again."""

    finding: Finding
    slices: Sequence[Slice]
    # Where it was seen, for a finding whose slices have no stacks.
    leg: Leg | None = None
    # The line to change, if the rule knows better than the stacks.
    fix: Spot | None = None
    # True if no one line would be a fair answer.
    has_no_line: bool = False
    # A file of the dependency that has to change, where the line that imports it cannot.
    dependency: str | None = None
    # True if its words already allow for its being at exit.
    knows_of_exit: bool = False


@dataclass
class Case:
    recording: Recording
    process: ProcessRecording
    threads: Threads
    imports: ImportTree
    modules: ModuleNames
    # The main thread's, with its waits for other threads replaced by their work.
    timeline: Sequence[Slice]
    # The slices that no finding has claimed yet.
    unclaimed: Sequence[Slice]
    walks: Sequence[Walk]
    own: OwnCode
    routes: Routes
    sources: Sources
    # The time that belongs to import hooks.
    hooked: Mapping[Slice, Hooked]
    # The processes that have been analysed already, which includes this one's children.
    others: Mapping[int, Process] = field(default_factory=dict)
    # For each slice that has been claimed, the number of its finding.
    claimed: dict[Slice, int] = field(default_factory=dict)

    @property
    def wall_ms(self) -> float:
        return (self.process.end - self.process.start) / MILLISECOND

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.timeline)

    def place(self, file: str, line: int) -> str:
        """For advice, which must read the same wherever the report is opened."""
        inside = below_site_packages(file) or below_standard_library(file)
        return f"{inside or below(file, self.process.folder or '.') or file}:{line}"

    def function_name(self, frame: Frame) -> str:
        return f"{self.modules.of(frame.file)}.{frame.function}"

    def thread_name(self, slices: Iterable[Slice]) -> str | None:
        """That of the thread with most of the time."""
        thread = heaviest(slices, lambda piece: piece.thread)
        return None if thread is None else self.process.thread_name(thread)

    def with_cause(self, *causes: str) -> list[Slice]:
        return [each for each in self.unclaimed if each.cause in causes]

    def in_phase(self, kind: str) -> list[Slice]:
        return [each for each in self.unclaimed if each.phase_kind == kind]

    def is_worth_showing(self, slices: Iterable[Slice]) -> bool:
        return is_worth_showing(total_ms(slices), self.wall_ms)


def grouped(slices: Iterable[Slice], key: Callable[[Slice], Key | None]) -> dict[Key, list[Slice]]:
    """Costliest group first. Slices whose key is None are left out."""
    groups: dict[Key, list[Slice]] = defaultdict(list)
    for each in slices:
        if (name := key(each)) is not None:
            groups[name].append(each)
    if len(groups) < 2:
        return dict(groups)
    return dict(sorted(groups.items(), key=lambda item: -total_ms(item[1])))


def heaviest(slices: Iterable[Slice], key: Callable[[Slice], Key | None]) -> Key | None:
    return next(iter(grouped(slices, key)), None)
