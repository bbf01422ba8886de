"""The comments that belong to an import statement, and so move with it."""

from __future__ import annotations

import ast
from collections.abc import Collection

from importdiag.capture.source.calls import ImportStatement
from importdiag.fixes.source import Source, last_line, lines_of


def lines_above(source: Source, node: ast.stmt) -> range:
    """Comments that head the file, or a group of imports, are about more than this statement."""
    first = source.first_comment_above(node.lineno)
    following = "".join(source.lines[last_line(node) : last_line(node) + 1]).lstrip()
    is_heading = node is source.tree.body[0] or following.startswith(("import ", "from "))
    return range(node.lineno if is_heading else first, node.lineno)


def comments_of(
    source: Source, node: ImportStatement, aliases: Collection[ast.alias], goes_whole: bool
) -> tuple[list[str], str]:
    """The rows to put above those names of the statement, and the text to put after them."""
    lines = {node.lineno, *(alias.lineno for alias in aliases)}
    if goes_whole:
        of_others = {alias.lineno for alias in node.names}
        inside = set(lines_of(node)) - of_others
        lines.update(lines_above(source, node), inside)
    above, after = list[str](), list[str]()
    for line in sorted(lines):
        # An import statement has no string that could hold a `#`.
        code, mark, comment = source.lines[line - 1].partition("#")
        if mark:
            (after if code.strip() else above).append(mark + comment.rstrip())
    return above, "".join(f"  {each}" for each in dict.fromkeys(after))
