"""Works out what putting off an import would save, and every line that has to change."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from importdiag.analysis.module_names import standard_module
from importdiag.capture.source.parsing import read_source
from importdiag.fixes.change import Change, Request
from importdiag.fixes.import_graph import ImportGraph, asks_for
from importdiag.fixes.lazy_edits import LazyFile, Needed, Obstacle
from importdiag.fixes.source import Sources
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import is_installed, is_standard
from importdiag.model.report import Import, Report

# Limits on what is suggested unasked.
MOST_TRIED, MOST_EXPLAINED, MOST_FILES = 4, 3, 10


def heavy_modules(report: Report) -> list[str]:
    """Slow imports that a file outside the standard library asks for, costliest first."""
    rows = [
        row
        for row in report.main.imports
        if is_worth_showing(row.total_ms, report.wall_ms)
        and not (row.at_start_up or row.error or row.function)
        and row.file
        and not (row.file.startswith("<") or standard_module(row.file))
    ]
    rows.sort(key=lambda row: -row.total_ms)
    return list(dict.fromkeys(map(_unit_to_defer, rows)))


def _unit_to_defer(row: Import) -> str:
    """Another package as a whole; a package's own modules and the standard ones, one by one."""
    package = package_of(row.name)
    is_apart = package == package_of(row.parent or "") or is_standard(row.origin or "")
    return row.name if is_apart else package


def still_imported(change: Change, requests: Sequence[Request]) -> str | None:
    """Reading the source cannot tell which functions are called; a run with the edits can."""
    for request in requests:
        if asks_for(request, change.deferred):
            return f"the target uses it anyway, which imports it in {request.file or request.owner}"
    return None


def _is_users_own(file: str) -> bool:
    return not (is_installed(file) or is_standard(file))


def _attributes_among(avoided: Collection[str]) -> set[str]:
    """Importing a submodule makes it an attribute of its package, and callers rely on that."""
    public = (name for name in avoided if "." in name and "._" not in f".{name}")
    return {name for name in public if name.rpartition(".")[0] not in avoided}


def _warning_of_lost(attributes: Collection[str]) -> Iterator[str]:
    if names := sorted(attributes):
        more = f" and {len(names) - 3} more" if names[3:] else ""
        yield f"Code that uses {', '.join(names[:3])}{more} must now import that by its full name."


class Deferrals:
    def __init__(self, report: Report, requests: Sequence[Request], sources: Sources) -> None:
        self.report, self.sources = report, sources
        self.graph = ImportGraph(report.main.imports, requests)
        self._text_of = cache(read_source)
        self.version = tuple(map(int, re.findall(r"\d+", report.python.version or "")[:2]))

    def suggestions(self) -> Iterator[Change]:
        tried: list[set[str]] = []
        explained = 0
        for module in heavy_modules(self.report):
            avoided = self.graph.avoided_without([module])
            # What comes only with a module that is put off already is part of that saving.
            rest = avoided.difference(*tried)
            if not is_worth_showing(self.graph.ms_of(rest), self.report.wall_ms):
                continue
            change = self.of([module], is_asked_for=False)
            if not change.obstacle and len(tried) < MOST_TRIED:
                tried.append(avoided)
                yield change
            elif change.obstacle and "." not in module and explained < MOST_EXPLAINED:
                explained += 1
                yield change

    def of(self, modules: Sequence[str], is_asked_for: bool = True) -> Change:
        avoided = self.graph.avoided_without(modules)
        change = Change(
            f"defer the import of {', '.join(modules)}",
            self.graph.ms_of(avoided),
            deferred=list(modules),
        )
        attributes = _attributes_among(avoided)
        try:
            files = self._files(modules, is_asked_for)
            taken = {file: self._taken_from(file.module) for file in files}
            for file in files:
                served = file.served(taken[file], attributes)
                change.edits += file.edits(taken[file], served.submodules)
                change.served += [
                    (file.module, name) for name in (*served.names, *served.submodules)
                ]
            names = ", ".join(modules)
            first = f"The side effects of importing {names}, and any ImportError, move to its use."
            if all(file.is_never_used(taken[file]) for file in files):
                change.title = f"drop the unused import of {names}"
                first = f"Nothing would import {names}, so its side effects would never happen."
            change.warnings = [
                f"{first} Run your tests.",
                *self._warnings(modules, files, is_asked_for),
                *_warning_of_lost(attributes.difference(map(".".join, change.served))),
            ]
        except Obstacle as obstacle:
            is_futile = isinstance(obstacle, Needed)
            return Change(change.title, obstacle=str(obstacle), is_futile=is_futile)
        return change

    def _taken_from(self, module: str) -> set[str]:
        """The names that others took from a module, and those that their functions may take."""
        taken = {n for each in self.graph.requests if each.module == module for n in each.names}
        last = re.escape(module.rpartition(".")[2])
        uses = re.compile(rf"\b{last}\.(\w+)|\b{last} import +(\([^)]*|.*)")
        files = {
            row.origin
            for row in self.report.main.imports
            if row.origin and row.origin.endswith(".py") and row.name != module
            if package_of(row.name) == package_of(module) or _is_users_own(row.origin)
        }
        files |= {each.file for each in self.graph.requests if each.owner == "__main__" != module}
        for file in files:
            for attribute, imported in uses.findall(self._text_of(file)):
                taken.update(re.findall(r"\w+", attribute or imported))
        return taken

    def _files(self, modules: Sequence[str], is_asked_for: bool) -> list[LazyFile]:
        if self.graph.at_start_up.intersection(modules):
            raise Needed("the interpreter or a site hook imports it before the program starts")
        if not self.graph.requests:
            raise Obstacle("the target's imports cannot be listed, as under -I, -E or -S")
        by_file: dict[str, list[Request]] = {}
        for request in self.graph.ways_into(modules):
            if request.file == "<string>" and request.owner == "__main__":
                raise Needed("the target's own statement imports it")
            if not request.is_in_body:
                place = f"{request.file}:{request.line}" if request.file else request.owner
                raise Needed(f"{place} imports it anyway, in a call that the target makes")
            if is_standard(request.file) and not is_asked_for:
                raise Needed(f"the standard library's {request.owner} imports it too")
            by_file.setdefault(request.file, []).append(request)
        if not by_file:
            raise Needed("no import statement of the target's asks for it")
        files, obstacles = [], []
        for file, requests in list(by_file.items())[: None if is_asked_for else MOST_FILES]:
            try:
                if not (source := self.sources.get(file)):
                    raise Obstacle(f"{file} imports it, and importdiag cannot parse that file")
                files.append(LazyFile(source, requests, modules, self.version, self.graph.self_ms))
            except Needed:
                raise
            except Obstacle as obstacle:  # A later file may show that it is needed anyway.
                obstacles.append(obstacle)
        if obstacles:
            raise obstacles[0]
        if len(files) < len(by_file):
            raise Obstacle(f"{len(by_file)} files import it; --defer {modules[0]} tries anyway")
        return files

    def _warnings(
        self, modules: Sequence[str], files: Sequence[LazyFile], is_asked_for: bool
    ) -> Iterator[str]:
        for file in files:
            for site in file.unused_sites():
                place = f"{file.source.file}:{site.node.lineno}"
                is_marked = "noqa" in file.source.lines[site.node.lineno - 1]
                if not is_asked_for and (is_marked or all(n.startswith("_") for n in site.bound)):
                    raise Obstacle(
                        f"{place} seems to import it for its side effects; "
                        f"--defer {modules[0]} tries anyway"
                    )
                yield f"{place} imports a name that its file never uses, maybe for side effects."
            bound = {name for site in file.sites for name in site.bound}
            if not file.is_native and (names := bound & file.uses.in_annotations):
                yield (
                    f"Annotations in {file.source.file} name {', '.join(sorted(names))}: import "
                    "that under `if TYPE_CHECKING:` too."
                )
        if not all(_is_users_own(file.source.file) for file in files):
            yield "This edits an installed package, so an upgrade undoes it. Offer it upstream."
