"""Turns a set of imports into the change that puts them off, in the form that suits each."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from importdiag.fixes.change import Change, Needed, Obstacle
from importdiag.fixes.deferring.annotations import can_be_quoted, check_unread
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.deferring.importing_file import (
    ImportingFile,
    Site,
    annotations_in,
)
from importdiag.fixes.deferring.lazy_marks import keyword_edits, list_edits
from importdiag.fixes.deferring.moving import Mover
from importdiag.fixes.deferring.pieces import check_surroundings, piece_of
from importdiag.fixes.deferring.readers import LISTING
from importdiag.fixes.import_graph import ImportGraph
from importdiag.fixes.project import OLDEST_TARGET, Project, Version
from importdiag.fixes.source import Sources
from importdiag.fixes.survey import Binding, NameUse, Place, Survey
from importdiag.model.paths import is_installed

LAZY_IMPORTS, LAZY_ANNOTATIONS = (3, 15), (3, 14)
INSTALLED = "This edits an installed package, so an upgrade undoes it. Offer it upstream."
# Of names or places, in one warning.
MOST_NAMED = 3


def some_of(names: Collection[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(list(names)[:MOST_NAMED]) + more


class Planner:
    def __init__(self, survey: Survey, project: Project, sources: Sources, version: Version):
        self.project, self.sources, self._version = project, sources, version
        self._is_lazy = version >= LAZY_IMPORTS
        self.file_of, self._quotable = cache(self._file_of), cache(self._quotable_names)
        self.side_effect = cache(self._side_effect)
        self.lines_added_for = cache(self._lines_added_for)
        self._oldest = cache(project.oldest_python)
        self.graph = ImportGraph(project.process.imports, survey, self._is_needed, self._is_lazy)
        self.hazards = Hazards(self.graph, project, sources)

    def _is_needed(self, use: NameUse) -> bool:
        """A function's annotation is not, as it can be put in quotes."""
        file, line = use.origin.place
        if self._version >= LAZY_ANNOTATIONS or file != use.file or is_installed(file):
            return True
        return (line, use.dotted.partition(".")[0]) not in self._quotable(file)

    def _quotable_names(self, file: str) -> set[tuple[int, str]]:
        source = self.sources.get(file)
        return {
            (annotation.lineno, name)
            for annotation, holder in (annotations_in(source.tree) if source else ())
            if source and can_be_quoted(holder)
            for name in re.findall(r"\w+", source.text_of(annotation))
        }

    def _file_of(self, file: str, module: str) -> ImportingFile:
        oldest = min(self._oldest(file) or OLDEST_TARGET, self._version)
        return ImportingFile(self.sources.of(file), module, oldest < LAZY_ANNOTATIONS)

    def located(self, binding: Binding) -> tuple[ImportingFile, Site]:
        file = self.file_of(binding.file, binding.owner)
        return file, file.site_of(binding)

    def _side_effect(self, binding: Binding) -> str | None:
        return self.hazards.side_effect(*self.located(binding), binding)

    def objection(self, binding: Binding, is_asked_for: bool = False) -> Obstacle | None:
        """Why this one import should stay as it is."""
        try:
            file, site = self.located(binding)
            for each in () if is_asked_for else self.along_with(binding):
                if reason := self.side_effect(each):
                    problem = f"seems to import it for its side effects: {reason}"
                    raise file.obstacle(each.line, problem)
            moves = not self._can_be_lazy(binding)
            if not is_asked_for and moves and (place := self.hazards.replaced_at(file, site.name)):
                is_test = place.file in self.project.tests
                raise Obstacle(
                    f"{f'the test at {place} patches' if is_test else f'{place} sets'} "
                    f"{file.module}.{site.name}, and would no longer reach it once it has moved"
                )
            self.lines_added_for(binding)
        except Obstacle as obstacle:
            return obstacle
        return None

    def _lines_added_for(self, binding: Binding) -> int:
        """Raises Obstacle if its edits cannot be made."""
        change = Change()
        self._add_file(change, self.located(binding)[0], [binding], ())
        return sum(edit.text.count("\n") for edit in change.edits)

    def _has_keyword(self, file: str) -> bool:
        return (self._oldest(file) or OLDEST_TARGET) >= LAZY_IMPORTS

    def _lazy_with(self, binding: Binding) -> list[Binding]:
        """The keyword is for a whole statement, and the list for every import of a module."""
        if self._has_keyword(binding.file):
            return self.graph.at_place[binding.place]
        return [each for each in self.graph.in_file[binding.file] if each.module == binding.module]

    def _can_be_lazy(self, binding: Binding) -> bool:
        return self._is_lazy and all(
            self.located(each)[1].is_only_under_if
            and (each == binding or not self.side_effect(each))
            for each in self._lazy_with(binding)
        )

    def along_with(self, binding: Binding) -> list[Binding]:
        """The imports that one and the same edit puts off, this one first."""
        if self._can_be_lazy(binding):
            others = self._lazy_with(binding)
        else:
            file, site = self.located(binding)
            names = piece_of(file, site).names
            others = [
                it for it in self.graph.in_file[binding.file] if file.site_of(it).name in names
            ]
        return list(dict.fromkeys([binding, *others]))

    def change(self, title: str, bindings: Collection[Binding]) -> Change:
        """Raises Obstacle if an edit cannot be made."""
        avoided = self.graph.avoided(set(bindings))
        change = Change(title, self.graph.ms_of(avoided), bindings=sorted(bindings))
        by_file: dict[ImportingFile, list[Binding]] = {}
        for binding in change.bindings:
            by_file.setdefault(self.located(binding)[0], []).append(binding)
        attributes = _attributes_among(avoided)
        for file, its_bindings in by_file.items():
            self._add_file(change, file, its_bindings, attributes)
        lost = attributes.difference(map(".".join, change.served))
        change.warnings = list(self._warnings(change, avoided, lost))
        return change

    def _add_file(
        self,
        change: Change,
        file: ImportingFile,
        bindings: Sequence[Binding],
        attributes: Collection[str],
    ) -> None:
        sites = {binding: file.site_of(binding) for binding in bindings}
        for binding, site in sites.items():
            self._check(file, site, binding)
        if lazy := {it: site for it, site in sites.items() if self._can_be_lazy(it)}:
            if self._has_keyword(file.source.file):
                change.edits += keyword_edits(file.source, list(lazy.values()))
            else:
                modules, first = {it.module for it in lazy}, min(it.line for it in lazy)
                change.edits += list_edits(file, modules, first)
            change.needs_lazy_imports = True
            change.served += [(file.module, site.name) for site in lazy.values()]
        moved = {it: piece_of(file, site) for it, site in sites.items() if it not in lazy}
        if not moved:
            return
        if "*" in self.hazards.taken_from(file) and "__all__" not in file.uses.rebound:
            line = min(binding.line for binding in moved)
            raise file.obstacle(line, "hands it on to a module that imports * from this one")
        names = {name for piece in moved.values() for name in piece.names}
        check_unread(file, names, self.hazards.are_annotations_read, self.hazards.taken_from(file))
        served = {
            name
            for binding, piece in moved.items()
            for name in piece.names
            if self.hazards.is_exported(file, name, binding)
        }
        parts = (module.rpartition(".") for module in attributes if served)
        submodules = sorted({name for package, _, name in parts if package == file.module} - served)
        mover = Mover(file, moved.values(), self.graph.survey.calls)
        change.edits += mover.edits(served, submodules, self.hazards.is_asked_for(file, LISTING))
        change.served += [(file.module, name) for name in (*sorted(served), *submodules)]

    def _check(self, file: ImportingFile, site: Site, binding: Binding) -> None:
        name, submodule = site.name, f"{file.module}.{site.name}"
        is_traced = binding.file in self.project.files
        if not is_traced and (line := file.uses.in_body.get(name)):
            raise Needed(f"{Place(binding.file, line)} uses {name} while the module loads")
        check_surroundings(file, site)
        if line := file.reads_globals_at:
            raise file.obstacle(line, "looks names up in globals()")
        if submodule in self.graph.self_ms and submodule != binding.target:
            raise file.obstacle(binding.line, f"hides the submodule {name} behind that name")

    def is_never_used(self, binding: Binding) -> bool:
        file, site = self.located(binding)
        return not (file.mentions(site.name) or self.hazards.is_exported(file, site.name, binding))

    def _warnings(self, change: Change, avoided: set[str], lost: Collection[str]) -> Iterator[str]:
        located = [self.located(binding) for binding in change.bindings]
        registering = list(self.hazards.registering(avoided, change.bindings))
        yield from (f"{text}; that now waits too." for text in registering[:MOST_NAMED])
        if more := [text.partition(" ")[0] for text in registering[MOST_NAMED:]]:
            yield f"So do {some_of(more)}."
        if patched := {
            f"{file.module}.{site.name} ({test})": None
            for file, site in located
            if (test := self.hazards.replaced_at(file, site.name))
            and test.file in self.project.tests
        }:
            yield f"Tests patch {some_of(patched)}."
        if idle := {str(it.place): None for it in change.bindings if self.is_never_used(it)}:
            yield (
                f"Nothing uses what is imported at {some_of(idle)}, so its side effects would "
                "never happen."
            )
        if unlisted := {
            file.module: None
            for (file, site), binding in zip(located, change.bindings, strict=True)
            if file.is_package and not (file.listed or self._can_be_lazy(binding))
            if (file.module, site.name) in change.served
        }:
            yield f"`import *` from {some_of(unlisted)} now lacks the deferred names: add __all__."
        if names := sorted(name for name in lost if self._may_be_relied_on(name)):
            yield f"Code that uses {some_of(names)} must now import that by its full name."
        yield "An import's side effects, and any ImportError, move with it to its first use."
        if any(is_installed(self.project.source_of(file.source.file)) for file, _ in located):
            yield INSTALLED

    def _may_be_relied_on(self, submodule: str) -> bool:
        if self.hazards.is_own(submodule) and not self.project.is_a_program:
            return True
        texts = [text for text in self.project.texts.values() if f"{submodule}." in text]
        spelled = re.compile(rf"(?<![\w.'\"]){re.escape(submodule)}\.\w")
        importing = re.compile(rf"(import|from) {re.escape(submodule)}\b")
        return any(spelled.search(it) and not importing.search(it) for it in texts)


def _attributes_among(avoided: Collection[str]) -> set[str]:
    """Importing a submodule makes it an attribute of its package, and callers rely on that."""
    public = (name for name in avoided if "." in name and "._" not in f".{name}")
    return {name for name in public if name.rpartition(".")[0] not in avoided}
