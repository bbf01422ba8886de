"""Pauses the garbage collector during the imports, and freezes what they made."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress

from importdiag.analysis.module_names import standard_module
from importdiag.capture.source.name_uses import Function
from importdiag.capture.source.parsing import parse
from importdiag.fixes.candidates import collector_ms
from importdiag.fixes.change import Change, Edit, Obstacle
from importdiag.fixes.deferring.importing_file import ImportingFile, blocks_of
from importdiag.fixes.deferring.placement import Placer, top_of
from importdiag.fixes.deferring.planning import INSTALLED, Planner
from importdiag.fixes.source import Source, Sources, first_line, last_line
from importdiag.fixes.survey import Place
from importdiag.model.paths import absolute_path, is_console_script, is_installed
from importdiag.model.report import Report

TITLE = "pause garbage collection, then freeze"
BEFORE, AFTER = ("import gc", "gc.disable()"), ("gc.freeze()", "gc.enable()")
WARNING = (
    "Cycles among the objects made so far are never freed, and their __del__ methods do not run at "
    "exit. This suits a program's entry point, not a library."
)
FREEZE_TITLE, FREEZE = "freeze what the imports made, in {}()", ("import gc", "", "gc.freeze()")
# How many times an entry function may be handed on from one module to the next.
MOST_HOPS = 5


def pause_collector(report: Report, planner: Planner) -> Iterator[Change]:
    if not (ms := collector_ms(report)):
        return
    script = absolute_path(report.main.script or "", report.main.folder)
    if report.target and report.target.statement is not None:
        if statement := _around_statement(report.target.statement):
            yield Change(TITLE, ms, [WARNING], statement=statement)
    elif is_console_script(script) and script not in planner.project.files:
        # The installer writes that script anew, so no change to it could be kept.
        with suppress(Obstacle):
            yield from _in_entry_function(report, planner, script)
    elif edits := _around_slowest_import(report, planner.sources):
        yield Change(TITLE, ms, _warnings(edits[0].file, planner), edits=edits)


def _warnings(file: str, planner: Planner) -> list[str]:
    return [WARNING, *[INSTALLED] * is_installed(planner.project.source_of(file))]


def _in_entry_function(report: Report, planner: Planner, script: str) -> Iterator[Change]:
    file, function = _entry_function(planner, script)
    source, warnings = file.source, _warnings(file.source.file, planner)
    calls = planner.graph.survey.calls
    if (
        source.file in planner.project.files
        and Place(source.file, first_line(function)) not in calls
    ):
        return  # An option such as --version can end a click command before its function.
    inside = [
        row
        for row in report.main.imports
        if absolute_path(row.file or "", report.main.folder) == source.file
        and function.lineno <= (row.line or 0) <= last_line(function)
    ]
    slowest = max(inside, key=lambda row: row.total_ms, default=None)
    if slowest and (edits := _around_line(source, function.body, slowest.line or 0)):
        yield Change(TITLE, collector_ms(report), warnings, edits=edits)
    elif ms := collector_ms(report, ("shutdown",)):
        # The imports are over by then, but the collections at exit can still be spared.
        edit = Placer(file, calls).insertion(top_of(function), FREEZE)
        yield Change(FREEZE_TITLE.format(function.name), ms, warnings, edits=[edit])


def _entry_function(planner: Planner, script: str) -> tuple[ImportingFile, Function]:
    in_file = planner.graph.in_file
    bindings = [binding for binding in in_file.get(script, ()) if binding.attribute]
    for _ in range(MOST_HOPS):
        if not bindings:
            break
        module, name = bindings[-1].module, bindings[-1].attribute
        file = planner.file_of(planner.hazards.file_of(module), module)
        for node in reversed(file.source.tree.body):
            if isinstance(node, Function) and node.name == name:
                return file, node
        bindings = [it for it in in_file[file.source.file] if file.site_of(it).name == name]
    raise Obstacle("the command's entry point is not a plain function")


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
            blocks = (block for block in blocks_of(node) if line <= last_line(block[-1]))
            return _around_line(source, next(blocks, []), line)
        first = next(each for each in body if _is_import(each))
        while body[at + 1 :] and _is_import(body[at + 1]):
            at += 1
        if not (source.has_own_lines(first) and source.has_own_lines(body[at])):
            return []
        indent = source.indent_of(first)
        return [
            source.lines_before(first.lineno, BEFORE, indent),
            source.lines_before(last_line(body[at]) + 1, AFTER, indent),
        ]
    return []
