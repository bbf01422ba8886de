"""Where the summary's links lead. Names repeat, so an import is always given by its position."""

from __future__ import annotations

from typing import NamedTuple

from importdiag.model.imports import package_of
from importdiag.model.report import Finding, Process, Report, Row
from importdiag.output.breakdown import import_of
from importdiag.output.html.chart_data import has_clock

# The data attributes of a button, which the page's script acts on. Empty for no link.
Link = dict[str, object]


class FindingLink(NamedTuple):
    label: str
    attributes: Link


def link_of_row(row: Row, process: Process) -> Link:
    if import_of(row, process):
        return {"data-import": row.import_index}
    if row.start_ms is not None and has_clock(process):
        return {"data-moment": row.start_ms, "data-ms": row.ms}
    return {}


def link_of_finding(finding: Finding, process: Process, report: Report) -> FindingLink | None:
    """A worker also shows the main process's findings about all the processes."""
    is_borrowed = process is not report.main and any(it is finding for it in report.findings)
    row = import_of(finding, report.main if is_borrowed else process)
    if row is None:
        return None
    link: Link = {"data-import": finding.import_index}
    if is_borrowed:
        return FindingLink(f"{row.name} in {report.main.role}", {**link, "data-in-process": 0})
    return FindingLink(row.name, link)


def links_of_packages(line_index: int, process: Process) -> dict[str, Link]:
    """For each package listed beside an own line, its costliest import beneath that line."""
    line = process.lines[line_index]
    called = None if line.is_import else package_of(line.call or "")
    # What a listed package imports counts as its own, unless it is the one that the line calls.
    enclosing = {package.name for package in line.imports} - {called}
    counted_in: dict[int | None, str] = {}
    costliest: dict[str, int] = {}
    for index, row in enumerate(process.imports):
        if row.line_index != line_index:
            continue
        outer = counted_in.get(row.parent_index)
        name = counted_in[index] = outer if outer and outer in enclosing else package_of(row.name)
        if name not in costliest or row.total_ms > process.imports[costliest[name]].total_ms:
            costliest[name] = index
    return {name: {"data-import": index} for name, index in costliest.items()}
