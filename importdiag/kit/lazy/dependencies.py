"""The files of the target's dependencies, and which of their imports can be edited at all."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cache

from importdiag.fixes.change import Obstacle
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.import_graph import Node
from importdiag.fixes.project import Project
from importdiag.fixes.survey import Binding, Effect, Place
from importdiag.kit.lazy.module_file import ModuleFile
from importdiag.model.paths import absolute_path, is_installed, is_standard


def without_installed(project: Project) -> Project:
    """For a kit, an installed package is a dependency even if it is the target."""
    files = {file for file in project.files if not is_installed(file)}
    return Project(project.process, files, project.entry_packages, ())


def files_of_dependencies(project: Project) -> dict[str, str]:
    """By module. One that is loaded under two names is left out, as one edit cannot suit both."""
    process, modules = project.process, dict[str, set[str]]()
    for row in process.imports:
        file = absolute_path(row.origin or "", process.folder)
        is_plain = file.endswith(".py") and not (row.by_hand or row.at_start_up or row.error)
        if is_plain and not is_standard(file) and file not in project.files:
            modules.setdefault(file, set()).add(row.name)
    return {min(names): file for file, names in modules.items() if len(names) == 1}


class Dependencies:
    def __init__(self, hazards: Hazards) -> None:
        self._hazards, self._graph = hazards, hazards.graph
        self.files = files_of_dependencies(hazards.project)
        self.file_of, self._text_of = cache(self._file_of), cache(hazards.text_of)
        survey, self._searched = self._graph.survey, set[str]()
        self._taken = {(it.module, name) for it in survey.requests for name in it.names}

    def _file_of(self, module: str) -> ModuleFile:
        """Raises Obstacle if it is not to be edited."""
        if module not in self.files:
            raise Obstacle(f"{module} is not a dependency's Python file")
        file = ModuleFile(self._hazards.sources.of(self.files[module]), module)
        if file.why_left_alone:
            raise Obstacle(file.why_left_alone)
        return file

    def can_edit(self, module: str) -> bool:
        try:
            return module in self.files and bool(self.file_of(module))
        except Obstacle:
            return False

    def imports(self) -> set[Binding]:
        named = (it for bindings in self._graph.named.values() for it in bindings)
        return {it for it in named if self.files.get(it.owner) == it.file}

    def check(self, binding: Binding) -> None:
        """Raises Obstacle if it must stay, whatever it imports."""
        file, graph = self.file_of(binding.owner), self._graph
        site = file.site_of(binding)
        file.check(site)
        name, is_a_module = site.name, binding.target in graph.self_ms or not binding.attribute
        if file.is_there_for_itself(site, is_a_module, (binding.owner, name) in self._taken):
            raise file.obstacle(binding.line, f"imports {site.alias.name} only for its effect")
        if name in file.submodules and binding.target != f"{binding.owner}.{name}":
            raise file.obstacle(binding.line, f"hides the submodule {name} behind that name")
        has_failed = binding.module not in graph.self_ms or binding.place in graph.survey.unsure
        if has_failed and not site.is_only_under_if:
            raise file.obstacle(binding.line, "tries an import that may fail")
        # The standard library looks there for one name, such as that of a dataclass's field.
        for reader in sorted(graph.survey.namespace_readers.get(binding.file, ())):
            if not (is_standard(reader) or reader.startswith("<")):
                raise Obstacle(f"{reader} reads all the names of {binding.owner}")
        if binding.attribute and (setter := self._rebound_at(binding)):
            raise Obstacle(f"{setter} gives {binding.target} another value")

    def _rebound_at(self, binding: Binding) -> Place | None:
        file = self.files.get(binding.module, "")
        text = self._text_of(file) if file else ""
        match = "global " in text and re.search(rf"\sglobal [\w, ]*\b{binding.attribute}\b", text)
        if match:
            return Place(file, 1 + text.count("\n", 0, match.end()))
        return self._hazards.rebound_at(binding.module, binding.attribute)

    def taken_for_granted(
        self, submodules: Collection[str], loaded: Collection[Node]
    ) -> Iterator[Effect]:
        """Those that some file may use without importing them, and that are not served to it."""
        endings: dict[str, list[str]] = {}
        for module in submodules:
            package, _, name = module.rpartition(".")
            if self.can_edit(package):
                if line := self.file_of(package).line_relying_on(name):
                    yield Effect(module, Place(self.files[package], line), "submodule", "", "")
                continue
            # These are cheap, and any file may rely on one.
            if package in loaded and self._hazards.is_standard(module):
                yield Effect(module, Place("", 0), "submodule", "", "")
                continue
            if module not in self._searched:
                self._searched.add(module)
                endings.setdefault(".".join(module.split(".")[-2:]), []).append(module)
        parents = {ending.partition(".")[0] + "." for ending in endings}
        files = (*self.files.values(), *self._hazards.program_texts) if endings else ()
        for file in files:
            text = self._text_of(file)
            for parent in (it for it in parents if it in text):
                found = {it[0]: it.start() for it in re.finditer(rf"{re.escape(parent)}\w+", text)}
                for ending in found.keys() & endings.keys():
                    if not re.search(rf"(?:import|from) [\w., ]*{re.escape(ending)}\b", text):
                        place = Place(file, 1 + text.count("\n", 0, found[ending]))
                        yield from (
                            Effect(it, place, "submodule", "", "") for it in endings[ending]
                        )
