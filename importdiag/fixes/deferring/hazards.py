"""What could go wrong unseen if an import were put off."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property

from importdiag.capture.source.parsing import read_source
from importdiag.fixes.deferring.annotations import READS_ANNOTATIONS
from importdiag.fixes.deferring.importing_file import ImportingFile, Site
from importdiag.fixes.deferring.readers import LISTING, names_taken, replaced_names
from importdiag.fixes.deferring.registrations import Registration, objects_made, registration_in
from importdiag.fixes.import_graph import ImportGraph, is_in_any
from importdiag.fixes.project import Project
from importdiag.fixes.source import Source, Sources, last_line
from importdiag.fixes.survey import Binding, Place
from importdiag.model.imports import package_of
from importdiag.model.paths import absolute_path

KEPT_ON_PURPOSE = re.compile(r"#.*(noqa(?!: *E402\s*$)|unused-?import|W0611|side.effect)", re.I)


class Hazards:
    def __init__(self, graph: ImportGraph, project: Project, sources: Sources) -> None:
        self._graph, self._project, self._sources = graph, project, sources
        self.taken_from, self.registration = cache(self._taken_from), cache(self._registration)
        self._replaced = cache(lambda module: replaced_names(module, project.texts, project.tests))

    def file_of(self, module: str) -> str:
        return absolute_path(self._graph.origins.get(module, ""), self._project.process.folder)

    def is_own(self, module: str) -> bool:
        return self.file_of(module) in self._project.files

    def module_behind(self, binding: Binding) -> str:
        return binding.target if binding.target in self._graph.self_ms else binding.module

    def _own_source(self, module: str) -> Source | None:
        return self._sources.get(self.file_of(module)) if self.is_own(module) else None

    def _with_imports(self, module: str) -> tuple[Source, dict[str, str]] | None:
        """Its source, and the module behind each name that it imports."""
        file = self.file_of(module)
        if not (file.endswith(".py") and (source := self._sources.get(file))):
            return None
        return source, {
            site.name: self.module_behind(binding)
            for site in ImportingFile(source, module, False).sites
            for binding in self._graph.at_place.get(Place(file, site.node.lineno), ())
            if site.alias.name == (binding.attribute or binding.module)
        }

    def _registration(self, module: str) -> Registration | None:
        read = self._with_imports(module)
        return read and registration_in(*read, self._own_source)

    def _objects_made(self, module: str) -> dict[str, Registration]:
        if not (read := self._with_imports(module)):
            return {}
        source, imported = read
        others = {
            name: it
            for name, it in imported.items()
            if package_of(it) not in sys.stdlib_module_names
        }
        return objects_made(source, others)

    def _lost_without(self, binding: Binding) -> str | None:
        """If an import that nothing uses were gone, and with it the own modules beneath it."""
        only_beneath = self._graph.avoided({binding})
        for module in (self.module_behind(binding), *sorted(filter(self.is_own, only_beneath))):
            if found := self.registration(module):
                return _tells_of(module, found)
            for found in self._objects_made(module).values() if self.is_own(module) else ():
                return _tells_of(module, found, "may register")
        return None

    def _taken_from(self, file: ImportingFile) -> set[str]:
        """The names that others took from a module, and those that they may take."""
        module, path, project = file.module, file.source.file, self._project
        taken = {LISTING} if "sys.modules[__name__]" in file.source.text else set()
        if module == "__main__":
            return taken
        survey = self._graph.survey
        taken |= {name for it in survey.requests if it.module == module for name in it.names}
        taken |= {it.dotted for it in survey.uses if it.file == path != it.origin.place.file}
        texts = dict(project.texts)
        if path not in project.files:
            siblings = map(self.file_of, self._graph.modules_in([package_of(module)]))
            texts |= {
                os.path.realpath(each): read_source(each)
                for each in siblings
                if each.endswith(".py")
            }
        texts.pop(project.source_of(path), None)
        folder = os.path.dirname(project.source_of(path)) if file.is_package else None
        return taken | names_taken(module, folder, texts)

    def is_asked_for(self, file: ImportingFile, name: str) -> bool:
        return name in file.listed or name in self.taken_from(file)

    def is_exported(self, file: ImportingFile, name: str, binding: Binding) -> bool:
        is_offered = not file.mentions(name) or is_in_any(binding.module, [file.module])
        is_asked_for = self.is_asked_for(file, name) or self.is_asked_for(file, LISTING)
        return is_asked_for or (file.is_package and is_offered)

    def side_effect(self, file: ImportingFile, site: Site, binding: Binding) -> str | None:
        """Why the import seems to be there for one. No use of its name would bring it back."""
        module, name = self.module_behind(binding), site.name
        # A use of `a` does not show that `import a.b` is wanted for its name.
        spelled = site.alias.name if not (binding.attribute or site.alias.asname) else name
        is_spelled = len(re.findall(rf"\b{re.escape(spelled)}\b", file.source.text)) > 1
        if file.mentions(name) and is_spelled:
            return None
        if not self.is_exported(file, name, binding):
            if reason := self._lost_without(binding):
                return reason
        elif self.is_own(module):
            if found := self.registration(module):
                return _tells_of(module, found)
            found = self._objects_made(module).get(binding.attribute)
            if found and name not in self.taken_from(file):
                return _tells_of(module, found, "may register")
        if name == spelled and self.is_asked_for(file, name):
            return None
        # A package's own submodule would be its attribute without the statement too.
        if file.is_package and binding.attribute and module != f"{file.module}.{name}":
            return None
        lines = file.source.lines[site.node.lineno - 1 : last_line(site.node)]
        if name.startswith("_") or any(map(KEPT_ON_PURPOSE.search, lines)):
            return f"its file never uses {spelled}, and keeps it on purpose"
        return None

    def replaced_at(self, file: ImportingFile, name: str) -> Place | None:
        return self._replaced(file.module).get(name)

    @cached_property
    def are_annotations_read(self) -> bool:
        texts, tests = self._project.texts.items(), self._project.tests
        return any(READS_ANNOTATIONS.search(text) for file, text in texts if file not in tests)

    def registering(self, avoided: Collection[str], bindings: Iterable[Binding]) -> Iterator[str]:
        """Of the own modules that are put off, and the dependencies that own code names."""
        own = sorted(filter(self.is_own, avoided))
        for module in own:
            # What goes into a module that is put off as well is missed by nobody meanwhile.
            if (found := self.registration(module)) and found.into not in own:
                yield _tells_of(module, found)
        for module in sorted(set(map(self.module_behind, bindings)).difference(own)):
            package = package_of(module)
            is_read = module in avoided and package not in sys.stdlib_module_names
            found = self.registration(module) if is_read else None
            if found and package_of(found.into or "") != package:
                yield _tells_of(module, found)


def _tells_of(module: str, found: Registration, verb: str = "registers") -> str:
    return f"{module} {verb} something when imported ({found.name}, at {found.place})"
