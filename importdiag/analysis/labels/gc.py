"""Garbage collections set off by the objects that imports create."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import (
    MAJORITY,
    Slice,
    grouped,
    heaviest,
    total_ms,
)
from importdiag.analysis.tree.way import Way, way_at
from importdiag.model.stack import NO_STACK, Stack
from importdiag.model.units import counted, duration

OLDEST_GENERATION = "2"
# By itself, the collector makes one full collection in a hundred at most.
MOST_FULL_SHARE = 0.1


def labels(case: Case, slices: list[Slice]) -> Iterator[Label]:
    if not case.is_worth_showing(slices):
        return
    by_generation = grouped(slices, lambda each: each.phase.name if each.phase else None)
    count = len({each.phase for each in slices})
    # A collection lands on whichever module fills the count, so only the outermost import is named.
    by_owner = grouped(slices, lambda each: each.owner)
    outermost = {owner: case.imports.chain(owner)[0] for owner in by_owner}
    culprit = heaviest(slices, lambda each: (outermost[each.owner] if each.owner else None,))
    way = way_at(case.tree, culprit[0] if culprit else None)
    title = f"garbage collection ran {counted(count, 'time')}"
    advice = "Call gc.disable() before the imports. In a finally, gc.enable() if it was on."
    if asked_for := _asked_for(case, slices):
        way, advice = asked_for, "Remove the gc.collect() calls, or make fewer of them."
        title = f"{way.actor} asks for full collections ({count:,} ran in all)"
    yield Label(
        "gc",
        slices,
        way,
        count=count,
        title=title,
        remedy=advice,
        evidence=[
            ", ".join(
                f"generation {name}: {duration(total_ms(its))}"
                for name, its in by_generation.items()
            )
        ],
    )


def _asked_for(case: Case, slices: Sequence[Slice]) -> Way | None:
    full = [each for each in slices if each.phase and each.phase.name == OLDEST_GENERATION]
    collections, full_ones = {each.phase for each in slices}, {each.phase for each in full}
    if len(full_ones) / len(collections) <= MOST_FULL_SHARE or total_ms(full) < MAJORITY * total_ms(
        slices
    ):
        return None
    stacks = {sample.time: sample.stack for sample in case.process.all_samples()}
    owner = heaviest(full, lambda each: each.owner)
    sampled = (stacks[each.end] for each in full if each.owner is owner and each.end in stacks)
    return way_at(case.tree, owner, Stack(next(sampled, NO_STACK).python))
