"""Pauses the garbage collector during the imports, and freezes what they made.

Either can change what a program does, so each change has a condition.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, cast

from importdiag.capture.source.calls import nodes_at
from importdiag.capture.source.name_uses import Function
from importdiag.capture.source.parsing import parse
from importdiag.fixes.candidates import collector_ms
from importdiag.fixes.change import Change, Edit, Obstacle
from importdiag.fixes.deferring.importing_file import ImportingFile, blocks_of
from importdiag.fixes.deferring.placement import Placer, top_of
from importdiag.fixes.deferring.planning import INSTALLED, Planner
from importdiag.fixes.naming import unused_name
from importdiag.fixes.source import Source, first_line, indented, last_line, lines_of
from importdiag.fixes.survey import Place
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import absolute_path, is_console_script, is_installed
from importdiag.model.report import Report

PAUSE, PAUSE_AND_FREEZE = "pause garbage collection", "pause garbage collection, then freeze"
FREEZE = "freeze what the imports made, in {}()"
IF_PAUSED = "These imports must not turn the collector off, and their garbage must fit in memory."
IF_FROZEN = (
    "The program must close its files itself, and not be imported as a library: frozen cycles are "
    "never finalized, so an open file loses its buffer at exit, and __del__ methods do not run."
)
# How many times an entry function may be handed on from one module to the next.
MOST_HOPS = 5
# An import beside the slowest one is paused for too, if it takes this share of that one's time.
LEAST_SHARE = 0.05
# Lazy imports are not allowed in a `try`, and those in `__lazy_modules__` turn eager there.
LAZY_IMPORT = re.compile(r"\blazy (import|from) |__lazy_modules__")
READS_LOCALS = re.compile(r"\b(?:locals|vars)\(\)")


class Pause(NamedTuple):
    """The lines around some imports, which are indented by one step between them."""

    before: list[str]
    after: list[str]


def pause_collector(report: Report, planner: Planner) -> Iterator[Change]:
    if not collector_ms(report):
        return
    script = absolute_path(report.main.script or "", report.main.folder)
    if report.target and (statement := report.target.statement) is not None:
        for change, freezes in _worth_trying(report):
            if paused := _around_statement(statement, freezes):
                yield replace(change, statement=paused)
    elif is_console_script(script) and script not in planner.project.files:
        # The installer writes that script anew, so no change to it could be kept.
        with suppress(Obstacle):
            yield from _in_entry_function(report, planner, script)
    else:
        yield from _around_slowest_import(report, planner)


def _worth_trying(report: Report) -> Iterator[tuple[Change, bool]]:
    """Each change without its edits, and whether it freezes. Pausing spares the collections of the
    start, and freezing adds those at exit, so each is tried only if its part is large enough."""
    start_ms = collector_ms(report, ("gc",))
    if start_ms:
        yield Change(PAUSE, start_ms, condition=IF_PAUSED), False
    if not start_ms or collector_ms(report, ("shutdown",)):
        both = f"{IF_FROZEN} {IF_PAUSED}"
        yield Change(PAUSE_AND_FREEZE, collector_ms(report), condition=both), True


def _names(text: str, is_local: bool) -> tuple[str, str]:
    """For the module and for its state. A module's are private, or a star import in a cycle could
    copy them before they go."""
    lead = "" if is_local and unused_name("gc", text) == "gc" else "_"
    return unused_name(f"{lead}gc", text), unused_name(f"{lead}gc_was_on", text)


def _importing(gc: str) -> str:
    return "import gc" if gc == "gc" else f"import gc as {gc}"


def _is_local(source: Source, line: int) -> bool:
    """Whether a name that is bound on that line is seen by nothing else."""
    nodes = (node for node, _ in nodes_at(source.tree, line))
    scopes = [node for node in nodes if isinstance(node, Function | ast.ClassDef)]
    is_in_function = bool(scopes) and isinstance(scopes[-1], Function)
    return is_in_function and not READS_LOCALS.search(source.text_of(scopes[-1]))


def _pause(text: str, step: str, freezes: bool, is_local: bool = False) -> Pause:
    gc, was_on = _names(text, is_local)
    return Pause(
        [_importing(gc), "", f"{was_on} = {gc}.isenabled()", f"{gc}.disable()", "try:"],
        [
            *[f"{step}{gc}.freeze()"] * freezes,
            "finally:",
            f"{step}if {was_on}:",
            f"{step}{step}{gc}.enable()",
            *[f"{step}del {gc}, {was_on}"] * (not is_local),
        ],
    )


def _warnings(file: str, planner: Planner) -> list[str]:
    return [INSTALLED] * is_installed(planner.project.source_of(file))


def _in_entry_function(report: Report, planner: Planner, script: str) -> Iterator[Change]:
    file, function = _entry_function(planner, script)
    source, calls = file.source, planner.graph.survey.calls
    # An option such as --version can end a click command before its function.
    is_called = Place(source.file, first_line(function)) in calls
    if not (planner.project.owns(source.file) and is_called):
        return
    times = _import_times(report, source.file)
    inside = [line for line in times if line in lines_of(function)]
    slowest = max(inside, key=times.__getitem__, default=0)
    is_slow = is_worth_showing(sum(times[line] for line in inside), report.wall_ms)
    if is_slow and (changes := _around_line(report, planner, source, slowest)):
        yield from changes
    elif ms := collector_ms(report, ("shutdown",)):
        # The imports are over by then, but the collections at exit can still be spared.
        is_local = _is_local(source, function.lineno)
        gc, _ = _names(source.text, is_local)
        rows = [_importing(gc), "", f"{gc}.freeze()", *[f"del {gc}"] * (not is_local)]
        edit = Placer(file, calls).insertion(top_of(function), rows)
        title, warnings = FREEZE.format(function.name), _warnings(source.file, planner)
        yield Change(title, ms, warnings, condition=IF_FROZEN, edits=[edit])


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


def _around_statement(statement: str, freezes: bool) -> str | None:
    tree = parse(statement)
    positions = [at for at, node in enumerate(tree.body if tree else ()) if _is_import(node)]
    if not (tree and positions) or LAZY_IMPORT.search(statement):
        return None
    # It is joined as a tree, since indenting the text would alter strings of several lines.
    before, after = _pause(statement, " ", freezes)
    pause = ast.parse("\n".join([*before, " pass", *after])).body
    imports = slice(positions[0], positions[-1] + 1)
    cast(ast.Try, pause[-1]).body[:1] = tree.body[imports]
    tree.body[imports] = pause
    return ast.unparse(tree)


def _around_slowest_import(report: Report, planner: Planner) -> list[Change]:
    """In the outermost file that is the project's own."""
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
        source = planner.sources.get(file) if planner.project.owns(file) else None
        if source and (changes := _around_line(report, planner, source, row.line or 0)):
            return changes
    return []


def _import_times(report: Report, file: str) -> dict[int, float]:
    """By the file's lines."""
    times: dict[int, float] = defaultdict(float)
    for row in report.main.imports:
        if row.line and absolute_path(row.file or "", report.main.folder) == file:
            times[row.line] += row.total_ms
    return times


def _around_line(report: Report, planner: Planner, source: Source, line: int) -> list[Change]:
    times = _import_times(report, source.file)
    slow_lines = {each for each, ms in times.items() if ms >= LEAST_SHARE * times.get(line, 0)}
    block = _imports_at(source.tree.body, line)
    slow = [node for node in block if slow_lines.intersection(lines_of(node))]
    if not slow or not all(map(source.has_own_lines, slow)) or LAZY_IMPORT.search(source.text):
        return []
    return [
        replace(
            change,
            warnings=_warnings(source.file, planner),
            edits=[_paused(source, slow[0], slow[-1], freezes)],
        )
        for change, freezes in _worth_trying(report)
    ]


def _imports_at(body: Sequence[ast.stmt], line: int) -> list[ast.stmt]:
    """The unbroken row of import statements that the line is in."""
    for are_imports, group in groupby(body, _is_import):
        nodes = list(group)
        for node in (each for each in nodes if line in lines_of(each)):
            blocks = (block for block in blocks_of(node) if line <= last_line(block[-1]))
            return nodes if are_imports else _imports_at(next(blocks, []), line)
    return []


def _paused(source: Source, first: ast.stmt, last: ast.stmt, freezes: bool) -> Edit:
    """One edit for all the lines, so that another edit to one of them is seen to conflict."""
    indent, step = source.indent_of(first), source.indent_step
    before, after = _pause(source.text, step, freezes, _is_local(source, first.lineno))
    rows = []
    for number in range(first.lineno, last_line(last) + 1):
        row = source.lines[number - 1].rstrip("\r\n")
        moves = row.strip() and row.startswith(indent) and number not in source.inside_strings
        rows.append(f"{indent}{step}{row.removeprefix(indent)}" if moves else row)
    text = indented(before, indent) + indented(rows, "") + indented(after, indent)
    start, end = source.line_start(first.lineno), source.line_start(last_line(last) + 1)
    return Edit(source.file, start, end, text)
