"""A child that is waited for is a subtree of that wait: its own rows and findings in that time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.timeline.slices import Slice, grouped, to_ms
from importdiag.analysis.waits.activity import awaits_its_parent
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.analysis.waits.threads import within
from importdiag.model.report import ChildRow, Finding

MOST_ROWS, LEAST_SHARE = 8, 0.05


def _beneath(case: Case, waits: Sequence[Slice]) -> Iterator[tuple[Case, Slice, int]]:
    """Each of the children's slices of work during those waits, and how much of it is in them."""
    for wait in (piece for piece in waits if piece.child):
        process = case.graph.python_of(wait.child, wait.start, wait.end)
        if not (child := process and case.cases.get(process.pid)):
            continue
        is_helper = case.graph.roles[child.process.pid].kind in HELPER_KINDS
        for piece in within(child.timeline, wait.start, wait.end):
            if not (awaits_its_parent(piece.blocked) or (is_helper and not piece.owner)):
                yield child, piece, min(piece.end, wait.end) - max(piece.start, wait.start)


def cause_in_child(case: Case, waits: Sequence[Slice]) -> Finding | None:
    findings: dict[int, Finding] = {}
    times: Counter[int] = Counter()
    for child, piece, length in _beneath(case, waits):
        if finding := child.finding_of.get(piece):
            findings[id(finding)] = finding
            times[id(finding)] += length
    ranked = (findings[key] for key, _ in times.most_common())
    # Workers that compete for the CPUs do so because of their work.
    return min(ranked, key=lambda finding: finding.kind == "cpu-contention", default=None)


def add_childrens_rows(case: Case) -> None:
    """Rows of one name and line are one, as workers mostly do the same."""
    waits = (piece for piece in case.timeline if piece.child)
    for its in grouped(waits, lambda piece: id(case.row_of[piece])).values():
        parent, rows = case.row_of[its[0]], dict[object, ChildRow]()
        for child, piece, length in _beneath(case, its):
            if row := child.row_of.get(piece):
                cause = child.finding_of.get(piece) if row.is_cause else None
                key = cause.title if cause else row.name, row.file, row.line
                kept = rows.setdefault(key, ChildRow(child.process.pid, key[0], 0, *key[1:]))
                kept.ms = round(kept.ms + to_ms(length), 3)
        large = (row for row in rows.values() if row.ms >= LEAST_SHARE * parent.ms)
        parent.children = sorted(large, key=lambda row: -row.ms)[:MOST_ROWS]
