"""Puts off one module wherever it is imported, in dependencies too, or says what needs it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from importdiag.analysis.own_code import STATEMENT
from importdiag.fixes.candidates import MOST_TRIED, heavy_modules
from importdiag.fixes.change import Change, Needed, Obstacle
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.import_graph import is_in_any
from importdiag.fixes.survey import Binding, Place, Survey
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import is_console_script, is_standard

# Limits on what is suggested unasked.
MOST_EXPLAINED, MOST_FILES = 3, 10


def still_imported(change: Change, survey: Survey) -> str | None:
    """Reading the source cannot tell which functions are called; a run with the edits can."""
    for request in survey.requests:
        if any(is_in_any(name, change.deferred) for name in request.modules):
            where = request.origin.place.file or request.origin.owner
            return f"the target uses it anyway, which imports it in {where}"
    return None


class ModuleDeferrals:
    def __init__(self, planner: Planner) -> None:
        self._planner, self._graph, self._project = planner, planner.graph, planner.project

    def suggestions(self, covered: Collection[str], named: Collection[Binding]) -> Iterator[Change]:
        """`covered` are the modules that the unused imports of own code account for, and `named`
        the imports that have been explained already."""
        process = self._project.process
        tried, explained = [{*covered, *self._graph.avoided(named)}], 0
        # Why a dependency needs one of its own is of no use to the reader.
        of_own_code = {package_of(it.module) for each in self._graph.named.values() for it in each}
        for module in heavy_modules(process):
            is_named = any(is_in_any(it.target, [module]) for it in named)
            if is_named or module in self._project.entry_packages:
                continue
            avoided = self._graph.avoided(without=self._graph.modules_in([module]))
            # What comes only with a module that is put off already is part of that saving.
            rest = avoided.difference(*tried)
            if not is_worth_showing(self._graph.ms_of(rest), process.wall_ms):
                continue
            change = self.of([module], is_asked_for=False)
            if not change.obstacle and len(tried) <= MOST_TRIED:
                tried.append(avoided)
                yield change
            elif change.obstacle and module in of_own_code and explained < MOST_EXPLAINED:
                explained += 1
                yield change

    def of(self, modules: Sequence[str], is_asked_for: bool = True) -> Change:
        names = ", ".join(modules)
        title = f"defer the import of {names}"
        try:
            bindings = self._ways_into(modules)
            self._check(bindings, modules[0], is_asked_for)
            change = self._planner.change(title, bindings)
        except Obstacle as obstacle:
            ms = self._graph.ms_of(self._graph.avoided(without=self._graph.modules_in(modules)))
            return Change(title, ms, obstacle=str(obstacle), is_futile=isinstance(obstacle, Needed))
        change.deferred = list(modules)
        if all(map(self._planner.judge.is_dropped, bindings)):
            change.title = f"drop the unused import of {names}"
        return change

    def _ways_into(self, modules: Sequence[str]) -> set[Binding]:
        graph = self._graph
        if graph.at_start_up.intersection(modules):
            raise Needed("the interpreter or a site hook imports it before the program starts")
        if not graph.survey.requests:
            raise Obstacle("the target's imports cannot be listed, as under -I, -E or -S")
        inside, bindings = graph.modules_in(modules), set[Binding]()
        others: list[Obstacle] = []
        for node in graph.reached(without=inside):
            for module in sorted(inside.intersection(graph.needs_of(node)))[:1]:
                if isinstance(node, str):
                    others.append(self._without_a_binding(node, module))
                elif node.file == STATEMENT and node.owner == "__main__":
                    raise Needed("the target's own statement imports it")
                elif is_console_script(node.file) and node.file not in self._project.files:
                    raise Needed("the command's script imports it, to run it")
                else:
                    bindings.add(node)
        # The user's own line comes first: the other imports may only follow from it.
        self._require_unused(bindings)
        if others:
            raise others[0]
        if not bindings:
            raise Needed("no import statement of the target's asks for it")
        return bindings

    def _without_a_binding(self, owner: str, module: str) -> Obstacle:
        place = self._graph.place_of(owner, module) or Place("", 0)
        requests = self._graph.survey.requests
        if any(it.origin.place == place and it.names == ("*",) for it in requests):
            return Obstacle(f"{place} imports * from it")
        where = place if place.file else owner
        return Needed(f"{where} imports it anyway, in a call that the target makes")

    def _require_unused(self, bindings: set[Binding]) -> None:
        graph = self._graph
        needed = graph.reached(bindings)
        for node, user in needed.items():
            if isinstance(node, Binding) and node in bindings and user:
                name = graph.survey.name_of(node)
                raise Needed(f"{graph.place_of(user, node)} uses {name}, and the target runs that")

    def _check(self, bindings: set[Binding], module: str, is_asked_for: bool) -> None:
        files = sorted({binding.file for binding in bindings})
        for binding in () if is_asked_for else sorted(bindings):
            if is_standard(binding.file):
                raise Needed(f"the standard library's {binding.owner} imports it too")
        looked_at = files if is_asked_for else files[:MOST_FILES]
        chosen = [binding for binding in sorted(bindings) if binding.file in looked_at]
        obstacles = list(filter(None, (self._planner.objection(it, True) for it in chosen)))
        # One file may show that it is needed anyway, whatever the others' obstacles.
        for obstacle in sorted(obstacles, key=lambda each: not isinstance(each, Needed)):
            raise obstacle
        if looked_at != files:
            raise Obstacle(f"{len(files)} files import it; --defer {module} tries anyway")
        # Last, as judging a dependency's file takes another run.
        for obstacle in () if is_asked_for else filter(None, map(self._planner.objection, chosen)):
            raise obstacle
