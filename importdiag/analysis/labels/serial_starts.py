"""Workers that start one after another, because their parent waits for each before the next."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Wording
from importdiag.analysis.timeline.slices import MAJORITY, Slice, is_mostly
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.analysis.waits.threads import overlap
from importdiag.model.blocking import WRITES
from importdiag.model.report import RoleKind

LARGE_ARGUMENTS = (
    "What each is sent does not fit into the pipe, and it reads that only after its own imports. "
    "Send less, such as a path in place of the data, or start them by fork."
)
AWAITS_THE_END = (
    "It waits for each to end before it starts the next. Start them all, and then wait."
)
AWAITS_A_WORD = (
    "It waits to hear from each before it starts the next. Start them all, and then wait."
)


def serial_wording(case: Case, actor: str, pieces: Sequence[Slice]) -> Wording | None:
    """None unless most of these waits lie between the start of one worker and that of the next."""
    roles, start, end = case.graph.roles, pieces[0].start, pieces[-1].end
    awaited = {piece.child for piece in pieces}
    workers = [
        child
        for child in case.graph.descendants(case.process)
        if child.pid in roles and roles[child.pid].kind not in (*HELPER_KINDS, RoleKind.OTHER)
        if child.pid in awaited or start < child.start < end
    ]
    pairs = list(pairwise(sorted(workers, key=lambda child: child.start)))
    between: list[Slice] = []
    held_back = []
    for one, following in pairs:
        waits = [it for it in pieces if it.child == one.pid and it.start < following.start]
        if overlap(waits, one.start, following.start) > MAJORITY * (following.start - one.start):
            between += waits
            held_back.append(one.end <= following.start)
    share = overlap(between, start, end) / max(1, overlap(pieces, start, end))
    if len(held_back) <= MAJORITY * len(pairs) or share < MAJORITY / 2:
        return None
    remedy = AWAITS_THE_END if all(held_back) else AWAITS_A_WORD
    if is_mostly(between, lambda piece: piece.blocked and piece.blocked.call in WRITES):
        remedy = LARGE_ARGUMENTS
    return Wording(f"{actor} starts {len(workers):,} workers one after another", remedy)
