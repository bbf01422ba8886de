"""What the page says of each process that can be chosen."""

from __future__ import annotations

import heapq

from importdiag.model.dataclass import dataclass
from importdiag.model.report import Line, Process, Report
from importdiag.output import sections
from importdiag.output.focus import view_of
from importdiag.output.html.chart_data import imports_in_threads
from importdiag.output.text import ms_by_cause
from importdiag.output.verdict import notable_lines

# A log can have 20,000 processes, and each view takes a few kilobytes.
MOST_VIEWS = 500
MOST_LINES = 30


@dataclass
class View:
    """One process, standing in the main one's place in `report`."""

    # Its position in the whole report's processes.
    index: int
    report: Report
    whole_report: Report
    # For each cause, costliest first, its time by side.
    causes: dict[str, dict[str, float]]
    # The notable ones, by their positions in the process's lines.
    lines: dict[int, Line]
    tables: list[sections.Table]

    @property
    def process(self) -> Process:
        return self.report.main

    @property
    def imports_in_threads(self) -> bool:
        return imports_in_threads(self.process)

    @property
    def other_lines(self) -> list[Line]:
        return [row for index, row in enumerate(self.process.lines) if index not in self.lines]


def views_of(report: Report) -> list[View]:
    """In the report's order. Of too many, those that lived longest."""
    focus = report.focused

    def importance(index: int) -> tuple[bool, float]:
        process = report.processes[index]
        return process is focus or process is report.main, process.wall_ms

    chosen = heapq.nlargest(MOST_VIEWS, range(len(report.processes)), key=importance)
    return [_view(index, report) for index in sorted(chosen)]


def _view(index: int, whole_report: Report) -> View:
    report = view_of(whole_report, whole_report.processes[index])
    notable = set(map(id, notable_lines(report.main)[:MOST_LINES]))
    return View(
        index,
        report,
        whole_report,
        ms_by_cause(report.ledger if sections.tells_causes(report) else []),
        {at: row for at, row in enumerate(report.main.lines) if id(row) in notable},
        sections.process_tables(report),
    )
