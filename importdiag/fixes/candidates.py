"""What `whatif` would consider. Every report asks, so no source is read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from importdiag.analysis.labels.no_bytecode import CACHED_NOW
from importdiag.analysis.module_names import standard_module
from importdiag.fixes.surroundings import changes_around
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import is_standard
from importdiag.model.report import Finding, Import, Process, Report
from importdiag.model.target import ignores_python_path

# Of modules to defer that nobody asked for.
MOST_TRIED = 4
# `whatif` makes a diagnosis of its own, in which a cost near the threshold may fall below it.
MARGIN = 1.5
# The collector can always be paused around such a statement.
LEADING_IMPORT = re.compile(r"(?s)(?!.*lazy[ _])(import|from(?! +__future__)) ")


def count_candidates(report: Report, environment: Mapping[str, str]) -> int:
    """The fixes that `whatif` is sure to time. Those that edit a file are not among them, as only
    its source and another run can tell. `environment` is the target's."""
    if report.status != "ok" or report.target is None or report.window or not report.findings:
        return 0
    lasting = replace(report, findings=[it for it in report.findings if _comes_again(it)])
    # Under these options, Python ignores the variables and the hook that most changes rely on.
    is_isolated = ignores_python_path(report.main.command)
    around = [
        change
        for change in changes_around(lasting, environment)
        if _is_clear(change.expected_ms, report) and not (change.obstacle or is_isolated)
    ]
    has_imports = LEADING_IMPORT.match(report.target.statement or "") is not None
    can_pause = has_imports and _is_clear(collector_ms(report), report)
    return len({change.title for change in around}) + can_pause


def _is_clear(ms: float, report: Report) -> bool:
    return is_worth_showing(ms / MARGIN, report.wall_ms)


def _comes_again(finding: Finding) -> bool:
    return not (finding.kind == "no-bytecode" and finding.title.endswith(CACHED_NOW))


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
