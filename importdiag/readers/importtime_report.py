"""Makes a report of an `-X importtime` log, with no more than the log supports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from importdiag.model.imports import chain_to
from importdiag.model.report import (
    Collectors,
    LedgerRow,
    Process,
    Report,
    Status,
)
from importdiag.model.units import counted, duration
from importdiag.readers.importtime_findings import logged_findings
from importdiag.readers.logged_imports import MOST_IMPORTS, imports_of, rows_to_list
from importdiag.readers.logged_processes import focus_among, name_processes
from importdiag.readers.logged_tree import MOST_PROCESSES, Forest
from importdiag.readers.logs import ImporttimeLog
from importdiag.readers.reported_tree import ReportedTree

# Each of a row's two figures is rounded to a microsecond.
ROUNDING_US = 2
LIMITS = (
    "An importtime log says which imports were slow, but not why, and leaves out everything "
    "between them. For the causes, run the same target under importdiag."
)
# Each finding repeats the names on its chain of imports, so all of them together have this much
# text at most. A finding counts as so much, and a step as its name and so much more.
TEXT_OF_FINDINGS, TEXT_OF_A_FINDING, TEXT_OF_A_STEP = 50_000_000, 1000, 50


class _Totals(NamedTuple):
    wall_us: int
    # How much of the outermost imports no row accounts for.
    missing_us: int


def report_of_importtime(log: ImporttimeLog) -> Report:
    forests, listed = log.processes, rows_to_list(log.processes)
    totals = list(map(_totals, forests))
    processes, judged = _processes(forests, listed, totals)
    name_processes(processes, [forest.label for forest in forests])
    main, missing_us = processes[0], totals[0].missing_us
    status: Status = "failed" if log.error else "ok"
    is_cut_off = log.ends_inside_a_row or any(forest.is_unfinished for forest in forests)
    if is_cut_off or forests[0].lacks_start or missing_us:
        status = "incomplete"
    notes = [*dict.fromkeys(_notes(log, missing_us)), *_notes_on_size(log, listed, judged)]
    has_own_error = log.error and processes[log.failed_at].label
    return Report(
        status,
        main.wall_ms,
        main.ledger,
        main.findings,
        processes,
        notes=[*notes, f"{_slowest_import(main)} {LIMITS}"],
        error=log.error,
        collectors=Collectors(importtime=True),
        # The error stands above the rows, so it must be of the same source.
        focus_index=log.failed_at if has_own_error else focus_among(processes),
        importtime_log=_as_printed(forests[0], listed[0]),
    )


def _as_printed(forest: Forest, listed: Sequence[int]) -> list[str]:
    return [str(forest.rows.row(number)) for number in listed]


def _slowest_import(process: Process) -> str:
    row = max(process.imports, key=lambda each: each.total_ms)
    return f"The slowest import is {row.name}, at {duration(row.total_ms)}."


def _totals(forest: Forest) -> _Totals:
    rows, count = forest.rows, len(forest.numbers)
    listed, longest = sum(forest.column(rows.self_us)), max(forest.column(rows.cumulative_us))
    timed = zip(forest.column(rows.depth), forest.column(rows.cumulative_us), strict=True)
    outermost = sum(us for depth, us in timed if not depth) + forest.unfinished_us
    if forest.is_reordered and not any(forest.column(rows.depth)):  # No indentation is left.
        outermost = longest
    # Threads spoil the sum of the self times, and show themselves by a negative one.
    has_threads = min(forest.column(rows.self_us)) < 0
    is_rounding = abs(outermost - listed) <= ROUNDING_US * count
    is_damaged = forest.failed or forest.lacks_start
    return _Totals(
        max(listed, outermost, longest) if forest.failed else outermost,
        outermost - listed if is_damaged and not (has_threads or is_rounding) else 0,
    )


def _processes(
    forests: Sequence[Forest], listed: Sequence[Sequence[int]], totals: Sequence[_Totals]
) -> tuple[list[Process], int]:
    """With the number of them that there was room to give all their findings."""
    processes, room, judged = [], TEXT_OF_FINDINGS, 0
    for number, forest in enumerate(forests):
        logged, wall_ms = imports_of(forest, listed[number]), totals[number].wall_us / 1000
        process = Process(
            pid=None,
            role="",
            wall_ms=wall_ms,
            imports=logged.imports,
            ledger=[LedgerRow("system", "unattributed", wall_ms)],
        )
        reported = ReportedTree(process, logged.row_counts)
        self_ms = [forest.rows.self_us[row] / 1000 for row in logged.numbers]
        for finding in logged_findings(process, reported, self_ms) if room > 0 else ():
            is_a_hook = finding.kind == "site-hook"
            finding.import_chain = chain_to(
                logged.imports, None if is_a_hook else finding.import_index
            )
            steps = (TEXT_OF_A_STEP + len(ascii(step.module)) for step in finding.import_chain)
            room -= TEXT_OF_A_FINDING + sum(steps)
            process.findings.append(finding)
            if room <= 0:
                break
        judged += room > 0
        reported.add_breakdown()
        processes.append(process)
    return processes, judged


def _notes_on_size(
    log: ImporttimeLog, listed: Sequence[Sequence[int]], judged: int
) -> Iterator[str]:
    if log.has_left_processes_out:
        yield f"Only the first {MOST_PROCESSES:,} processes are described."
    kept, rows = sum(map(len, listed)), sum(len(forest.numbers) for forest in log.processes)
    if kept < rows:
        yield (
            f"A report lists at most {MOST_IMPORTS:,} imports, so these are the slowest {kept:,} "
            f"of {rows:,}. Each self time includes the children that are left out."
        )
    if judged < len(log.processes):
        yield f"To save memory, findings are left out from process {judged + 1:,} on."


def _notes(log: ImporttimeLog, missing_us: int) -> Iterator[str]:
    forests = log.processes
    if (count := max(len(forests), log.headers)) > 1:
        is_mixed = count > len(forests) and not log.has_left_processes_out
        mixed = " Some wrote at once, and could not be told apart." * is_mixed
        yield f"The log holds {count} processes. The first is taken as the main one.{mixed}"
    for forest in forests:
        if forest.is_reordered and forest is forests[0]:
            yield (
                "The rows are sorted, filtered, interleaved or have lost their indentation, so "
                "there is no tree: each import stands alone, with its own times."
            )
        elif forest.failed:
            yield (
                "In places the times do not add up: rows are missing, or threads or processes "
                "wrote at once. Imports there have no parent."
            )
        if forest.lacks_start:
            yield "The start of the log is missing, so the first imports lack some children."
        if forest is forests[0] and missing_us > 0:
            yield f"No row accounts for {duration(missing_us / 1000)} of the imports."
        if forest.is_unfinished:
            last = forest.rows.name(forest.numbers[-1])
            yield (
                f"The log is cut off inside an import, after {last}. The "
                "imports still running have no row, so their names and own times are missing."
            )
        if forest.was_interrupted:
            yield "Nothing marks where a child's rows end, so its last may be its parent's."
    if log.ends_inside_a_row:
        yield "The log is cut off in the middle of a row."
    if unreadable := log.unreadable_rows - log.ends_inside_a_row:
        yield f"{counted(unreadable, 'row')} could not be read."
    if log.cached_rows:
        yield f"Left out {counted(log.cached_rows, 'cached row')}, which took no time."
