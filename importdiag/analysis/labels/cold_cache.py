"""Reading files from a local disk because they were not in memory yet."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.blame import claim, site_of
from importdiag.analysis.case import Case, Claim, grouped
from importdiag.analysis.labels.slow_filesystem import file_waited_for, file_waits
from importdiag.analysis.timeline.slices import total_ms
from importdiag.model.units import counted, duration

MEGABYTE = 1e6


def find(case: Case) -> Iterator[Claim]:
    process, slices = case.process, file_waits(case)
    if not (process.bytes_read or process.major_faults) or not case.is_worth_showing(slices):
        return
    by_file = grouped(slices, file_waited_for)
    megabytes = process.bytes_read / MEGABYTE
    amount = f"{megabytes:,.0f} MB, " if megabytes >= 1 else ""
    result = claim(
        case,
        "cold-cache",
        slices,
        site_of(next(iter(by_file.values()), slices)),
        subject=next(iter(by_file), None),
        count=process.major_faults,
        title=f"files were read from disk ({amount}{counted(process.major_faults, 'major fault')})",
        advice="A second start is quicker. For the first, prefetch or shrink these files.",
        evidence=[f"{duration(total_ms(its))}: {path}" for path, its in list(by_file.items())[:5]],
    )
    result.finding.subjects = list(by_file)[:50]
    yield result
