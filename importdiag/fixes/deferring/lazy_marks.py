"""Makes imports lazy where they stand, as Python 3.15 can (PEP 810)."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.importing_file import ImportingFile, Site
from importdiag.fixes.source import Source, first_line, last_line

LIST_NAME = "__lazy_modules__"


def keyword_edits(source: Source, sites: Sequence[Site]) -> Iterator[Edit]:
    for start in {source.start_of(site.node) for site in sites}:
        yield Edit(source.file, start, start, "lazy ")


def list_edits(file: ImportingFile, modules: Collection[str], first: int) -> Iterator[Edit]:
    """The list is plain syntax to older Pythons. `first` is the first line that it is for."""
    source = file.source
    names = list(map(source.quoted, sorted(modules)))
    if line := file.uses.rebound.get(LIST_NAME):
        yield _added_to_list(file, line, names, first)
        return
    rows = source.listing(f"{LIST_NAME} = [", names, "]")
    body = source.tree.body
    opening = [
        node
        for at, node in enumerate(body)
        if getattr(node, "module", None) == "__future__"
        or (not at and ast.get_docstring(source.tree) is not None)
    ]
    if not opening:
        yield source.lines_before(first_line(body[0]), [*rows, ""])
        return
    line = last_line(opening[-1]) + 1
    if line > first:
        raise file.obstacle(first, "imports it on the line of the file's opening statement")
    is_blank_after = not source.lines[line - 1].strip()
    yield source.lines_before(line, ["", *rows, *[""] * (not is_blank_after)])


def _added_to_list(file: ImportingFile, line: int, names: Sequence[str], first: int) -> Edit:
    source = file.source
    statement = next((node for node in source.tree.body if node.lineno == line), None)
    value = getattr(statement, "value", None)
    if line > first or not isinstance(value, ast.List | ast.Set | ast.Tuple):
        raise file.obstacle(line, f"sets {LIST_NAME} in a way that cannot be added to")
    if not value.elts:
        return source.replacing(value, f"[{', '.join(names)}]")
    at = source.start_of(value.elts[0])
    before = source.text[source.line_start(value.elts[0].lineno) : at]
    gap = " " if before.strip() else f"\n{before}"
    return Edit(source.file, at, at, "".join(f"{name},{gap}" for name in names))


def unlisting_edits(file: ImportingFile, moved: Collection[ast.alias]) -> Iterator[Edit]:
    """A project's own list should not name a module whose last import has moved away."""
    source, line = file.source, file.uses.rebound.get(LIST_NAME)
    statement = next((node for node in source.tree.body if node.lineno == line), None)
    items = getattr(getattr(statement, "value", None), "elts", [])
    modules = {site: getattr(site.node, "module", None) or site.alias.name for site in file.sites}
    gone = {name for site, name in modules.items() if site.alias in moved}
    gone -= {name for site, name in modules.items() if site.alias not in moved}
    kept = [it for it in items if getattr(it, "value", None) not in gone]
    if statement and items and not kept:
        yield source.replacing_lines(statement)
    for item, following in pairwise(items if kept else ()):
        if item is kept[-1]:
            yield Edit(source.file, source.end_of(item), source.end_of(items[-1]), "")
            break
        if item not in kept:
            yield Edit(source.file, source.start_of(item), source.start_of(following), "")
