"""The imports of own code that the run never used."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from importdiag.model.report import Report
from importdiag.model.units import counted, duration, share
from importdiag.output.terminal.screen import cut_from_left, fitted, line, wrapped
from importdiag.output.text import EVERY_IMPORT_USED, place, unused_subject

MOST_ROWS, MOST_OF_ALL, SHOWN_FROM_MS = 10, 1000, 0.5
FIGURE_WIDTH = 11


def unused_lines(report: Report, width: int, everything: bool) -> Iterator[Text]:
    if (rows := report.unused) is None:
        return
    if not rows:
        yield from (line((EVERY_IMPORT_USED, "bold")), line())
        return
    total = sum(row.ms for row in rows)
    heading = (
        f"This run never used {counted(len(rows), 'import')} of your code. Deferring "
        f"{'them' if rows[1:] else 'it'} would save about {duration(total)} "
        f"({share(total, report.focused.wall_ms)})."
    )
    yield from wrapped(heading, width, style="bold")
    shown = rows[:MOST_OF_ALL]
    if not everything and rows[MOST_ROWS:]:
        shown = [row for row in rows[:MOST_ROWS] if row.ms >= SHOWN_FROM_MS]
    places = [cut_from_left(place(row.file, row.line), width // 2) for row in shown]
    place_width = max(map(len, places), default=0)
    for row, its_place in zip(shown, places, strict=True):
        padded = f"{its_place:<{place_width}}  "
        mark = "  side effect" if row.side_effect else ""
        lead = line((f"{duration(row.ms):>9}  ", "bold"), (padded, "cyan"), unused_subject(row))
        yield line(
            fitted(lead, width - len(mark)) if len(lead) + len(mark) > width else lead,
            (mark, "yellow"),
        )
        if row.side_effect and everything:
            yield from wrapped(f"{row.side_effect}.", width, " " * FIGURE_WIDTH, "dim")
    if rest := rows[len(shown) :]:
        ms = duration(sum(row.ms for row in rest))
        yield line((f"{ms:>9}  {counted(len(rest), 'other')}; --all lists them", "dim"))
    yield line()
