"""Edits one file so that some of its imports happen on first use."""

from __future__ import annotations

import ast
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from importdiag.capture.source.calls import ImportStatement
from importdiag.capture.source.name_uses import Function, NameUses, branch_at_run_time
from importdiag.fixes.change import Edit, Request
from importdiag.fixes.import_graph import is_in_any
from importdiag.fixes.source import Source, first_line, last_line


class Obstacle(Exception):
    """Why we cannot put an import off, though a person might."""


class Needed(Obstacle):
    """Why putting an import off would save nothing."""


@dataclass(frozen=True)
class ImportSite:
    """An import statement, and those of its names that are put off."""

    node: ImportStatement
    request: Request
    aliases: list[ast.alias]

    @property
    def bound(self) -> list[str]:
        return [alias.asname or alias.name.partition(".")[0] for alias in self.aliases]


class Served(NamedTuple):
    """The attributes of a module that are imported when they are first asked for."""

    names: list[str]
    submodules: list[str]


def _text(node: ImportStatement, aliases: Sequence[ast.alias]) -> str:
    if isinstance(node, ast.Import):
        return ast.unparse(ast.Import(list(aliases)))
    return ast.unparse(ast.ImportFrom(node.module, list(aliases), node.level))


def _statements(body: Sequence[ast.stmt], within_if: bool) -> Iterator[ImportStatement]:
    for node in body:
        if isinstance(node, ImportStatement):
            yield node
        elif isinstance(node, ast.If) and within_if:
            yield from _statements([*node.body, *node.orelse], within_if)


def _always_run(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.If):
            yield from _always_run(branch_at_run_time(node) or ())
        else:
            yield node


class LazyFile:
    def __init__(
        self,
        source: Source,
        requests: Sequence[Request],
        modules: Sequence[str],
        version: tuple[int, ...],
        loaded: Collection[str],
    ) -> None:
        self.source, self.module, self.loaded = source, requests[0].owner, loaded
        self.is_native = version >= (3, 15)
        self.uses = NameUses(source.tree, evaluates_annotations=version < (3, 14))
        self.sites = list({each.line: self._site(each, modules) for each in requests}.values())

    def _obstacle(self, line: int, problem: str) -> Obstacle:
        return Obstacle(f"{self.source.file}:{line} {problem}")

    def _site(self, request: Request, modules: Sequence[str]) -> ImportSite:
        statements = _statements(self.source.tree.body, within_if=self.is_native)
        node = next((n for n in statements if n.lineno <= request.line <= last_line(n)), None)
        if node is None or not self.source.has_own_lines(node):
            problem = "imports it conditionally, or not by a statement on a line of its own"
            raise self._obstacle(request.line, problem)
        prefix = "" if isinstance(node, ast.Import) else f"{request.module}."
        site = ImportSite(
            node, request, [a for a in node.names if is_in_any(prefix + a.name, modules)]
        )
        for alias, name in zip(site.aliases, site.bound, strict=True):
            if name == "*":
                raise self._obstacle(node.lineno, "imports * from it")
            if name in self.uses.in_body:
                place = f"{self.source.file}:{self.uses.in_body[name]}"
                raise Needed(f"{place} uses {name} while the module loads")
            if line := self.uses.in_evaluated_annotations.get(name):
                raise self._obstacle(
                    line,
                    f"needs {name} for an annotation; add `from __future__ import annotations` "
                    "to that file, and try again",
                )
            if self.is_native:
                continue
            if name in self.uses.in_lambda:
                raise self._obstacle(self.uses.in_lambda[name], f"uses {name} in a lambda")
            if name in self.uses.rebound:
                raise self._obstacle(self.uses.rebound[name], f"gives {name} another value")
            submodule = f"{self.module}.{name}"
            if submodule in self.loaded and submodule != prefix + alias.name:
                raise self._obstacle(node.lineno, f"hides the submodule {name} behind that name")
        return site

    def unused_sites(self) -> list[ImportSite]:
        used = {*self.uses.in_functions, *self.uses.in_lambda, *self.uses.in_annotations}
        return [site for site in self.sites if used.isdisjoint(site.bound)]

    def is_never_used(self, taken_by_others: Collection[str]) -> bool:
        return self.unused_sites() == self.sites and not self._exported(taken_by_others)

    def served(self, taken_by_others: Collection[str], unloaded: Collection[str]) -> Served:
        """`taken_by_others` are the names that other modules take from this one."""
        names = [name for site in self._exported(taken_by_others) for name in site.bound]
        parts = (module.rpartition(".") for module in unloaded if names and not self.is_native)
        own = {name for package, _, name in parts if package == self.module}
        return Served(names, sorted(own.difference(names)))

    def _exported(self, taken_by_others: Collection[str]) -> list[ImportSite]:
        return [site for site in self.sites if self._is_exported(site, taken_by_others)]

    def edits(self, taken_by_others: Collection[str], submodules: Sequence[str]) -> Iterator[Edit]:
        exported = self._exported(taken_by_others)
        getter = None if self.is_native else self._own_getter()
        for site in self.sites:
            node = site.node
            kept = [alias for alias in node.names if alias not in site.aliases]
            added = [_text(node, kept)] if kept else []
            if self.is_native:
                added.append(f"lazy {_text(node, site.aliases)}")
            elif exported and not getter and site is exported[0]:
                added += [
                    "def __getattr__(name):",
                    *(f"    {text}" for text in self._lookups(exported, submodules, "name")),
                    '    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")',
                ]
            indented = tuple(self.source.indent_of(node) + text for text in added)
            yield Edit(self.source.file, node.lineno, last_line(node) - node.lineno + 1, indented)
        if self.is_native:
            return
        if "*" in taken_by_others and "__all__" not in self.uses.rebound:
            line = self.sites[0].node.lineno
            raise self._obstacle(line, "hands it on to a module that imports * from this one")
        if exported and getter:
            parameter = [*getter.args.posonlyargs, *getter.args.args][0].arg
            yield self._opening(getter, list(self._lookups(exported, submodules, parameter)))
        elif exported and "__getattr__" in self.uses.rebound:
            raise self._obstacle(self.uses.rebound["__getattr__"], "sets its own __getattr__")
        for site in self.sites:
            needed: dict[Function, list[ast.alias]] = {}
            for alias, name in zip(site.aliases, site.bound, strict=True):
                for function in self.uses.in_functions.get(name, ()):
                    needed.setdefault(function, []).append(alias)
            for function, aliases in needed.items():
                yield self._opening(function, self._imports(site, aliases))

    def _is_exported(self, site: ImportSite, taken_by_others: Collection[str]) -> bool:
        is_package = os.path.basename(self.source.file) == "__init__.py"
        listed = {
            each.value
            for node in self.source.tree.body
            if not isinstance(node, Function | ast.ClassDef)
            and any(isinstance(it, ast.Name) and it.id == "__all__" for it in ast.walk(node))
            for each in ast.walk(node)
            if isinstance(each, ast.Constant)
        }
        is_offered = is_package and (
            site in self.unused_sites() or is_in_any(site.request.module, [self.module])
        )
        return is_offered or any(n in listed or n in taken_by_others for n in site.bound)

    def _own_getter(self) -> Function | None:
        statements = reversed(list(_always_run(self.source.tree.body)))
        functions = (node for node in statements if isinstance(node, ast.FunctionDef))
        return next((each for each in functions if each.name == "__getattr__"), None)

    def _imports(self, site: ImportSite, aliases: Sequence[ast.alias]) -> list[str]:
        if isinstance(site.node, ast.ImportFrom) and site.request.module == self.module:
            # `from . import sub` asks the package's __getattr__ first, which would recurse.
            return [f"import {self.module}.{a.name} as {a.asname or a.name}" for a in aliases]
        return [_text(site.node, aliases)]

    def _lookups(
        self, sites: Sequence[ImportSite], submodules: Sequence[str], parameter: str
    ) -> Iterator[str]:
        by_names: dict[tuple[str, ...], list[str]] = {}
        for site in sites:
            by_names.setdefault(tuple(site.bound), []).extend(self._imports(site, site.aliases))
        for names, imports in by_names.items():
            yield f"if {parameter} in {names!r}:"
            yield from (f"    {text}" for text in [*imports, f"return locals()[{parameter}]"])
        if submodules:
            yield f"if {parameter} in {tuple(submodules)!r}:"
            yield "    from importlib import import_module as import_submodule"
            yield f'    return import_submodule(f"{{__name__}}.{{{parameter}}}")'

    def _opening(self, function: Function, added: Sequence[str]) -> Edit:
        """Puts lines first in a function, after its docstring."""
        has_more_than_docstring = ast.get_docstring(function) is not None and function.body[1:]
        first = function.body[1 if has_more_than_docstring else 0]
        indent = self.source.indent_of(first)
        if len(indent) != first.col_offset:
            raise self._obstacle(first.lineno, "uses it in a function written on one line")
        return Edit(self.source.file, first_line(first), 0, tuple(indent + text for text in added))
