"""Garbage collections set off by the objects that imports create."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import (
    Slice,
    grouped,
    heaviest,
    is_mostly,
    phase_name,
    with_times,
)
from importdiag.analysis.tree.way import Way, way_at
from importdiag.model.stack import NO_STACK, Stack
from importdiag.model.units import counted

OLDEST_GENERATION = "2"
# By itself, the collector makes one full collection in a hundred at most.
MOST_FULL_SHARE = 0.1


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    by_generation = grouped(pieces, phase_name)
    count, full = len({piece.phase for piece in pieces}), by_generation.get(OLDEST_GENERATION, [])
    has_many_full = len({piece.phase for piece in full}) > MOST_FULL_SHARE * count
    if has_many_full and is_mostly(pieces, set(full).__contains__):
        way = _way_to_collect(case, full)
        title = f"{way.actor} asks for full collections ({count:,} ran in all)"
        advice = "Remove the gc.collect() calls, or make fewer of them."
    else:
        # A collection lands on whichever module fills the count, so the outermost import is named.
        outermost = heaviest(pieces, lambda piece: tuple(case.imports.chain(piece.owner)[:1]))
        way = way_at(case.tree, outermost[0] if outermost else None)
        title = f"garbage collection ran {counted(count, 'time')}"
        advice = "Call gc.disable() before the imports. In a finally, gc.enable() if it was on."
    times = with_times({f"generation {name}:": group for name, group in by_generation.items()})
    yield Label("gc", pieces, way, title, advice, count=count, evidence=[times])


def _way_to_collect(case: Case, full: Sequence[Slice]) -> Way:
    stacks = {sample.time: sample.stack for sample in case.process.all_samples()}
    owner = heaviest(full, lambda piece: piece.owner)
    sampled = (stacks[piece.end] for piece in full if piece.owner is owner and piece.end in stacks)
    return way_at(case.tree, owner, Stack(next(sampled, NO_STACK).python))
