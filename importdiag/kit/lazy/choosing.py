"""Chooses the imports to defer: all that go unused, less those that something speaks against."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from importdiag.fixes.change import Obstacle
from importdiag.fixes.deferring.judging.effects import told
from importdiag.fixes.import_graph import Node
from importdiag.fixes.survey import Binding, Effect
from importdiag.kit.lazy.dependencies import Dependencies
from importdiag.kit.lazy.editing import Companions
from importdiag.kit.lazy.missing import Missing
from importdiag.kit.lazy.needs import Needs
from importdiag.model.imports import package_of

# An import that keeps less than this from loading is not worth the risk of an edit.
WORTH_MS = 1.0


class Choice(NamedTuple):
    deferred: Mapping[Binding, Companions]
    # By package, the submodules that it has to import when it is asked for them.
    submodules: Mapping[str, set[str]]


class Chooser:
    def __init__(self, needs: Needs, dependencies: Dependencies) -> None:
        self._needs, self._dependencies = needs, dependencies
        self.candidates = dependencies.imports()
        self.reasons: dict[Binding, str] = {}
        self._checked: set[Binding] = set()
        # The modules that must still be loaded when they were, each with the reason.
        self._pinned: dict[str, str] = {}
        self._in_place: dict[Binding, set[str]] = defaultdict(set)

    @property
    def lessons(self) -> int:
        """It grows with each import or module that is found to be needed."""
        return len(self.reasons) + len(self._pinned)

    def keep(self, bindings: Iterable[Binding], reason: str) -> None:
        for binding in self.candidates.intersection(bindings):
            self.candidates.remove(binding)
            self.reasons[binding] = reason

    def pin(self, modules: Iterable[str]) -> bool:
        """For those whose effects were not observed. Returns whether any is new."""
        count = len(self._pinned)
        for module in sorted(modules):
            self._pinned.setdefault(module, f"it leads to {module}, which the program needs")
        return len(self._pinned) > count

    def _pin_for(self, effects: Iterable[Effect]) -> bool:
        count = len(self._pinned)
        for effect in effects:
            if effect.actor in self._needs.self_ms:
                self._pinned.setdefault(effect.actor, told(effect))
        return len(self._pinned) > count

    def choose(self, missing: Missing, check_time: Callable[[], None]) -> Choice:
        """Where an import has to stay, those beneath it take its place. Cheap tests go first."""
        needs = self._needs
        self._pin_for(missing.of_the_process())
        while True:
            check_time()
            self._keep_the_ways()
            deferred = self._worth_deferring()
            put_off = needs.put_off(deferred)
            if self._keep_the_ways(deferred):
                continue
            effects = missing.in_tables(put_off, deferred)
            is_unsettled = (
                self._pin_for(it for it in effects if not missing.is_inside(it, put_off))
                or self._check_files(deferred)
                or self.pin(put_off.difference(missing.suspects))
                or self._keep_for_each_owner(deferred)
                or self._pin_for(missing.in_native_code(put_off, needs.reached(deferred)))
            )
            if not is_unsettled:
                lacking = self._lacking(deferred)
                relied_on = self._dependencies.taken_for_granted(lacking, needs.reached(deferred))
                if not self._pin_for(relied_on):
                    return Choice(self._with_companions(deferred, effects), self._served(lacking))

    def _worth_deferring(self) -> set[Binding]:
        needs = self._needs
        needed: set[Node] = set(needs.reached(self.candidates))
        while True:
            unused = {it for it in self.candidates if it.owner in needed and it not in needed}
            by_needs: dict[frozenset[Node], list[Binding]] = defaultdict(list)
            for binding in unused:
                by_needs[frozenset(needs.needs_of(binding)) - needed].append(binding)
            slight = [
                it
                for first, its in by_needs.items()
                if self._is_slight(first, needed)
                for it in its
            ]
            deferred = unused.difference(slight)
            # What the slight ones load may have unused imports of its own.
            more = needs.reached_from(slight, self.candidates, needed)
            needed.update(more)
            if len(more) == len(slight):
                return deferred

    def _is_slight(self, starts: Collection[Node], needed: Collection[Node]) -> bool:
        queue, seen, ms = list(starts), set(starts), 0.0
        for node in queue:
            ms += self._needs.ms_of([node])
            if ms >= WORTH_MS:
                return False
            further = [it for it in self._needs.needs_of(node) if it not in needed]
            queue += (it for it in further if it not in seen)
            seen.update(further)
        return True

    def _check_files(self, deferred: Collection[Binding]) -> bool:
        count = len(self.candidates)
        for binding in sorted(it for it in deferred if it not in self._checked):
            self._checked.add(binding)
            try:
                self._dependencies.check(binding)
            except Obstacle as obstacle:
                self.keep([binding], str(obstacle))
        return len(self.candidates) < count

    def _keep_the_ways(self, deferred: Collection[Binding] | None = None) -> bool:
        """So that each effect comes when it did. Returns whether anything changed."""
        has_changed = False
        for module in self._pinned:
            for binding in self._needs.way_to(module):
                if binding not in self.candidates:
                    continue
                if not self._can_stand_in(module, binding):
                    self.keep([binding], self._pinned[module])
                elif deferred is None or (
                    module in self._in_place[binding] and binding in deferred
                ):
                    break
                elif binding in deferred:
                    self._bring(module, binding)
                else:
                    continue
                has_changed = True
                if binding in self.candidates:
                    break
        return has_changed

    def _keep_for_each_owner(self, deferred: Collection[Binding]) -> bool:
        """A module keeps its effects also where another run imports it by itself."""
        reach, has_changed = self._needs.among(list(self._pinned), deferred), False
        for binding in sorted(deferred):
            for module in reach.of(binding, but_not=binding.owner):
                has_changed = True
                if self._can_stand_in(module, binding):
                    self._bring(module, binding)
                else:
                    self.keep([binding], self._pinned[module])
        return has_changed

    def _can_stand_in(self, module: str, binding: Binding) -> bool:
        """Inside a package, a cycle of imports may work only from its usual end."""
        return package_of(module) not in (package_of(binding.module), package_of(binding.owner))

    def _bring(self, module: str, binding: Binding) -> None:
        self._in_place[binding].add(module)
        self._needs.import_in_place(binding, module)

    def _with_companions(
        self, deferred: Collection[Binding], effects: Collection[Effect]
    ) -> dict[Binding, Companions]:
        """A first use that loads a table also loads the modules that would have filled it."""
        needs, fillers = self._needs, defaultdict[str, set[str]](set)
        for effect in effects:
            fillers[effect.home].add(effect.actor)
        reach = needs.among(sorted(set(fillers).union(*fillers.values())), deferred)
        found = {}
        for binding in sorted(deferred):
            loaded = set(reach.of(binding))
            later = set[str]().union(*(fillers.get(it, ()) for it in loaded)) - loaded
            found[binding] = Companions(
                needs.in_order(self._in_place[binding]), needs.in_order(later)
            )
        return found

    def _lacking(self, deferred: Collection[Binding]) -> list[str]:
        """The submodules that their package may now be without."""
        needs = self._needs
        later = needs.put_off(deferred).union(
            it for it in needs.self_ms if any(each in deferred for each in needs.way_to(it))
        )
        reach = needs.among(inner := sorted(it for it in later if "." in it), deferred)
        return [it for it in inner if not reach.has(it.rpartition(".")[0], it)]

    def _served(self, submodules: Iterable[str]) -> dict[str, set[str]]:
        served: dict[str, set[str]] = defaultdict(set)
        for package, _, name in (it.rpartition(".") for it in submodules):
            if self._dependencies.can_edit(package):
                served[package].add(name)
        return served
