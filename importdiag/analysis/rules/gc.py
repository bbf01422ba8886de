"""Garbage collections set off by the objects that imports create."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.blame import Site, claim
from importdiag.analysis.case import Case, Claim, grouped, heaviest
from importdiag.analysis.timeline import total_ms
from importdiag.model.units import counted, duration


def find(case: Case) -> Iterator[Claim]:
    slices = case.with_cause("gc")
    if not case.is_worth_showing(slices):
        return
    by_generation = grouped(slices, lambda each: each.phase.name if each.phase else None)
    count = len({each.phase for each in slices})
    # A collection lands on whichever module fills the count, so only the outermost import is named.
    by_owner = grouped(slices, lambda each: each.owner)
    outermost = {owner: case.imports.chain(owner)[0] for owner in by_owner}
    culprit = heaviest(slices, lambda each: (outermost[each.owner] if each.owner else None,))
    yield claim(
        case,
        "gc",
        slices,
        Site(culprit[0] if culprit else None),
        count=count,
        title=f"garbage collection ran {counted(count, 'time')}",
        advice="Call gc.disable() before the imports; gc.freeze() and gc.enable() after.",
        evidence=[
            ", ".join(
                f"generation {name}: {duration(total_ms(its))}"
                for name, its in by_generation.items()
            )
        ],
    )
