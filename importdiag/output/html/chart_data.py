"""What the page's charts and table draw, as lists rather than objects to keep the file small."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from importdiag.model.report import LedgerRow, Process, Report
from importdiag.output.text import place, printable
from importdiag.output.tracks import Bar, tracks_of

# More than a screen has pixels for.
MOST_MEMORY_READINGS = 1000


def chart_data(report: Report, focus: int) -> dict[str, object]:
    return {"focus": focus, "processes": [_process(process) for process in report.processes]}


def imports_in_threads(process: Process) -> bool:
    """If so, its imports can add up to more than its ledger."""
    return any(row.thread not in (None, process.pid) for row in process.imports)


def has_clock(process: Process) -> bool:
    """A log does not say when an import began, so it has no timeline."""
    return bool(process.events) or any(row.start_ms is not None for row in process.imports)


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


def _memory(process: Process) -> list[tuple[int, float]]:
    """Of readings that are close together the highest stays, so that no peak is lost."""
    readings, step = process.memory, 1 + len(process.memory) // MOST_MEMORY_READINGS
    highest = (
        max(readings[first : first + step], key=lambda reading: reading.resident_mb)
        for first in range(0, len(readings), step)
    )
    return [(round(1000 * each.at_ms), round(each.resident_mb, 1)) for each in highest]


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
            row.memory_mb,
            row.line_index,
            *([printable(row.hook), row.hook_ms] if row.hook else []),
        ]
        for row in process.imports
    ]
    own_lines = {row.line_index for row in process.imports}
    return {
        "role": printable(process.role),
        "pid": process.pid,
        "wall": process.wall_ms,
        "outside": _outside_imports(process),
        "inThreads": imports_in_threads(process),
        "imports": imports,
        "lines": {
            index: printable(place(row.file, row.line))
            for index, row in enumerate(process.lines)
            if index in own_lines
        },
        "memory": _memory(process),
        "tracks": _threads(process) if has_clock(process) else [],
    }
