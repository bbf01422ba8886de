"""Keeps the names of moved imports as attributes of their module, by `__getattr__` (PEP 562)."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from importdiag.capture.source.name_uses import branch_at_run_time
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.importing_file import ImportingFile, running_statements
from importdiag.fixes.deferring.placement import Placer, top_of
from importdiag.fixes.source import Source, inside

NO_ATTRIBUTE = 'raise AttributeError(f"module {__name__!r} has no attribute {%s!r}")'


class Lookup(NamedTuple):
    names: list[str]
    # The statements that bind them.
    rows: list[str]
    may_leave_unbound: bool


def getter_edits(
    file: ImportingFile,
    lookups: Sequence[Lookup],
    submodules: Sequence[str],
    line: int,
    is_listed: bool,
) -> Iterator[Edit]:
    """Adds to the module's own `__getattr__`, or else puts one before that line."""
    source, step, added = file.source, file.source.indent_step, list[str]()
    if getter := _own_getter(source):
        parameter = [*getter.args.posonlyargs, *getter.args.args][0].arg
        rows = list(_branches(source, lookups, submodules, parameter))
        yield Placer(file, ()).insertion(top_of(getter), rows)
    elif rebound_at := file.uses.rebound.get("__getattr__"):
        raise file.obstacle(rebound_at, "sets its own __getattr__")
    else:
        parameter = "wanted_name" if any("name" in it.names for it in lookups) else "name"
        body = [*_branches(source, lookups, submodules, parameter), NO_ATTRIBUTE % parameter]
        added += ["", "", f"def __getattr__({parameter}):", *inside(body, step)]
    if (is_listed or file.is_package) and "__dir__" not in file.uses.rebound:
        names = sorted({*submodules, *(name for lookup in lookups for name in lookup.names)})
        items = ["*globals()", *map(source.quoted, names)]
        rows = source.listing("return [", items, "]", len(step))
        added += ["", "", "def __dir__():", *inside(rows, step)]
    if added:
        following = source.lines[line - 1 : line + 1]
        blanks = len(list(itertools.takewhile(str.isspace, following)))
        yield source.lines_before(line, added + [""] * (len(following) - blanks))


def _own_getter(source: Source) -> ast.FunctionDef | None:
    getters = [
        node
        for node, _, around in running_statements(source.tree.body)
        if isinstance(node, ast.FunctionDef) and node.name == "__getattr__"
        if all(isinstance(each, ast.If) and branch_at_run_time(each) for each in around)
    ]
    return getters[-1] if getters else None


def _branches(
    source: Source, lookups: Sequence[Lookup], submodules: Sequence[str], parameter: str
) -> Iterator[str]:
    step = source.indent_step
    for names, rows, may_leave_unbound in lookups:
        result = [f"return locals()[{parameter}]"]
        if may_leave_unbound:
            result = [f"if {parameter} in locals():", *inside(result, step)]
        elif len(names) == 1:
            result = [f"return {names[0]}"]
        yield from (*_test(source, parameter, names), *inside([*rows, "", *result], step))
    if submodules:
        yield from _test(source, parameter, submodules)
        yield from (f"{step}from importlib import import_module as import_submodule", "")
        yield f'{step}return import_submodule(f"{{__name__}}.{{{parameter}}}")'


def _test(source: Source, parameter: str, names: Sequence[str]) -> list[str]:
    quoted = list(map(source.quoted, names))
    if len(quoted) == 1:
        return [f"if {parameter} == {quoted[0]}:"]
    return source.listing(f"if {parameter} in (", quoted, "):", len(source.indent_step))
