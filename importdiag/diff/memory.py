"""What changed in memory between two reports."""

from __future__ import annotations

from importdiag.diff.comparison import MemoryChange
from importdiag.model.imports import mb_by_package, programs_mb
from importdiag.model.report import Process, Report

# Memory hardly varies from run to run, but the kernel maps a file's pages in batches.
NOISE_MB, NOISE_SHARE = 2, 0.03


def memory_changes(old: Report, new: Report) -> list[MemoryChange]:
    """A figure that one report lacks is not compared."""
    before, after = programs_mb(old.main.imports), programs_mb(new.main.imports)
    figures = [("all imports", before, after)]
    figures.append(("private, all processes", _private(old.processes), _private(new.processes)))
    if before is not None and after is not None:
        was, now = mb_by_package(old.main.imports), mb_by_package(new.main.imports)
        names = sorted({*was, *now}, key=lambda it: (-abs(now.get(it, 0) - was.get(it, 0)), it))
        figures += [(name, was.get(name, 0), now.get(name, 0)) for name in names]
    return [
        MemoryChange(name, round(old_mb, 1), round(new_mb, 1))
        for name, old_mb, new_mb in figures
        if old_mb is not None and new_mb is not None
        if abs(new_mb - old_mb) > max(NOISE_MB, NOISE_SHARE * min(old_mb, new_mb))
    ]


def _private(processes: list[Process]) -> float | None:
    known = [process.private_mb for process in processes if process.private_mb is not None]
    return sum(known) if known else None
