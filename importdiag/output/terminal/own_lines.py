"""The slowest lines of the user's own code."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from importdiag.model.report import Line, Process
from importdiag.model.units import counted, duration, share
from importdiag.output.terminal.screen import cut_from_left, fitted, line
from importdiag.output.text import place
from importdiag.output.verdict import (
    call_of,
    lines_heading,
    mostly_imports,
    notable_lines,
    what_it_does,
)

# A call gets this many columns however long the paths are, and at most that many.
FIGURES_WIDTH, CALL_SURE_OF, WIDEST_CALL = 16, 24, 36
# The lines that are left out are summed if they have this share of the run.
REST_NAMED_FROM = 0.2
MOST_LINES = 30


def own_line_rows(process: Process, width: int) -> Iterator[Text]:
    rows = notable_lines(process)[:MOST_LINES]
    if not rows:
        return
    yield line((lines_heading(process), "bold"))
    for_calls = min(CALL_SURE_OF, max(len(call_of(row)) for row in rows))
    for_places = width - FIGURES_WIDTH - for_calls - 2
    places = [cut_from_left(place(row.file, row.line), for_places) for row in rows]
    place_width = max(map(len, places))
    room = min(WIDEST_CALL, width - FIGURES_WIDTH - place_width - 2)
    calls = [_call(row, room) for row in rows]
    call_width = max(map(len, calls))
    for row, its_place, call in zip(rows, places, calls, strict=True):
        figures = f"  {duration(row.ms):>7} {share(row.ms, process.wall_ms):>4}  "
        lead = line(
            (figures, "bold"), (f"{its_place:<{place_width}}  ", "cyan"), f"{call:<{call_width}}  "
        )
        remark = what_it_does(row)
        if len(lead) + len(remark) <= width:
            yield line(lead, (remark, "dim"))
            continue
        yield lead[:width]
        # Only the packages that a call brings in are worth a second row.
        if len(row.imports) > 1 and not row.is_import and mostly_imports(row):
            remarks = (what_it_does(row, most) for most in (3, 2, 1))
            remark = next((it for it in remarks if FIGURES_WIDTH + len(it) <= width), remark)
            yield fitted(line(" " * FIGURES_WIDTH, (remark, "dim")), width)
    shown = set(map(id, rows))
    rest = [row for row in process.lines if id(row) not in shown]
    if (ms := sum(row.ms for row in rest)) >= REST_NAMED_FROM * process.wall_ms:
        figures = f"  {duration(ms):>7} {share(ms, process.wall_ms):>4}  "
        yield line((f"{figures}{counted(len(rest), 'other line')}", "dim"))
    yield Text()


def _call(row: Line, room: int) -> str:
    """Too long a name loses its middle parts first."""
    parts = call_of(row).split(".")
    names = (f"{parts[0]}…{'.'.join(parts[skipped:])}" for skipped in range(2, len(parts)))
    fitting = (name for name in (call_of(row), *names) if len(name) <= room)
    return next(fitting, cut_from_left(row.call or call_of(row), room))
