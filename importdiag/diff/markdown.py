"""A comparison as a comment on a pull request."""

from __future__ import annotations

from importdiag.check.formats.markdown import escaped, table_row
from importdiag.diff.comparison import Comparison
from importdiag.diff.sections import headline, notes, sections


def render(comparison: Comparison, shows_all: bool) -> str:
    lines = [f"### {headline(comparison)}"]
    for section in sections(comparison, shows_all):
        first_figure = section.figures_from or len(section.headings)
        rules = ("---:" if at >= first_figure else "---" for at in range(len(section.headings)))
        lines += ["", table_row(*section.headings), table_row(*rules)]
        lines += [table_row(*map(escaped, row)) for row in section.rows]
        lines += ["", f"<sub>{section.footer}</sub>"] if section.footer else []
    for note in notes(comparison):
        lines += ["", escaped(note)]
    return "\n".join(lines) + "\n"
