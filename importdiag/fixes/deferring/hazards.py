"""What the project's other files do with a module and its names."""

from __future__ import annotations

import os
import re
from functools import cache, cached_property

from importdiag.capture.source.parsing import read_source
from importdiag.fixes.deferring.annotations import READS_ANNOTATIONS
from importdiag.fixes.deferring.importing_file import ImportingFile, Site
from importdiag.fixes.deferring.readers import (
    LISTING,
    names_taken,
    replaced_names,
    ways_of_searching,
)
from importdiag.fixes.import_graph import ImportGraph, is_in_any
from importdiag.fixes.project import OLDEST_TARGET, Project, Version
from importdiag.fixes.source import Sources
from importdiag.fixes.survey import Binding, Place
from importdiag.model.imports import package_of
from importdiag.model.paths import absolute_path, is_standard

ASSIGNED = re.compile(r"""\.(?<!self\.)(\w+) [-+|]?= |setattr\([\w.]+,\s*['"](\w+)""")
LAZY_ANNOTATIONS = (3, 14)
# These send a function to a worker with the globals that it reads.
PICKLERS = ("cloudpickle", "dill", "joblib", "loky", "ray", "pyspark", "dask", "apache_beam")


def _name_of(file: ImportingFile) -> str:
    """Other code may import a script by its file's name."""
    is_script = file.module == "__main__"
    return os.path.splitext(os.path.basename(file.source.file))[0] if is_script else file.module


class Hazards:
    def __init__(self, graph: ImportGraph, project: Project, sources: Sources, version: Version):
        self.graph, self.project, self.sources, self._version = graph, project, sources, version
        self.taken_from, self.importing_file = cache(self._taken_from), cache(self._importing_file)
        self.file_of, self.oldest_python = cache(self._file_of), cache(self._oldest_python)
        self._replaced = cache(lambda module: replaced_names(module, project.texts, project.tests))
        self.program_has = cache(self._program_has)
        self._globals = cache(self._declared_global)
        self._assigned = cache(lambda module: replaced_names(module, self.program_texts, ()))

    def _file_of(self, module: str) -> str:
        return absolute_path(self.graph.origins.get(module, ""), self.project.process.folder)

    def text_of(self, file: str) -> str:
        return self.project.texts.get(self.project.source_of(file)) or read_source(file)

    @cached_property
    def program_texts(self) -> dict[str, str]:
        """Without the tests, unless they are what runs."""
        tests = self.project.tests - set(map(self.project.source_of, self.project.files))
        return {file: text for file, text in self.project.texts.items() if file not in tests}

    def _program_has(self, pattern: str) -> bool:
        return any(map(re.compile(pattern).search, self.program_texts.values()))

    def is_own(self, module: str) -> bool:
        return self.file_of(module) in self.project.files

    def is_standard(self, module: str) -> bool:
        origin = self.graph.origins.get(module, "")
        return is_standard(origin) or (
            not os.path.isabs(origin) and not os.path.splitext(origin)[1]
        )

    def module_behind(self, binding: Binding) -> str:
        return binding.target if binding.target in self.graph.self_ms else binding.module

    def _oldest_python(self, file: str) -> Version:
        return self.project.oldest_python(file) or OLDEST_TARGET

    def _importing_file(self, file: str, module: str) -> ImportingFile:
        oldest = min(self.oldest_python(file), self._version)
        return ImportingFile(self.sources.of(file), module, oldest < LAZY_ANNOTATIONS)

    def located(self, binding: Binding) -> tuple[ImportingFile, Site]:
        file = self.importing_file(binding.file, binding.owner)
        return file, file.site_of(binding)

    def _taken_from(self, file: ImportingFile) -> set[str]:
        """The names that others took from a module, and those that they may take."""
        module, path, project = _name_of(file), file.source.file, self.project
        taken = {LISTING} if "sys.modules[__name__]" in file.source.text else set()
        survey = self.graph.survey
        taken |= {name for it in survey.requests if it.module == module for name in it.names}
        taken |= {it.dotted for it in survey.uses if it.file == path != it.origin.place.file}
        texts = dict(project.texts)
        if path not in project.files:
            siblings = map(self.file_of, self.graph.modules_in([package_of(module)]))
            texts |= {
                os.path.realpath(each): read_source(each)
                for each in siblings
                if each.endswith(".py")
            }
        texts.pop(project.source_of(path), None)
        folder = os.path.dirname(project.source_of(path)) if file.is_package else None
        program = (text for it, text in self.program_texts.items() if it in texts)
        return taken | names_taken(module, folder, texts) | ways_of_searching(module, program)

    def is_asked_for(self, file: ImportingFile, name: str) -> bool:
        is_in_a_star = not (file.has_all or name.startswith("_")) and "*" in self.taken_from(file)
        return name in file.listed or name in self.taken_from(file) or is_in_a_star

    def is_exported(self, file: ImportingFile, name: str, binding: Binding) -> bool:
        is_offered = not file.mentions(name) or is_in_any(binding.module, [file.module])
        is_asked_for = self.is_asked_for(file, name) or self.is_asked_for(file, LISTING)
        # `import a as a` is how a typed module says that it hands the name on.
        is_marked = any(it.alias.asname == it.alias.name == name for it in file.sites)
        return is_asked_for or is_marked or (file.is_package and is_offered)

    def replaced_at(self, file: ImportingFile, name: str) -> Place | None:
        return self._replaced(_name_of(file)).get(name)

    def rebound_at(self, module: str, name: str) -> Place | None:
        """Where the program assigns to the name that `from module import name` copies."""
        if place := self._globals(self.file_of(module)).get(name):
            return place
        # Searching every file for each module would take long, and few names are ever assigned to.
        return self._assigned(module).get(name) if name in self._attributes_assigned else None

    def _declared_global(self, file: str) -> dict[str, Place]:
        text = self.text_of(file) if file in self.project.files else ""
        return {
            name: Place(file, 1 + text.count("\n", 0, match.start()))
            for match in re.finditer(r"global(?<=\sglobal) (\w+(?:, *\w+)*) *[#;\n]", text)
            for name in re.findall(r"\w+", match[1])
        }

    @cached_property
    def _attributes_assigned(self) -> set[str]:
        found = (it for text in self.program_texts.values() for it in ASSIGNED.findall(text))
        return {first or second for first, second in found}

    def is_imported_elsewhere(self, binding: Binding) -> bool:
        """Whether another statement of the program imports from the same top-level package."""
        statement = re.compile(rf"(?:import|from) {re.escape(package_of(binding.module))}\b")
        return sum(len(statement.findall(text)) for text in self.program_texts.values()) > 1

    @property
    def are_annotations_read(self) -> bool:
        return self.program_has(READS_ANNOTATIONS.pattern)

    @cached_property
    def is_typed(self) -> bool:
        texts = self.program_texts.values()
        return 2 * sum(") -> " in text for text in texts) >= sum("def " in text for text in texts)

    @cached_property
    def are_functions_pickled(self) -> bool:
        """By a library that is installed, or that the project imports."""
        folder, entries = self.project.process.folder, self.project.process.search_path
        paths = (
            os.path.join(absolute_path(it, folder), name) for it in entries for name in PICKLERS
        )
        statement = re.compile(rf"(?:import|from) (?:{'|'.join(PICKLERS)})\b")
        return any(map(os.path.isdir, paths)) or any(
            map(statement.search, self.project.texts.values())
        )
