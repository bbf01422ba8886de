"""The dynamic loader's own work: searching for, mapping and relocating libraries."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.blame import Site, claim
from importdiag.analysis.case import Case, Claim, grouped
from importdiag.analysis.libraries import library_of
from importdiag.analysis.timeline.slices import total_ms
from importdiag.model.paths import basename
from importdiag.model.recording import LibrarySpan
from importdiag.model.stack import Stack
from importdiag.model.units import counted, duration

# A library is named in the title from this share of all linking.
STANDS_OUT_FROM = 0.25


def find(case: Case) -> Iterator[Claim]:
    slices = case.with_cause("link")
    if not case.is_worth_showing(slices):
        return
    by_library = grouped(slices, library_of)
    path, its_slices = next(iter(by_library.items()))
    span = its_slices[0].phase
    loaded_by = (
        span.library.loaded_by if isinstance(span, LibrarySpan) and span.library else Stack()
    )
    steps = grouped(slices, lambda each: each.phase_kind)
    libraries = counted(len(by_library), "library", "libraries")
    stands_out = total_ms(its_slices) > STANDS_OUT_FROM * total_ms(slices)
    which = f"{basename(path)} above all" if stands_out else "each quick"
    result = claim(
        case,
        "link",
        slices,
        Site(its_slices[0].owner, Stack(loaded_by.python)),
        subject=path,
        count=len(by_library),
        title=f"linking {libraries}, {which}",
        advice="Load fewer libraries at start. Their authors could export fewer symbols.",
        evidence=[
            ", ".join(f"{step} {duration(total_ms(its))}" for step, its in steps.items()),
            *(f"{duration(total_ms(its))}: {name}" for name, its in list(by_library.items())[:5]),
        ],
    )
    result.finding.library = path
    yield result
