"""A comparison on the terminal."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from importdiag.diff.comparison import Comparison
from importdiag.diff.sections import Section, headline, notes, sections
from importdiag.output.terminal.screen import line, wrapped

STYLES = {"slower": "bold red", "faster": "bold green", "noise": "bold"}


def comparison_lines(comparison: Comparison, width: int, shows_all: bool) -> Iterator[Text]:
    yield line((headline(comparison), STYLES[comparison.verdict]))
    for section in sections(comparison, shows_all):
        yield line()
        yield from _table(section, width)
    yield line()
    for note in notes(comparison):
        yield from wrapped(note, width, style="dim")


def _table(section: Section, width: int) -> Iterator[Text]:
    """A long cell pushes its own row out, and is never cut: it may be a path."""
    rows = [section.headings, *([f"  {first}", *rest] for first, *rest in section.rows)]
    widths = [min(width // 2, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for column, cell in enumerate(row):
            padding = " " * (widths[column] - cell_len(cell))
            is_figure = section.figures_from is not None and column >= section.figures_from
            cells.append(padding + cell if is_figure else cell + padding)
        yield line(("  ".join(cells), "bold" if row is section.headings else ""))
    if section.footer:
        yield line("  ", (section.footer, "dim"))
