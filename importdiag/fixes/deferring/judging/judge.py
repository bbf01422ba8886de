"""Says why an import must stay, whichever edit would put it off."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property

from importdiag.fixes.change import Obstacle
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.deferring.judging.effects import Effects, told
from importdiag.fixes.deferring.judging.finalizers import read_at_exit
from importdiag.fixes.deferring.judging.guards import guard_of
from importdiag.fixes.import_graph import is_in_any, with_packages
from importdiag.fixes.source import last_line
from importdiag.fixes.survey import Binding, Place, Survey
from importdiag.model.imports import package_of
from importdiag.model.paths import is_standard

KEPT_ON_PURPOSE = re.compile(r"#.*(noqa(?!: *E402\s*$)|unused-?import|W0611|side.effect)", re.I)


class Doubt(Obstacle):
    """Only a dependency's effect speaks against it, and a person may know that to be harmless."""


class Judge:
    def __init__(self, hazards: Hazards, observe: Callable[[Collection[str]], Survey]) -> None:
        """`observe` runs the target again, with those files as own code."""
        self._hazards, self._graph, self._observe = hazards, hazards.graph, observe
        self._of_project = Effects(hazards, self._graph.survey, hazards.project.files)
        self._with_package, self.effect_of = cache(self._observed_with), cache(self._effect_of)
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
        is_sure = effects.is_own(effect.actor) or effect.kind == "submodule"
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
        site = self._hazards.located(binding)[1]
        yield from self._wanted_for_itself(binding)
        if (guard := self._guarded.get(binding.owner)) and self._may_be_missing(binding):
            yield f"{guard} would no longer catch an ImportError from {binding.place}"
        spellings = (binding.file, binding.owner.rpartition(".")[2])
        for place in filter(None, (self._read_at_exit.get((it, site.name)) for it in spellings)):
            yield f"{place} may use {site.name} at exit, when imports fail"
        if binding.attribute and (setter := self._hazards.rebound_at(binding)):
            yield f"{setter} gives {binding.target} another value, which a later import would get"

    def _wanted_for_itself(self, binding: Binding) -> Iterator[str]:
        """An import that nothing uses may act in native code, or inside a dependency, unseen."""
        file, site = self._hazards.located(binding)
        module, is_dropped = self._hazards.module_behind(binding), self.is_dropped(binding)
        lines = file.source.lines[site.node.lineno - 1 : last_line(site.node)]
        if is_dropped and any(map(KEPT_ON_PURPOSE.search, lines)):
            yield f"{binding.place} never uses {site.alias.name}, and keeps it on purpose"
        elif is_dropped and "." in module and not self._hazards.is_own(module):
            package, avoided = package_of(module), self._graph.avoided({binding})
            is_shared = package not in avoided or self._hazards.is_imported_elsewhere(binding)
            if module in avoided and is_shared and not is_standard(self._hazards.file_of(package)):
                yield f"{binding.place} never uses {module}, which may be there to extend {package}"

    @cached_property
    def _guarded(self) -> dict[str, Place]:
        """By module, a `try` of own code that its import ran under, or would if it came first."""
        graph, guard_at, guarded = self._graph, cache(self._guard_at), dict[str, Place]()
        for module, way in graph.survey.ways.items():
            guarded.update((module, it) for it in map(guard_at, way) if it)
        for request in graph.survey.requests:
            if guard := guard_at(request.origin.place):
                *packages, owner = with_packages(request.origin.owner)
                known = {owner, *graph.reached_from(packages, (), {owner})}
                asked = {it for name in request.modules for it in with_packages(name)} - known
                for node in graph.reached_from(asked, (), known):
                    guarded.update({node: guard} if isinstance(node, str) else {})
        return guarded

    def _guard_at(self, place: Place) -> Place | None:
        is_own = place.file in self._hazards.project.files
        if is_own and re.search(r"except\b|suppress\(", self._hazards.text_of(place.file)):
            source = self._hazards.sources.get(place.file)
            if source and (guard := guard_of(source, place.line)):
                return Place(place.file, guard.lineno)
        return None

    def _may_be_missing(self, binding: Binding) -> bool:
        """Parts of the standard library are missing too, on some platforms and in some builds."""
        modules = set(self._graph.beneath(binding)) - self._graph.at_start_up
        files = map(self._hazards.file_of, modules)
        return not all(it in self._hazards.project.files and it.endswith(".py") for it in files)

    @cached_property
    def _read_at_exit(self) -> dict[tuple[str, str], Place]:
        return read_at_exit(self._hazards)
