"""Reads the rows of `-X importtime`, and merges them with what the probe saw."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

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
    timed = list(zip(process.importtime, row_times, strict=True))
    seen_from = probe_start if probe_times_imports else process.end
    unseen = [(row, end) for row, end in timed if end - 1000 * row.cumulative_us < seen_from]
    _pair_by_time(process, [(row, end) for row, end in timed if end >= seen_from])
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
