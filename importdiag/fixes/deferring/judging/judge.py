"""Says why an import must stay, whichever edit would put it off."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial

from importdiag.fixes.change import Obstacle
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.deferring.judging.effects import Effects, told
from importdiag.fixes.deferring.judging.finalizers import read_at_exit
from importdiag.fixes.deferring.judging.guards import Guards
from importdiag.fixes.import_graph import is_in_any
from importdiag.fixes.source import last_line
from importdiag.fixes.survey import Binding, Place, Survey
from importdiag.model.imports import package_of
from importdiag.model.paths import is_absolute, is_standard

POOLS = {"concurrent.futures.thread", "concurrent.futures.process"}
KEPT_ON_PURPOSE = re.compile(r"#.*(noqa(?!: *E402\s*$)|unused-?import|W0611|side.effect)", re.I)


class Doubt(Obstacle):
    """A dependency's effect, or a child, speaks against it. A person may know it to be harmless."""


class Judge:
    def __init__(self, hazards: Hazards, observe: Callable[[Collection[str]], Survey]) -> None:
        """`observe` runs the target again, with those files as own code."""
        self._hazards, self._graph, self._observe = hazards, hazards.graph, observe
        self._of_project = Effects(hazards, self._graph.survey, hazards.project.files)
        self._with_package, self.effect_of = cache(self._observed_with), cache(self._effect_of)
        self._read_at_exit = cache(partial(read_at_exit, hazards))
        self._guards = Guards(hazards)
        self.objection = cache(self._objection)

    def _observed_with(self, package: str) -> Effects:
        """A dependency that is edited must keep the effects inside it too."""
        files = map(self._hazards.file_of, self._graph.modules_in([package]))
        own = {*self._hazards.project.files, *(it for it in files if it.endswith(".py"))}
        return Effects(self._hazards, self._observe(own), own)

    def _objection(self, binding: Binding) -> Obstacle | None:
        for reason in self._reasons(binding):
            return Obstacle(reason)
        effects = self._of_project
        if binding.file not in self._hazards.project.files:
            effects = self._with_package(package_of(binding.owner))
        if effects.why_unknown:
            return Obstacle(f"what imports do could not be observed, as {effects.why_unknown}")
        if not (effect := effects.first_of(binding, self.is_dropped(binding))):
            return None
        is_of_own_code = effects.is_own(effect.actor) and effect.kind != "program"
        is_sure = is_of_own_code or effect.kind == "submodule"
        return (Obstacle if is_sure or self.is_dropped(binding) else Doubt)(told(effect))

    def _effect_of(self, binding: Binding) -> str | None:
        """The first that was observed in the survey of own code."""
        effect = self._of_project.first_of(binding, self.is_dropped(binding))
        return told(effect) if effect else next(self._wanted_for_itself(binding), None)

    def is_dropped(self, binding: Binding) -> bool:
        """No use would bring it back. A use of `a.c` is none of `import a.b`."""
        file, site = self._hazards.located(binding)
        if "." in site.alias.name and not site.alias.asname:
            siblings = sum(it.name == site.name for it in file.sites)
            if siblings > 1 and not any(is_in_any(it, [site.alias.name]) for it in file.dotted):
                return site.name not in file.dotted
        return not (file.mentions(site.name) or self._hazards.is_exported(file, site.name, binding))

    def _reasons(self, binding: Binding) -> Iterator[str]:
        file, site = self._hazards.located(binding)
        if line := file.in_compiled_code.get(site.name):
            yield f"{Place(binding.file, line)} is compiled, and could not import {site.name}"
        if "__dict__" in self._hazards.taken_from(file):
            yield f"other code reads the __dict__ of {file.module}, which would lack {site.name}"
        relative = (it for it in self._hazards.project.process.search_path if not is_absolute(it))
        if any(relative) and self._hazards.program_has(r"chdir\("):
            yield "sys.path has a relative entry, and the program changes its folder"
        yield from self._wanted_for_itself(binding)
        if (guard := self._guards.of_modules.get(binding.owner)) and self._may_be_missing(binding):
            yield f"{guard} would no longer catch an ImportError from {binding.place}"
        # After the main thread's end, only these fail to import.
        has_pool = not POOLS.isdisjoint(self._graph.beneath(binding))
        for is_any_time in (False, True)[: 1 + has_pool]:
            read = self._read_at_exit(is_any_time)
            spellings = (binding.file, binding.owner.rpartition(".")[2])
            for place in filter(None, (read.get((it, site.name)) for it in spellings)):
                yield f"{place} may use {site.name} at exit, when its import would fail"
        if binding.attribute and (
            setter := self._hazards.rebound_at(binding.module, binding.attribute)
        ):
            yield f"{setter} gives {binding.target} another value, which a later import would get"

    def _wanted_for_itself(self, binding: Binding) -> Iterator[str]:
        """An import that nothing uses may act in native code, or inside a dependency, unseen."""
        file, site = self._hazards.located(binding)
        module, is_dropped = self._hazards.module_behind(binding), self.is_dropped(binding)
        lines = file.source.lines[site.node.lineno - 1 : last_line(site.node)]
        if is_dropped and any(map(KEPT_ON_PURPOSE.search, lines)):
            yield f"{binding.place} never uses {site.alias.name}, and keeps it on purpose"
        elif is_dropped and binding.attribute and site.name in file.in_arguments:
            yield f"a string in {binding.file} names {site.name}, which may be looked up by it"
        elif is_dropped and "." in module and not self._hazards.is_own(module):
            package, avoided = package_of(module), self._graph.avoided({binding})
            is_shared = package not in avoided or self._hazards.is_imported_elsewhere(binding)
            if module in avoided and is_shared and not is_standard(self._hazards.file_of(package)):
                yield f"{binding.place} never uses {module}, which may be there to extend {package}"

    def _may_be_missing(self, binding: Binding) -> bool:
        """Parts of the standard library are missing too, on some platforms and in some builds."""
        modules = set(self._graph.beneath(binding)) - self._graph.at_start_up
        files = map(self._hazards.file_of, modules)
        return not all(it in self._hazards.project.files and it.endswith(".py") for it in files)
