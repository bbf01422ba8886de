"""Finds the `try` that would catch an import's failure."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache, cached_property

from importdiag.capture.source.calls import nodes_at
from importdiag.capture.source.name_uses import Function
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.import_graph import with_packages
from importdiag.fixes.source import Source, first_line, last_line
from importdiag.fixes.survey import Place

OF_IMPORTS = re.compile(r"\b(ImportError|ModuleNotFoundError)\b")
OF_ANYTHING = re.compile(r"^$|\b(Exception|BaseException|OSError)\b")
ENDS = re.compile(r"raise\b|return \d|[\w.]*(exit|abort)\(")
CATCHES = re.compile(r"except\b|suppress\(")
INDENTED_IMPORT = re.compile(r"\s+(?:from ([\w.]+) )?import (.*)")


def _caught_by(source: Source, node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.With):
        managers = (source.text_of(item.context_expr) for item in node.items)
        yield from (text for text in managers if "suppress(" in text)
    for handler in getattr(node, "handlers", ()):
        caught = source.text_of(handler.type) if handler.type else ""
        # One that catches anything only to end the program offers no way round the import.
        if OF_IMPORTS.search(caught) or not ENDS.match(source.text_of(handler.body[-1])):
            yield caught


def guard_of(source: Source, line: int) -> ast.stmt | None:
    found = None
    for node, _ in nodes_at(source.tree, line):
        caught = list(_caught_by(source, node))
        body: list[ast.stmt] = getattr(node, "body", []) if caught else []
        if isinstance(node, Function) and line >= first_line(node.body[0]):
            found = None
        elif isinstance(node, ast.stmt) and body and line <= last_line(body[-1]):
            found = (
                node
                if any(OF_IMPORTS.search(it) or OF_ANYTHING.search(it) for it in caught)
                else found
            )
    return found


class Guards:
    def __init__(self, hazards: Hazards) -> None:
        self._hazards, self._graph = hazards, hazards.graph

    @cached_property
    def of_modules(self) -> dict[str, Place]:
        """By module, a `try` of own code that its import ran under, or would if it came first."""
        graph, guard_at, guarded = self._graph, cache(self._guard_at), dict[str, Place]()
        for module, way in graph.survey.ways.items():
            guarded.update((module, it) for it in map(guard_at, way) if it)
        for request in graph.survey.requests:
            if guard := guard_at(request.origin.place):
                known = graph.loaded_before(request.origin.owner)
                asked = {it for name in request.modules for it in with_packages(name)} - known
                for node in graph.reached_from(asked, (), known):
                    guarded.update({node: guard} if isinstance(node, str) else {})
        for file, text in self._hazards.program_texts.items():
            if file not in self._sources_run and CATCHES.search(text):
                for guard, module in self._guarded_in(file):
                    reached = graph.reached_from([module], (), set(with_packages(module)))
                    guarded.update({it: guard for it in reached if isinstance(it, str)})
        return guarded

    @cached_property
    def _sources_run(self) -> set[str]:
        return set(map(self._hazards.project.source_of, self._hazards.project.files))

    def _guarded_in(self, file: str) -> Iterator[tuple[Place, str]]:
        """In a file that did not run. Its own name is not known, so modules go by their endings."""
        own = [module for module in self._graph.origins if self._hazards.is_own(module)]
        lines = enumerate(self._hazards.program_texts[file].split("\n"), 1)
        for line, text in lines:
            if not (match := INDENTED_IMPORT.match(text)):
                continue
            origin = (match[1] or "").lstrip(".")
            names = {
                origin,
                *(f"{origin}.{it}".lstrip(".") for it in re.findall(r"[\w.]+", match[2])),
            }
            modules = [it for it in own if any(f".{it}".endswith(f".{name}") for name in names)]
            source = self._hazards.sources.get(file) if modules else None
            if source and (guard := guard_of(source, line)):
                # Importing a file of a package has loaded that package already.
                inside = (it for it in modules if not file.startswith(self._folder_of(it)))
                yield from ((Place(file, guard.lineno), module) for module in inside)

    def _folder_of(self, module: str) -> str:
        return self._hazards.project.source_of(self._hazards.file_of(module)).removesuffix(
            "__init__.py"
        )

    def _guard_at(self, place: Place) -> Place | None:
        is_own = place.file in self._hazards.project.files
        if is_own and CATCHES.search(self._hazards.text_of(place.file)):
            source = self._hazards.sources.get(place.file)
            if source and (guard := guard_of(source, place.line)):
                return Place(place.file, guard.lineno)
        return None
