"""What `whatif` would consider. Every report asks, so no source is read."""

from __future__ import annotations

from collections.abc import Mapping

from importdiag.analysis.module_names import standard_module
from importdiag.fixes.surroundings import changes_around
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import is_standard
from importdiag.model.report import Import, Process, Report

# Of modules to defer that nobody asked for.
MOST_TRIED = 4


def count_candidates(report: Report, environment: Mapping[str, str]) -> int:
    """An upper bound: some imports turn out to be needed. `environment` is the target's."""
    if report.status != "ok" or report.target is None or report.window or not report.findings:
        return 0
    around = sum(1 for _ in changes_around(report, environment))
    deferrals = min(MOST_TRIED, len(heavy_modules(report.focused)))
    return around + bool(collector_ms(report)) + deferrals


def collector_ms(report: Report, causes: tuple[str, ...] = ("gc", "shutdown")) -> float:
    """Freezing also spares the collections at exit. Zero if that is too little to try for."""
    ms = sum(row.ms for row in report.ledger if row.cause in causes)
    return ms if is_worth_showing(ms, report.wall_ms) else 0


def heavy_modules(process: Process) -> list[str]:
    """Slow imports that a file outside the standard library asks for, costliest first."""
    rows = [
        row
        for row in process.imports
        if is_worth_showing(row.total_ms, process.wall_ms)
        and not (row.at_start_up or row.error)
        and row.function in (None, "__getattr__")
        and row.file
        and not (row.file.startswith("<") or standard_module(row.file))
    ]
    rows.sort(key=lambda row: -row.total_ms)
    return list(dict.fromkeys(map(_unit_to_defer, rows)))


def _unit_to_defer(row: Import) -> str:
    """Another package as a whole; a package's own modules and the standard ones, one by one."""
    package = package_of(row.name)
    is_apart = package == package_of(row.parent or "") or is_standard(row.origin or "")
    return row.name if is_apart else package
