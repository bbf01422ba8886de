"""What some slices of time are. A label that is large enough becomes a finding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import NamedTuple

from importdiag.analysis.case import Case
from importdiag.analysis.timeline.slices import Slice, grouped, is_mostly, total_ms, with_times
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.way import Way, way_at
from importdiag.model.dataclass import dataclass
from importdiag.model.recording import Call
from importdiag.model.report import FixIn, Wait
from importdiag.model.stack import Address, Stack

MOST_SUBJECTS = 50


class Wording(NamedTuple):
    """The log readers take their words from the labels too."""

    title: str
    remedy: str


@dataclass(eq=False)
class Label:
    """The fields that a `Finding` has too mean the same here."""

    kind: str
    pieces: Sequence[Slice]
    # None if no one module is to blame.
    way: Way | None
    title: str
    # What usually mends this mechanism. `advice/` may know better.
    remedy: str = ""
    subject: str | None = None
    subjects: list[str] = field(default_factory=list)
    count: int | None = None
    evidence: Sequence[str] = ()
    essential: int = 0
    waits: list[Wait] = field(default_factory=list)
    mechanism: str | None = None
    child_kind: str | None = None
    switches: dict[str, str] = field(default_factory=dict)
    command: str | None = None
    kit_helps: bool = False
    fix_in: FixIn | None = None
    total_ms: float | None = None
    # These are set where they are not the way's.
    file: str | None = None
    module: str | None = None
    library: str | None = None
    symbol: str | None = None
    spread_over: int | None = None
    # The line to change, if it is not the one that asks for the work.
    line: Node | None = None
    # True if no one line would be a fair answer.
    has_no_line: bool = False
    # The import that it is about, beneath the way's line.
    imported: Node | None = None
    # True if its words already allow for its being at exit.
    knows_of_exit: bool = False
    # True if it stands for several small ones.
    is_joined: bool = False
    # True if the target was stopped in it. It is then reported as a hang.
    is_stuck: bool = False

    @property
    def ms(self) -> float:
        return total_ms(self.pieces)

    @property
    def is_at_exit(self) -> bool:
        return is_mostly(self.pieces, lambda piece: piece.stage == "shutdown")


def way_to_call(case: Case, call: Call) -> Way:
    span = case.imports.running_at(call.thread, call.time)
    return way_at(case.tree, span, call.stack, call.thread)


def main_causes(pieces: Sequence[Slice]) -> str:
    return with_times(grouped(pieces, lambda piece: piece.cause), 3)


def native_path(case: Case, stack: Stack) -> list[str]:
    """From the first call into a library down to the runtime function that it called."""
    if not (foreign := stack.foreign):
        return []
    entry = stack.native[: stack.native.index(foreign[0])][-1:]
    calls = [*foreign[::-1], *(address for address in entry if address.role == "runtime")]
    return list(dict.fromkeys(map(case.recording.machine.symbol, calls)))


def innermost_own(case: Case, addresses: Sequence[Address]) -> Address:
    """Templates of the C++ library are compiled into their user, but they are the runtime still."""
    symbol = case.recording.machine.symbol
    own = (each for each in addresses if not symbol(each).startswith(("std::", "__gnu_cxx::")))
    return next(own, addresses[0])
