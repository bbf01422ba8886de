"""Everything known about one process, as the rules see it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from importdiag.analysis.ledger.import_tree import ImportTree
from importdiag.analysis.ledger.timeline import Slice, total_ms
from importdiag.analysis.ledger.walks import Walk
from importdiag.analysis.module_names import ModuleNames
from importdiag.model.kinds import is_worth_showing
from importdiag.model.recording import MILLISECOND, ProcessRecording, Recording
from importdiag.model.report import Finding, Process

Key = TypeVar("Key", bound=Hashable)


class Wording(NamedTuple):
    """A finding's words. The log readers take them from the rules too."""

    title: str
    advice: str


class Claim(NamedTuple):
    """A finding, and the time that no later rule may report again."""

    finding: Finding
    slices: Sequence[Slice]


@dataclass
class Case:
    recording: Recording
    process: ProcessRecording
    imports: ImportTree
    modules: ModuleNames
    timeline: Sequence[Slice]
    # The slices that no finding has claimed yet.
    unclaimed: Sequence[Slice]
    walks: Sequence[Walk]
    # The processes that have been analysed already, which includes this one's children.
    others: Mapping[int, Process] = field(default_factory=dict)
    in_other_threads: Sequence[Slice] = ()

    @property
    def wall_ms(self) -> float:
        return (self.process.end - self.process.start) / MILLISECOND

    def with_cause(self, *causes: str) -> list[Slice]:
        return [each for each in self.unclaimed if each.cause in causes]

    def is_worth_showing(self, slices: Iterable[Slice]) -> bool:
        return is_worth_showing(total_ms(slices), self.wall_ms)


def grouped(slices: Iterable[Slice], key: Callable[[Slice], Key | None]) -> dict[Key, list[Slice]]:
    """Costliest group first. Slices whose key is None are left out."""
    groups: dict[Key, list[Slice]] = defaultdict(list)
    for each in slices:
        if (name := key(each)) is not None:
            groups[name].append(each)
    return dict(sorted(groups.items(), key=lambda item: -total_ms(item[1])))


def heaviest(slices: Iterable[Slice], key: Callable[[Slice], Key | None]) -> Key | None:
    return next(iter(grouped(slices, key)), None)
