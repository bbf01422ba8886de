"""How many fixes `whatif` would consider. Every report asks, so no source is read."""

from __future__ import annotations

from collections.abc import Mapping

from importdiag.fixes.collector import collector_ms
from importdiag.fixes.deferral import MOST_TRIED, heavy_modules
from importdiag.fixes.surroundings import changes_around
from importdiag.model.report import Report


def count_candidates(report: Report, environment: Mapping[str, str]) -> int:
    """An upper bound: some imports turn out to be needed. `environment` is the target's."""
    if report.status != "ok" or report.target is None or not report.findings:
        return 0
    around = sum(1 for _ in changes_around(report, environment))
    return around + bool(collector_ms(report)) + min(MOST_TRIED, len(heavy_modules(report)))
