"""What the page's charts and table draw, as lists rather than objects to keep the file small."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from importdiag.model.report import LedgerRow, Process, Report
from importdiag.output.text import place, printable
from importdiag.output.tracks import Bar, tracks_of


def chart_data(report: Report) -> list[dict[str, object]]:
    return [_process(process) for process in report.processes]


def _by_cause(ledger: Sequence[LedgerRow]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for row in ledger:
        totals[printable(row.cause)] += row.ms
    return {cause: round(ms, 3) for cause, ms in totals.items() if ms > 0}


def _outside_imports(process: Process) -> dict[str, float]:
    """What is left of the ledger, such as start-up and exit."""
    if not any(row.ledger for row in process.imports):
        return {} if process.imports else _by_cause(process.ledger)
    inside = [
        LedgerRow(cell.side, cell.cause, -cell.ms)
        for row in process.imports
        if row.thread in (None, process.pid)
        for cell in row.ledger
    ]
    return _by_cause([*process.ledger, *inside])


def _threads(process: Process) -> list[dict[str, object]]:
    """The page stacks bars itself, so a thread's overlapping tracks become one again."""
    by_thread: dict[str, list[Bar]] = defaultdict(list)
    for track in tracks_of(process):
        by_thread[track.thread_name] += track.bars
    return [
        {
            "name": name,
            "bars": [
                [printable(bar.name), printable(bar.cause), bar.start_us, bar.end_us]
                for bar in sorted(bars, key=lambda bar: (bar.start_us, -bar.end_us))
            ],
        }
        for name, bars in by_thread.items()
    ]


def _process(process: Process) -> dict[str, object]:
    places = {(row.file, row.line) for row in process.imports}
    askers = {each: printable(place(*each)) for each in places}
    imports = [
        [
            printable(row.name),
            row.parent_index,
            row.self_ms,
            row.total_ms,
            _by_cause(row.ledger),
            askers[row.file, row.line],
            printable(row.error or ""),
        ]
        for row in process.imports
    ]
    # A log does not say when an import began.
    has_clock = process.events or any(row.start_ms is not None for row in process.imports)
    return {
        "role": printable(process.role),
        "pid": process.pid,
        "wall": process.wall_ms,
        "outside": _outside_imports(process),
        "imports": imports,
        "tracks": _threads(process) if has_clock else [],
    }
