"""Pauses the garbage collector during the imports, and freezes what they made."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from importdiag.analysis.module_names import standard_module
from importdiag.capture.source.parsing import parse
from importdiag.fixes.change import Change, Edit
from importdiag.fixes.source import Source, Sources, first_line, last_line
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import absolute_path, is_console_script
from importdiag.model.report import Report

TITLE = "pause garbage collection, then freeze"
BEFORE, AFTER = ("import gc", "gc.disable()"), ("gc.freeze()", "gc.enable()")
WARNING = (
    "Cycles among the objects made so far are never freed, and their __del__ methods do not run at "
    "exit. This suits a program's entry point, not a library."
)
REGENERATED = (
    "If an installer wrote this script, it will write it again. To keep the saving, point the "
    "entry point at a small module that does the same."
)


def collector_ms(report: Report) -> float:
    """Freezing also spares the collections at exit. Zero if that is too little to try for."""
    ms = sum(row.ms for row in report.ledger if row.cause in ("gc", "shutdown"))
    return ms if is_worth_showing(ms, report.wall_ms) else 0


def pause_collector(report: Report, sources: Sources) -> Iterator[Change]:
    if not (ms := collector_ms(report)):
        return
    if report.target and report.target.statement is not None:
        if statement := _around_statement(report.target.statement):
            yield Change(TITLE, ms, [WARNING], statement=statement)
    elif edits := _around_slowest_import(report, sources):
        warnings = [WARNING, REGENERATED] if is_console_script(edits[0].file) else [WARNING]
        yield Change(TITLE, ms, warnings, edits=edits)


def _is_import(node: ast.stmt) -> bool:
    if isinstance(node, ast.Try):
        return all(map(_is_import, node.body))
    return isinstance(node, ast.Import) or (
        isinstance(node, ast.ImportFrom) and node.module != "__future__"
    )


def _around_statement(statement: str) -> str | None:
    tree = parse(statement)
    positions = [at for at, node in enumerate(tree.body if tree else ()) if _is_import(node)]
    if not (tree and positions) or "lazy " in statement:
        return None
    texts = [ast.get_source_segment(statement, node) or "" for node in tree.body]
    for at, node in enumerate(tree.body):
        if first_line(node) < node.lineno:  # A segment leaves decorators out.
            texts[at] = ast.unparse(node)
    first, end = positions[0], positions[-1] + 1
    return "\n".join([*texts[:first], *BEFORE, *texts[first:end], *AFTER, *texts[end:]])


def _around_slowest_import(report: Report, sources: Sources) -> list[Edit]:
    """In the outermost file that is the program's own."""
    imports = report.main.imports
    parent: int | None = None
    while rows := [
        index
        for index, row in enumerate(imports)
        if row.parent_index == parent and not row.at_start_up
    ]:
        parent = max(rows, key=lambda index: imports[index].total_ms)
        row = imports[parent]
        file = absolute_path(row.file or "", report.main.folder)
        source = None if standard_module(row.file or "") == "runpy" else sources.get(file)
        if source and (edits := _around_line(source, source.tree.body, row.line or 0)):
            return edits
    return []


def _around_line(source: Source, body: Sequence[ast.stmt], line: int) -> list[Edit]:
    for at, node in enumerate(body):
        if not node.lineno <= line <= last_line(node):
            continue
        if not _is_import(node):
            inner = [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
            block = getattr(node, "body", [])
            is_in_block = block and line <= last_line(block[-1])
            return _around_line(source, block if is_in_block else inner[len(block) :], line)
        first = next(each for each in body if _is_import(each))
        while body[at + 1 :] and _is_import(body[at + 1]):
            at += 1
        if not (source.has_own_lines(first) and source.has_own_lines(body[at])):
            return []
        indent = source.indent_of(first)
        return [
            Edit(source.file, first.lineno, 0, tuple(indent + text for text in BEFORE)),
            Edit(source.file, last_line(body[at]) + 1, 0, tuple(indent + text for text in AFTER)),
        ]
    return []
