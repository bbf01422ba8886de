"""A comparison as a comment on a pull request."""

from __future__ import annotations

from importdiag.diff.comparison import Comparison
from importdiag.diff.sections import headline, notes, sections
from importdiag.output.markdown_text import table_row, whole_prose


def render(comparison: Comparison, shows_all: bool) -> str:
    lines = [f"### {headline(comparison)}"]
    for section in sections(comparison, shows_all):
        first_figure = section.figures_from or len(section.headings)
        rules = ("---:" if at >= first_figure else "---" for at in range(len(section.headings)))
        lines += ["", table_row(*section.headings), table_row(*rules)]
        lines += [table_row(*map(whole_prose, row)) for row in section.rows]
        lines += ["", f"<sub>{section.footer}</sub>"] if section.footer else []
    for note in notes(comparison):
        lines += ["", whole_prose(note)]
    return "\n".join(lines) + "\n"
