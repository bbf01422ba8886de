"""The list of rows that add up to the start."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from importdiag.model.kinds import SHOWN_FROM_MS
from importdiag.model.report import WAITING_FOR_A_CPU, Finding, Process, Row
from importdiag.model.units import duration, duration_within
from importdiag.output.breakdown import (
    aside_rows,
    childrens_rows,
    contents_of,
    finding_of,
    listed_rows,
    opened_row,
    place_of,
    share_of_start,
    start_ms,
)
from importdiag.output.terminal.findings import evidence_lines, title_lines, way_lines
from importdiag.output.terminal.screen import (
    SIDE_BLOCKS,
    SIDE_STYLES,
    arrow_lines,
    cut_from_left,
    fitted,
    line,
    wrapped,
)
from importdiag.output.text import ms_by_side, place, steps_of
from importdiag.output.verdict import is_faint

BAR_WIDTH, MOST_OF_CHILDREN = 6, 3
# With details for no more rows than this, only the first cause has two lines for its way.
TIGHT = 3
NEARLY_ALL = 0.9
# A smaller share of the start gets no second line.
DETAILED_FROM = 0.08
FIGURES_WIDTH = 14
INDENT = " " * (FIGURES_WIDTH + BAR_WIDTH + 1)
# What is set aside is named from this share of the run, and a busy machine from that of the start.
ASIDE_FROM, BUSY_FROM = 0.005, 0.1


def breakdown_lines(process: Process, width: int, detailed: int | None) -> list[Text]:
    """`detailed` is how many of the rows get more than their own line. None is for everything."""
    rows, lines = listed_rows(process), list(_opened(process, width))
    longest = max((row.ms for row in rows), default=0)
    least_ms = DETAILED_FROM * start_ms(process)
    found = [it for it in rows if (its := finding_of(it, process)) and not is_faint(its, process)]
    telling = [it for it in rows if not (it.is_cause or it.aside)]
    telling = [row for row in telling if (row.ms >= least_ms and not row.is_rest) or row in found]
    telling = sorted(telling, key=lambda row: row not in found)[:detailed]
    for row in rows:
        lead = line((f"{duration(row.ms):>7} {share_of_start(row, process):>5} ", "bold"))
        finding = finding_of(row, process)
        # One cause with nearly all the time is the headline, and needs no bar.
        if not (row.is_cause and row.ms >= NEARLY_ALL * start_ms(process)):
            lead = line(lead, _bar(row, longest), " ")
        if finding and (row.is_cause or row.aside):
            way = 2 if detailed is None or detailed > TIGHT or row is rows[0] else min(1, detailed)
            lines += _cause(lead, row, finding, width, way, detailed is None)
            continue
        lines.append(_named(lead, row, process, width))
        if detailed is None or row in telling:
            finding = None if finding and detailed and is_faint(finding, process) else finding
            lines += _details(row, finding, width, detailed is None)
    return [*lines, *_aside(process, width)]


def _opened(process: Process, width: int) -> Iterator[Text]:
    if opened := opened_row(process):
        lead = f"{share_of_start(opened, process)} is beneath "
        first, *rest = arrow_lines(steps_of(opened.way), width - len(lead), most=2)
        yield line(lead, (first, "cyan"))
        yield from (line(" " * len(lead), (text, "cyan")) for text in rest)


def _bar(row: Row, longest_ms: float) -> Text:
    bar, reached = line(), 0.0
    for side, ms in ms_by_side(row.ledger).items():
        reached += max(0, ms)
        length = min(BAR_WIDTH, round(BAR_WIDTH * reached / (longest_ms or 1))) - len(bar)
        bar.append(SIDE_BLOCKS[side] * length, SIDE_STYLES[side])
    return fitted(bar, BAR_WIDTH)


def _named(lead: Text, row: Row, process: Process, width: int) -> Text:
    """The name is never cut, unless it alone is too long."""
    room = width - len(lead)
    name = cut_from_left(row.name, room)
    where = contents_of(row) if row.is_rest else place_of(row, process)
    left = room - len(name) - 2
    where = cut_from_left(where, left) if left > 8 else ""
    return line(
        lead, fitted(line(name), room - len(where)), (where, "dim" if row.is_rest else "cyan")
    )


def _cause(
    lead: Text, row: Row, finding: Finding, width: int, way: int, everything: bool
) -> list[Text]:
    """`way` is how many lines the way to it may take."""
    indent, lines = " " * len(lead), title_lines(lead, finding, width)
    if not way:
        return lines
    lines += way_lines(finding, width, indent, way)
    if way > 1 and row.name not in " ".join(text.plain for text in lines):
        lines.append(fitted(line(indent, (row.name, "dim")), width))
    lines += evidence_lines(finding, width, indent, everything)
    for child in childrens_rows(row)[: None if everything else MOST_OF_CHILDREN * (way > 1)]:
        lines.append(fitted(line(indent, (child, "dim")), width))
    return lines


def _details(row: Row, finding: Finding | None, width: int, everything: bool) -> list[Text]:
    """One line of the most telling kind, or all that there are."""
    room = width - len(INDENT)
    kinds: list[list[Text]] = []
    if finding and (finding.fix_file, finding.fix_line) == (row.file, row.line):
        finding = None if finding.kind == "python-hotspot" else finding
    if finding:
        time = f"{duration(finding.ms)}: " if finding.ms < NEARLY_ALL * row.ms else ""
        where = place(finding.fix_file, finding.fix_line)
        is_a_line = finding.kind == "python-hotspot" and where
        what = f"busy at {where} {finding.call or ''}" if is_a_line else finding.title
        kinds.append(wrapped(time + what, width, INDENT, "dim"))
    contents = "" if row.is_rest else contents_of(row, room)
    kinds += [[fitted(line(INDENT, (contents, "dim")), width)]] * bool(contents)
    if steps := steps_of(row.way):
        texts = arrow_lines(steps, room - 2, 2 if everything else 1, kept=steps[-1:])
        way = [line(INDENT, (f"→ {text.removeprefix('→ ')}", "cyan")) for text in texts]
        # A way through modules says less than what they cost.
        kinds.insert(len(kinds) if row.way[-1].function == "<module>" else bool(finding), way)
    return [text for lines in kinds[: None if everything else 1] for text in lines]


def _aside(process: Process, width: int) -> Iterator[Text]:
    rows = [row for row in aside_rows(process) if row.ms >= ASIDE_FROM * process.wall_ms]
    least_busy_ms = max(SHOWN_FROM_MS, BUSY_FROM * start_ms(process))
    busy = [row for row in rows if row.name == WAITING_FOR_A_CPU and row.ms >= least_busy_ms]
    for lead, its in (
        ("Aside", [row for row in rows if row not in busy]),
        ("Included above", process.included),
    ):
        named = [f"{row.name} {duration_within(row.ms, process.wall_ms)}" for row in its]
        texts = (f"{lead}: {', '.join(named[:most])}" for most in range(len(named), 0, -1))
        yield from [line((text, "dim")) for text in texts if len(text) <= width][:1]
    for row in busy:
        text = f"The CPUs were busy: the rows leave out {duration(row.ms)} of waiting for one."
        yield from wrapped(text, width, style="yellow")
