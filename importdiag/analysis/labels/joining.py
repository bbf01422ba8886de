"""Joins labels of one kind that have one fix, or that are small alone and large together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from importdiag.analysis.case import Case
from importdiag.analysis.labels.hot_spots import is_long_call
from importdiag.analysis.labels.label import MOST_SUBJECTS, Label
from importdiag.model.kinds import kind_named
from importdiag.model.report import Mechanism
from importdiag.model.units import duration

# The least time, and share of the whole, for a pool. It has no one fix, so it must be larger than
# a single finding; and larger still where it is only what is left of any import.
FOR_A_MECHANISM, FOR_PLAIN_IMPORTS = (50, 0.1), (100, 0.25)
MOST_LISTED = 5


def large_and_small(case: Case, labels: Iterable[Label]) -> tuple[list[Label], list[Label]]:
    """The parts of what was joined are among the small ones, as a budget asks for each."""
    by_line: dict[object, list[Label]] = defaultdict(list)
    for label in labels:
        may_join = label.way and label.pieces and kind_named(label.kind).joins_by_line
        line = case.owners.asking_line(label.way.end) if label.way and may_join else None
        by_line[(label.kind, line.place) if line else label].append(label)
    large: list[Label] = []
    small: list[Label] = []
    pools: dict[str, list[Label]] = defaultdict(list)
    for parts in by_line.values():
        is_a_helper = (
            len({it.way.stack.body.file for it in parts if it.way and it.way.stack.body}) > 1
        )
        if is_a_helper and case.is_worth_showing((whole := _joined(parts)).pieces):
            large.append(whole)
            small += parts
            continue
        for label in parts:
            (large if _is_large(case, label) else small).append(label)
            pools[label.kind] += [label] * (bool(label.pieces) and label not in large[-1:])
    for kind, parts in pools.items():
        if len(parts) > 1 and _adds_up(case, kind, sum(part.ms for part in parts)):
            large.append(_joined(parts))
    return large, small


def _is_large(case: Case, label: Label) -> bool:
    if label.mechanism == Mechanism.MANY_MODULES:
        return _adds_up(case, label.kind, label.total_ms or 0)
    return case.is_worth_showing(label.pieces) or is_long_call(case, label)


def _adds_up(case: Case, kind: str, ms: float) -> bool:
    least_ms, least_share = FOR_PLAIN_IMPORTS if kind_named(kind).is_plain else FOR_A_MECHANISM
    return ms >= max(least_ms, least_share * case.whole_ms)


def _joined(labels: Sequence[Label]) -> Label:
    """The costliest speaks for the rest."""
    parts = sorted(labels, key=lambda label: -label.ms)
    modules = len({part.way.module for part in parts if part.way})
    return replace(
        parts[0],
        pieces=list(dict.fromkeys(piece for part in parts for piece in part.pieces)),
        title=f"{parts[0].title}, and {len(parts) - 1:,} more like it",
        count=len(parts),
        child_kind=None,
        total_ms=None,
        is_joined=True,
        spread_over=modules if modules > 1 else None,
        subjects=list(dict.fromkeys(it.subject for it in parts if it.subject))[:MOST_SUBJECTS],
        evidence=[f"{duration(part.ms)}: {part.title}" for part in parts[:MOST_LISTED]],
    )
