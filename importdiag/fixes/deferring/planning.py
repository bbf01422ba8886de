"""Turns a set of imports into the change that puts them off, in the form that suits each."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache

from importdiag.fixes.change import Change, Needed, Obstacle
from importdiag.fixes.deferring.annotations import can_be_quoted, check_unread
from importdiag.fixes.deferring.find_spec import asking_piece
from importdiag.fixes.deferring.hazards import LAZY_ANNOTATIONS, Hazards
from importdiag.fixes.deferring.importing_file import ImportingFile, Site, annotations_in
from importdiag.fixes.deferring.judging.judge import Doubt, Judge
from importdiag.fixes.deferring.judging.submodules import OwnSubmodules
from importdiag.fixes.deferring.lazy_marks import keyword_edits, list_edits, unlisting_edits
from importdiag.fixes.deferring.moving import Mover
from importdiag.fixes.deferring.pieces import Piece, check_surroundings, piece_of
from importdiag.fixes.deferring.readers import LISTING
from importdiag.fixes.deferring.serving import Service, Style
from importdiag.fixes.import_graph import ImportGraph
from importdiag.fixes.project import Project, Version
from importdiag.fixes.source import Sources
from importdiag.fixes.survey import Binding, NameUse, Place, Survey
from importdiag.model.imports import package_of
from importdiag.model.paths import is_installed

LAZY_IMPORTS, GENERIC_LISTS = (3, 15), (3, 9)
INSTALLED = "This edits an installed package, so an upgrade undoes it. Offer it upstream."
AT_RISK = "It may change what the program does: "
# Of names or places, in one warning.
MOST_NAMED = 3


def some_of(names: Collection[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(list(names)[:MOST_NAMED]) + more


class Planner:
    def __init__(
        self,
        survey: Survey,
        project: Project,
        sources: Sources,
        version: Version,
        observe: Callable[[Collection[str]], Survey] = lambda files: Survey(),
    ) -> None:
        self.project, self.sources, self._version = project, sources, version
        self._is_lazy = version >= LAZY_IMPORTS
        self._quotable = cache(self._quotable_names)
        self.lines_added_for = cache(self._lines_added_for)
        self.graph = ImportGraph(project.process.imports, survey, self._is_needed, self._is_lazy)
        self.hazards = Hazards(self.graph, project, sources, version)
        self.file_of, self.located = self.hazards.importing_file, self.hazards.located
        self.judge, self._submodules = Judge(self.hazards, observe), OwnSubmodules(self.hazards)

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

    def objection(self, binding: Binding, is_asked_for: bool = False) -> Obstacle | None:
        """Why this one import should stay as it is. What is asked for only has to be possible."""
        try:
            # An import that is needed anyway, or cannot be edited, is not worth judging.
            self.lines_added_for(binding)
            if is_asked_for:
                return None
            file, site = self.located(binding)
            moves = not self._can_be_lazy(binding)
            if moves and (place := self.hazards.replaced_at(file, site.name)):
                is_test = place.file in self.project.tests
                raise Obstacle(
                    f"{f'the test at {place} patches' if is_test else f'{place} sets'} "
                    f"{file.module}.{site.name}, and would no longer reach it once it has moved"
                )
            found = filter(None, map(self.judge.objection, self.along_with(binding)))
            return min(found, key=lambda it: isinstance(it, Doubt), default=None)
        except Obstacle as obstacle:
            is_judged = binding.file in self.project.files and not isinstance(obstacle, Needed)
            # What the import does matters more to the reader than how it is written.
            reason = self.side_effect(binding) if is_judged and not is_asked_for else None
            return Obstacle(reason) if reason else obstacle

    def side_effect(self, binding: Binding) -> str | None:
        try:
            return self.judge.effect_of(binding)
        except Obstacle:
            return None

    def _lines_added_for(self, binding: Binding) -> int:
        """Raises Obstacle if its edits cannot be made."""
        change = Change(bindings=[binding])
        self._add_edits(change, (), {})
        return sum(edit.text.count("\n") for edit in change.edits if edit.file == binding.file)

    def _has_keyword(self, file: str) -> bool:
        return self.hazards.oldest_python(file) >= LAZY_IMPORTS

    def _lazy_with(self, binding: Binding) -> list[Binding]:
        """The keyword is for a whole statement, and the list for every import of a module."""
        if self._has_keyword(binding.file):
            return self.graph.at_place[binding.place]
        return [each for each in self.graph.in_file[binding.file] if each.module == binding.module]

    def _can_be_lazy(self, binding: Binding) -> bool:
        for each in self._lazy_with(binding) if self._is_lazy else ():
            file, site = self.located(each)
            # A lazy name cannot be pickled.
            is_sent = site.name in file.sent_by_value and self.hazards.are_functions_pickled
            is_sent |= self.hazards.program_has(r"register_pickle_by_value|import dill")
            if is_sent or not site.is_only_under_if:
                return False
            if each != binding and each.file in self.project.files and self.judge.objection(each):
                return False
        return self._is_lazy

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

    def change(
        self, title: str, bindings: Collection[Binding], asking: Collection[Binding] = ()
    ) -> Change:
        """Raises Obstacle if an edit cannot be made. The guards of those `asking` use find_spec."""
        avoided = self.graph.avoided(set(bindings))
        change = Change(title, self.graph.ms_of(avoided), bindings=sorted(bindings))
        change.asking = list(asking)
        self._add_edits(change, avoided, {it: self.asking(it) for it in asking})
        change.warnings = list(self._warnings(change))
        return change

    def asking(self, binding: Binding) -> Piece:
        file, site = self.located(binding)
        guarded = (it for it in self.graph.in_file[binding.file] if self._is_beside(it, site))
        # Looking for a submodule would import its package.
        modules = {
            it.module if package_of(it.module) == package_of(it.owner) else package_of(it.module)
            for it in guarded
        }
        return asking_piece(file, site, sorted(modules))

    def _is_beside(self, binding: Binding, site: Site) -> bool:
        return self.located(binding)[1].node in site.block

    def _add_edits(
        self, change: Change, avoided: Collection[str], pieces: Mapping[Binding, Piece]
    ) -> None:
        """`pieces` are for those imports that do not move in the usual way."""
        by_file: dict[ImportingFile, list[Binding]] = {}
        for binding in change.bindings:
            by_file.setdefault(self.located(binding)[0], []).append(binding)
        lost = self._submodules.lost(set(change.bindings))
        for package in sorted(lost):
            by_file.setdefault(self.file_of(self.hazards.file_of(package), package), [])
        for file, bindings in by_file.items():
            for binding in bindings:
                self._check(file, file.site_of(binding), binding)
            lazy = [it for it in bindings if it not in pieces and self._can_be_lazy(it)]
            self._add_lazy(change, file, lazy)
            moved = {
                it: pieces.get(it) or piece_of(file, file.site_of(it))
                for it in bindings
                if it not in lazy
            }
            bound = {*file.uses.rebound, *(site.name for site in file.sites)}
            submodules = lost.get(file.module, set()) - bound if file.is_package else set()
            if not lazy:
                change.edits += unlisting_edits(file, {file.site_of(it).alias for it in moved})
            if moved or submodules:
                self._add_moved(change, file, moved, submodules, "typing" in avoided)

    def _add_lazy(self, change: Change, file: ImportingFile, bindings: Sequence[Binding]) -> None:
        if not bindings:
            return
        sites = list(map(file.site_of, bindings))
        if self._has_keyword(file.source.file):
            change.edits += keyword_edits(file.source, sites)
        else:
            modules, first = {it.module for it in bindings}, min(it.line for it in bindings)
            change.edits += list_edits(file, modules, first)
        change.needs_lazy_imports = True
        change.served += [(file.module, site.name) for site in sites]

    def _add_moved(
        self,
        change: Change,
        file: ImportingFile,
        moved: Mapping[Binding, Piece],
        submodules: Collection[str],
        avoids_typing: bool,
    ) -> None:
        hazards, taken = self.hazards, self.hazards.taken_from(file)
        names = {name for piece in moved.values() for name in piece.names}
        check_unread(file, names, hazards.are_annotations_read, taken)
        served = frozenset(
            name
            for binding, piece in moved.items()
            for name in piece.names
            # A server or a pickle may ask for a name that is imported only to be there.
            if hazards.is_exported(file, name, binding)
            or (binding.attribute and not (piece.guard or file.mentions(name)))
        )
        is_starred = "*" in taken or (file.is_package and bool(served))
        service = Service(served, frozenset(submodules), LISTING in taken, is_starred)
        style = Style(
            hazards.is_typed or bool(file.annotations),
            hazards.oldest_python(file.source.file) >= GENERIC_LISTS,
            "typing" in self.graph.self_ms and not avoids_typing,
        )
        change.edits += Mover(file, moved.values(), self.graph.survey.calls).edits(service, style)
        change.served += [(file.module, name) for name in sorted({*served, *submodules})]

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

    def _warnings(self, change: Change) -> Iterator[str]:
        located = [self.located(binding) for binding in change.bindings]
        # Only an import that was asked for, or that has a condition, gets this far with one.
        own = (binding for binding in change.bindings if binding.file in self.project.files)
        objections = dict.fromkeys(map(str, filter(None, map(self.judge.objection, own))))
        yield from (f"{AT_RISK}{text}." for text in list(objections)[:MOST_NAMED])
        if patched := {
            f"{file.module}.{site.name} ({test})": None
            for file, site in located
            if (test := self.hazards.replaced_at(file, site.name))
            and test.file in self.project.tests
        }:
            yield f"Tests patch {some_of(patched)}."
        if idle := {str(it.place): None for it in change.bindings if self.judge.is_dropped(it)}:
            yield f"Nothing uses what is imported at {some_of(idle)}, so it is never loaded now."
        yield "If a deferred module is missing, its ImportError now comes at its first use."
        if any(is_installed(self.project.source_of(file.source.file)) for file, _ in located):
            yield INSTALLED
