"""Reads the rows of `-X importtime`, and merges them with what the probe saw."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, dropwhile

from importdiag.model.imports import ImporttimeRow
from importdiag.model.recording import ImportSpan, ProcessRecording, Span

# The second marks the first as ours, so that the probe hides both.
OWN_OPTIONS = ["-X", "importtime", "-X", "importdiag"]
ROW = re.compile(r"import time:\s*(-?\d+) \|\s*(\d+) \| ( *)(\S.*?)\s*$")


def parse_row(line: str) -> ImporttimeRow | None:
    match = ROW.match(line)
    if not match:
        return None
    own, cumulative, indent, name = match.groups()
    return ImporttimeRow(name, len(indent) // 2, int(own), int(cumulative))


def merge_rows(
    process: ProcessRecording, row_times: Sequence[int], probe_times_imports: bool
) -> None:
    """Adds the imports that the probe could not see, and notes the row for each that it did."""

    def is_probe(span: Span) -> bool:
        return (span.kind, span.name) == ("observer", "probe")

    probe_start = next((span.start for span in process.spans if is_probe(span)), None)
    if not process.importtime or probe_start is None:
        return
    if row_times:
        timed = list(zip(process.importtime, row_times, strict=True))
        seen_from = probe_start if probe_times_imports else process.end
        unseen = [(row, end) for row, end in timed if end - 1000 * row.cumulative_us < seen_from]
        _pair_by_time(process, [(row, end) for row, end in timed if end >= seen_from])
    elif process.has_hooks:
        unseen = []
        _pair_by_order(process, process.importtime)
    else:
        unseen, rest = _lay_out_start_up(process, probe_start)
        _pair_by_order(process, rest)
        if not probe_times_imports:
            after_site = list(dropwhile(lambda row: row[:2] != ("site", 0), rest))[1:]
            ends = accumulate(1000 * row.self_us for row in after_site)
            begun = process.main_start or probe_start
            unseen += [
                (row, min(process.end, begun + end))
                for row, end in zip(after_site, ends, strict=True)
            ]
    first_start_at_depth: dict[int, int] = {}
    for row, end in sorted(unseen, key=lambda pair: (pair[1], -pair[0].depth)):
        # Rows are rounded, so a parent's own figure may not quite reach back over its children.
        start = min(end - 1000 * row.cumulative_us, first_start_at_depth.pop(row.depth + 1, end))
        start = max(process.start, start)
        first_start_at_depth.setdefault(row.depth, start)
        span = ImportSpan("import", row.name, process.main_thread, start, max(start, end))
        span.importtime, span.seen_by_probe = 1000 * row.cumulative_us, False
        process.spans.append(span)


def _finished_imports(process: ProcessRecording) -> dict[str, list[ImportSpan]]:
    by_name = defaultdict(list)
    for span in process.spans:
        if isinstance(span, ImportSpan) and span.ended:
            by_name[span.name].append(span)
    return {name: sorted(spans, key=lambda span: span.end) for name, spans in by_name.items()}


def _pair_by_time(process: ProcessRecording, rows: list[tuple[ImporttimeRow, int]]) -> None:
    """A row's import is the last of that name to have ended before the row was printed."""
    spans = _finished_imports(process)
    for row, end in reversed(rows):
        candidates = spans.get(row.name, [])
        while candidates and candidates[-1].end > end:
            candidates.pop()
        if candidates and candidates[-1].end > end - 1000 * row.cumulative_us:
            candidates.pop().importtime = 1000 * row.cumulative_us


def _pair_by_order(process: ProcessRecording, rows: Sequence[ImporttimeRow]) -> None:
    """`importlib.import_module` prints no row, so a name is only paired when the counts agree."""
    rows_by_name = defaultdict(list)
    for row in rows:
        rows_by_name[row.name].append(row)
    for name, spans in _finished_imports(process).items():
        if len(spans) == len(rows_by_name[name]):
            for span, row in zip(spans, rows_by_name[name], strict=True):
                span.importtime = 1000 * row.cumulative_us


def _lay_out_start_up(
    process: ProcessRecording, probe_start: int
) -> tuple[list[tuple[ImporttimeRow, int]], Sequence[ImporttimeRow]]:
    """Rows that came through standard error have no times. The probe then arrived as the
    `sitecustomize` under `site`, so the rows before it are laid end to end up to its start."""
    rows = process.importtime
    site = next((at for at, row in enumerate(rows) if row[:2] == ("site", 0)), None)
    own = next((at for at, row in enumerate(rows) if row[:2] == ("sitecustomize", 1)), None)
    if site is None or own is None:
        return [], rows
    first_of_own = own
    while first_of_own and rows[first_of_own - 1].depth > 1:
        first_of_own -= 1

    placed = []
    end, in_site = probe_start, True
    site_start = probe_start
    for row in reversed(rows[:first_of_own]):
        if in_site and row.depth == 0:
            in_site = False
            site_start = end = end - 1000 * rows[site].self_us
        placed.append((row, end))
        end -= 1000 * row.self_us
    site_end = process.main_start or probe_start
    whole_site = rows[site]._replace(cumulative_us=(site_end - site_start) // 1000)
    return [*placed, (whole_site, site_end)], rows[first_of_own:]
