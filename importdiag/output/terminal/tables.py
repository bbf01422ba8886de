"""Other views of the same time, for `--all`: by cause, by package and by library."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, zip_longest

from rich.text import Text

from importdiag.model.imports import self_ms_by_package
from importdiag.model.paths import basename
from importdiag.model.report import Process, Report
from importdiag.model.units import duration, share
from importdiag.output.sections import tells_causes
from importdiag.output.terminal.screen import SIDE_BLOCKS, SIDE_STYLES, fitted, line
from importdiag.output.text import ms_by_cause

MOST_ROWS = 10


def table_lines(report: Report, width: int) -> list[Text]:
    left_width = width // 2 + 2
    if not tells_causes(report):
        slowest = list(_slowest(report.main, left_width))
        return [*slowest, Text()] if slowest else []
    left, right = _cause_bars(report, left_width), _slowest(report.main, width - left_width - 3)
    pairs = zip_longest(left, right, fillvalue=Text())
    return [*(line(fitted(first, left_width), "   ", second) for first, second in pairs), Text()]


def _cause_bars(report: Report, width: int) -> Iterator[Text]:
    legend = [
        (f" {SIDE_BLOCKS[side]} {name}", SIDE_STYLES[side])
        for side, name in (("python", "Python"), ("native", "native"))
    ]
    yield line(("Where the time went", "bold"), *legend)
    causes = ms_by_cause(report.ledger)
    longest = max((sum(sides.values()) for sides in causes.values()), default=0) or 1
    for cause, sides in causes.items():
        total, room = sum(sides.values()), width - 26
        bars = [
            (SIDE_BLOCKS[side] * round(room * max(0, ms) / longest), SIDE_STYLES[side])
            for side, ms in sides.items()
        ]
        figures = f"{cause[:12]:<12}{duration(total):>8} {share(total, report.wall_ms):>4} "
        yield line(figures, *bars)


def _slowest(process: Process, width: int) -> Iterator[Text]:
    packages = self_ms_by_package(process.imports).items()
    loaded = (library for library in process.libraries if library.module)
    libraries = ((basename(it.path), it.link_ms + it.constructor_ms) for it in loaded)
    for heading, entries in (("Slowest packages", packages), ("Slowest libraries", libraries)):
        if shown := list(islice(entries, MOST_ROWS)):
            yield line((heading, "bold"))
        for name, ms in shown:
            yield line(fitted(line(name), width - 8), f"{duration(ms):>8}")
