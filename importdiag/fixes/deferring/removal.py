"""Takes imports out of a module's body, and leaves the rest of their lines as they are."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Collection, Iterator, Sequence

from importdiag.capture.source.calls import ImportStatement
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.comments import lines_above
from importdiag.fixes.deferring.importing_file import ImportingFile, Site
from importdiag.fixes.source import Source, last_line, lines_of


def removal_edits(
    file: ImportingFile,
    sites: Sequence[Site],
    blocks: Collection[ast.stmt] = (),
    is_replaced: bool = True,
) -> list[Edit]:
    """`blocks` are whole statements at the top level. Something takes their place at the top of
    the file if `is_replaced`."""
    source, aliases = file.source, {site.alias for site in sites}
    statements = {site.node: site.block for site in sites}
    whole = {*blocks, *(node for node in statements if aliases.issuperset(node.names))}
    edits, lines = list[Edit](), set[int]()
    for node in [*statements, *blocks]:
        block = statements.get(node, ())  # type: ignore[call-overload]
        if node not in whole and isinstance(node, ImportStatement):
            edits += _without_aliases(file, node, aliases)
        elif not source.has_own_lines(node):
            raise file.obstacle(node.lineno, "imports it on a line that has other statements")
        elif node.col_offset and node is block[0] and whole.issuperset(block):
            edits.append(source.replacing_lines(node, ["pass"]))
        else:
            lines.update(lines_above(source, node), lines_of(node))
    for line in _with_spare_blanks(source, lines, is_replaced):
        edits.append(Edit(source.file, source.line_start(line), source.line_start(line + 1), ""))
    return edits


def _with_spare_blanks(source: Source, lines: set[int], is_replaced: bool) -> set[int]:
    """A group of imports that goes whole takes the blank line above it along."""

    def is_blank(line: int) -> bool:
        return 1 <= line <= len(source.lines) and not source.lines[line - 1].strip()

    spare = set()
    for first in (line for line in lines if line - 1 not in lines):
        after = next(line for line in range(first, len(source.lines) + 2) if line not in lines)
        if is_blank(first - 1) and is_blank(after):
            spare.add(first - 1)
    if 1 in lines and not is_replaced:
        numbers = range(1, len(source.lines) + 1)
        spare.update(itertools.takewhile(lambda line: line in lines or is_blank(line), numbers))
    return lines | spare


def _without_aliases(
    file: ImportingFile, node: ImportStatement, aliases: Collection[ast.alias]
) -> Iterator[Edit]:
    source, names = file.source, node.names
    starts = [node.lineno, *(alias.lineno for alias in names)]
    if len(set(starts)) == len(starts) and last_line(node) > starts[-1]:
        yield from (source.replacing_lines(alias) for alias in names if alias in aliases)
        return
    if "#" in source.text_of(node):
        raise file.obstacle(node.lineno, "has comments among names that share a line")
    last_kept = max(at for at, alias in enumerate(names) if alias not in aliases)
    for at, alias in enumerate(names[:last_kept]):
        if alias in aliases:
            yield Edit(source.file, source.start_of(alias), source.start_of(names[at + 1]), "")
    if names[last_kept + 1 :]:
        yield Edit(source.file, source.end_of(names[last_kept]), source.end_of(names[-1]), "")
