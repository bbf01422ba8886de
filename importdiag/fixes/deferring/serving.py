"""Keeps the names of moved imports as attributes of their module, by `__getattr__` (PEP 562)."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from importdiag.capture.source.name_uses import branch_at_run_time
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.importing_file import ImportingFile, running_statements
from importdiag.fixes.deferring.placement import Placer, locals_of, top_of
from importdiag.fixes.source import inside, names_in


class Lookup(NamedTuple):
    names: list[str]
    # The statements that bind them.
    rows: list[str]
    may_leave_unbound: bool


class Service(NamedTuple):
    """What other modules may ask of this one."""

    names: frozenset[str] = frozenset()
    submodules: frozenset[str] = frozenset()
    # Somebody may ask for the list of its names, with `dir` or with `import *`.
    is_listed: bool = False
    is_starred: bool = False


class Style(NamedTuple):
    is_typed: bool
    # Whether `list[str]` can be evaluated on every Python that the project supports.
    has_generic_lists: bool
    # Otherwise, importing it would take back some of the saving.
    is_typing_loaded: bool


class Getter:
    def __init__(
        self, file: ImportingFile, lookups: Sequence[Lookup], service: Service, style: Style
    ) -> None:
        self._file, self._source, self._step = file, file.source, file.source.indent_step
        self._lookups, self._service, self._style = lookups, service, style
        self._names = sorted({*service.submodules, *(name for it in lookups for name in it.names)})
        self._own = self._own_getter()

    def _own_getter(self) -> ast.FunctionDef | None:
        getters = [
            node
            for node, _, around in running_statements(self._source.tree.body)
            if isinstance(node, ast.FunctionDef) and node.name == "__getattr__"
            if all(isinstance(each, ast.If) and branch_at_run_time(each) for each in around)
        ]
        if not getters and (line := self._file.uses.rebound.get("__getattr__")):
            raise self._file.obstacle(line, "sets its own __getattr__")
        return getters[-1] if getters else None

    def edits(self) -> Iterator[Edit]:
        """For a module that has a `__getattr__` already."""
        if not (getter := self._own):
            return
        for name in locals_of(getter).intersection(
            it for each in self._lookups for it in each.names
        ):
            raise self._file.obstacle(getter.lineno, f"has its own {name}")
        parameter = [*getter.args.posonlyargs, *getter.args.args][0].arg
        indent = len(self._source.indent_of(getter.body[0]))
        taken = names_in(self._source.text_of(getter))
        rows = self._branches(parameter, indent, "import_module" in taken)
        yield Placer(self._file, ()).insertion(top_of(getter), list(rows))

    def functions(self) -> list[str]:
        """To be put in a block that type checkers skip: they would accept any name otherwise."""
        source, step, style, rows = self._source, self._step, self._style, list[str]()
        if not self._own:
            name = "wanted" if "name" in self._names else "name"
            message = source.quoted(f"module {{__name__!r}} has no attribute {{{name}!r}}")
            body = [*self._branches(name, 2 * len(step)), f"raise AttributeError(f{message})"]
            signature = f"({name}: str) -> object" if style.is_typed else f"({name})"
            rows += ["", f"def __getattr__{signature}:", *inside(body, step)]
        is_listed = self._service.is_listed or self._file.is_package
        if is_listed and self._lookups and "__dir__" not in self._file.uses.rebound:
            kind = "list[str]" if style.has_generic_lists else source.quoted("list[str]")
            body = [
                *source.listing("names = {", self._listed(), "}", 2 * len(step)),
                "return sorted(names)",
            ]
            rows += ["", f"def __dir__(){f' -> {kind}' * style.is_typed}:", *inside(body, step)]
        return rows

    def _listed(self) -> list[str]:
        return ["*globals()", *map(self._source.quoted, self._names)]

    def _branches(self, parameter: str, indent: int, is_name_taken: bool = False) -> Iterator[str]:
        source, step, deeper = self._source, self._step, indent + len(self._step)
        for names, rows, may_leave_unbound in self._lookups:
            result = [f"return {names[0]}"]
            if may_leave_unbound:
                result = [f"if {parameter} in locals():", f"{step}return locals()[{parameter}]"]
            elif names[1:]:
                items = [f"{source.quoted(name)}: {name}" for name in names]
                result = source.listing("return {", items, f"}}[{parameter}]", deeper)
            yield from (*self._test(parameter, names, indent), *inside([*rows, "", *result], step))
        if submodules := sorted(self._service.submodules):
            # `from . import name` would ask this function again.
            alias = "import_submodule" if is_name_taken or "import_module" in self._names else ""
            module = source.quoted(f"{{__name__}}.{{{parameter}}}")
            yield from self._test(parameter, submodules, indent)
            yield f"{step}from importlib import import_module{alias and f' as {alias}'}"
            yield from ("", f"{step}return {alias or 'import_module'}(f{module})")
        if self._service.is_starred and not self._file.has_all:
            yield from self._test(parameter, ["__all__"], indent)
            closing = f"}} - {{{source.quoted('TYPE_CHECKING')}}}"
            yield from inside(source.listing("found = {", self._listed(), closing, deeper), step)
            yield f"{step}return [key for key in found if not key.startswith({source.quoted('_')})]"

    def _test(self, parameter: str, names: Sequence[str], indent: int) -> list[str]:
        quoted = list(map(self._source.quoted, names))
        if len(quoted) == 1:
            return [f"if {parameter} == {quoted[0]}:"]
        return self._source.listing(f"if {parameter} in {{", quoted, "}:", indent)
