"""The imports of own code that a run never used, and the fewest that carry their cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from importdiag.analysis.own_code import STATEMENT
from importdiag.fixes.change import Change, Needed, Obstacle
from importdiag.fixes.deferring.find_spec import CONDITION
from importdiag.fixes.deferring.judging.judge import Doubt
from importdiag.fixes.deferring.planning import AT_RISK, Planner, some_of
from importdiag.fixes.import_graph import ImportGraph, Node
from importdiag.fixes.survey import Binding, Place
from importdiag.model.imports import package_of
from importdiag.model.report import UnusedImport
from importdiag.model.units import counted

# An edit earns its place in the patch by saving this much, in ms or as a share of the whole.
EDIT_WORTH_MS, EDIT_WORTH_SHARE = 0.5, 0.015
# But together, the edits that are dropped may cost no more than this share of the saving.
MOST_GIVEN_UP = 0.08
# A longer edit must save more.
LINES_OF_AN_EDIT = 4
MOST_NAMED = 8
# Looking for side effects means parsing files. Beyond this many rows, none saves anything much.
MOST_EXAMINED = 40


def unused_imports(planner: Planner) -> list[UnusedImport]:
    """Each module's time goes to one statement: the innermost unused one that first led to it."""
    project = planner.project
    graph = ImportGraph(project.process.imports, planner.graph.survey)
    by_statement: dict[tuple[Place, str], list[Binding]] = defaultdict(list)
    for binding in (it for file in project.files for it in graph.in_file.get(file, ())):
        # The code of -c often has several statements on its one line.
        is_apart = binding.attribute or binding.file == STATEMENT
        by_statement[binding.place, binding.module if is_apart else ""].append(binding)
    order = {place: at for at, place in enumerate(graph.at_place)}
    statements = [
        bindings
        for bindings in sorted(by_statement.values(), key=lambda each: order[each[0].place])
        if all(graph.survey.name_of(it) and it not in graph.used for it in bindings)
    ]
    deferred = {binding for bindings in statements for binding in bindings}
    counted_already: set[Node] = set(graph.reached(deferred))
    total_ms = {
        row.name: row.total_ms for row in project.process.imports if row.name in graph.self_ms
    }
    rows = []
    for bindings in statements:
        brought = graph.reached_from(bindings, deferred, counted_already)
        counted_already.update(brought)
        modules = dict.fromkeys(map(planner.hazards.module_behind, bindings))
        row = UnusedImport(bindings[0].module, *bindings[0].place, round(graph.ms_of(brought), 3))
        if len(modules) == 1 or not bindings[0].attribute:
            row.module = max(modules, key=lambda name: total_ms.get(name, 0))
        row.names = [graph.survey.name_of(binding) or "" for binding in bindings]
        rows.append((row, bindings))
    rows.sort(key=lambda pair: -pair[0].ms)
    for row, bindings in rows[:MOST_EXAMINED]:
        row.side_effect = next(filter(None, map(planner.side_effect, bindings)), None)
    return [row for row, _ in rows]


def carrying(
    graph: ImportGraph, candidates: Collection[Binding], lines: Mapping[Binding, int]
) -> dict[Binding, float]:
    """Those of the candidates that are worth an edit, each with what it keeps from loading.
    `lines` has the length of each edit, where that is known."""
    needed: set[Node] = set(graph.reached(candidates))
    kept = {it for it in candidates if it.owner in needed and it not in needed}
    whole_ms = graph.ms_of(graph.everything.keys() - needed)
    worth_ms, spare_ms = max(EDIT_WORTH_MS, EDIT_WORTH_SHARE * whole_ms), MOST_GIVEN_UP * whole_ms

    def brought_by(binding: Binding) -> Collection[Node]:
        return graph.reached_from([binding], kept, needed)

    costs = {binding: graph.ms_of(brought_by(binding)) for binding in sorted(kept)}
    # A module stays out only if every statement that imports it is edited.
    edits: dict[float, dict[Place, float]] = defaultdict(dict)
    for binding, ms in costs.items():
        edits[ms][binding.place] = max(1, lines.get(binding, 0) / LINES_OF_AN_EDIT)
    sizes = {binding: sum(edits[ms].values()) for binding, ms in costs.items()}
    for binding in sorted(costs, key=lambda it: costs[it] / sizes[it]):
        ms = graph.ms_of(brought := brought_by(binding))
        if ms <= min(spare_ms, worth_ms * sizes[binding]):
            spare_ms -= ms
            needed.update(brought)
            kept.remove(binding)
    left = {it: graph.ms_of(brought_by(it)) for it in sorted(kept) if it not in needed}
    return {binding: ms for binding, ms in left.items() if ms}


def _saving(change: Change) -> float:
    return change.expected_ms


class UnusedDeferral:
    """Defers them all together. Where one must stay, those beneath it take its place."""

    def __init__(self, planner: Planner) -> None:
        self.is_cut_short = False
        self._planner, self._graph = planner, planner.graph
        self._own = {
            binding
            for bindings in self._graph.named.values()
            for binding in bindings
            if planner.project.owns(binding.file)
        }
        self._candidates = set(self._own)
        # The length of the edit for each import that nothing speaks against.
        self._cleared: dict[Binding, int] = {}
        # A change for each import that would have carried some of the saving, with its obstacle.
        self._held_back: dict[Place, Change] = {}
        self._doubts: dict[Binding, Doubt] = {}
        self.costs: dict[Binding, float] = {}

    def leave_out(self, bindings: Iterable[Binding]) -> None:
        for binding in bindings:
            self._candidates.difference_update(self._planner.along_with(binding))

    def by_edit(self, bindings: Iterable[Binding]) -> list[list[Binding]]:
        """Costliest first, and grouped by the edit that puts them off."""
        groups: dict[object, list[Binding]] = {}
        for binding in sorted(bindings, key=lambda each: -self.costs.get(each, 0)):
            groups.setdefault(min(self._planner.along_with(binding)), []).append(binding)
        return list(groups.values())

    def plan(self, may_go_on: Callable[[], bool] = lambda: True) -> Change:
        """Reads the files of the costliest first, for as long as it may."""
        while True:
            self.costs = carrying(self._graph, self._candidates, self._cleared)
            unchecked = [binding for binding in self.costs if binding not in self._cleared]
            if not unchecked:
                return self.change_of(self.costs)
            for binding in sorted(unchecked, key=lambda each: -self.costs[each]):
                if not may_go_on():
                    self._candidates.intersection_update(self._cleared)
                    self.is_cut_short = True
                    break
                if obstacle := self._planner.objection(binding):
                    self._hold_back(binding, obstacle)
                else:
                    self._cleared[binding] = self._planner.lines_added_for(binding)

    def _hold_back(self, binding: Binding, obstacle: Obstacle) -> None:
        self._candidates.discard(binding)
        change = self.title_only([binding])
        change.obstacle, change.is_futile = str(obstacle), isinstance(obstacle, Needed)
        self._held_back.setdefault(binding.place, change)
        self._doubts.update({binding: obstacle} if isinstance(obstacle, Doubt) else {})

    def worth_naming(self, least_ms: float) -> list[Change]:
        """The changes that need a person's judgement, and the costliest imports that must stay."""
        possible = (*self._despite_doubts(), *self._with_find_spec())
        timed = [it for it in possible if it.edits and it.expected_ms >= least_ms]
        places = {binding.place for change in timed for binding in change.bindings}
        held = (change for place, change in self._held_back.items() if place not in places)
        costly = sorted(
            (it for it in held if it.expected_ms >= least_ms), key=_saving, reverse=True
        )
        # An import that stays for an effect keeps all those that lead to it, for the same reason.
        by_reason = {change.obstacle: change for change in costly}
        return [*timed, *sorted(by_reason.values(), key=_saving, reverse=True)[:MOST_NAMED]]

    def _despite_doubts(self) -> Iterator[Change]:
        if kept := carrying(self._graph, self._doubts, {}):
            change = self.change_of(kept)
            reasons = dict.fromkeys(str(self._doubts[binding]) for binding in kept)
            change.condition = f"Nothing needs this before the first use: {'; '.join(reasons)}."
            change.warnings = [it for it in change.warnings if not it.startswith(AT_RISK)]
            yield change

    def _with_find_spec(self) -> Iterator[Change]:
        """For each package that is still loaded, though only guarded imports ask for it."""
        planner, graph = self._planner, self._graph
        needed, by_package = graph.reached(self.costs), defaultdict[str, list[Binding]](list)
        for binding in sorted(self._own.intersection(needed) - graph.used):
            if "try:" in planner.hazards.text_of(binding.file) and binding.module in needed:
                with suppress(Obstacle):
                    if planner.located(binding)[1].around and not planner.judge.objection(binding):
                        planner.asking(binding)
                        by_package[package_of(binding.module)].append(binding)
        for package, bindings in by_package.items():
            with suppress(Obstacle):
                title = f"look for {package} with find_spec, and import it on first use"
                change = planner.change(title, bindings, asking=bindings)
                change.condition = CONDITION.format(package)
                yield change

    def title_only(self, bindings: Collection[Binding]) -> Change:
        first = min(bindings)
        module = self._planner.hazards.module_behind(first)
        ms = max(self.costs.get(binding, 0) for binding in bindings)
        return Change(f"defer the import of {module} in {first.owner}", ms, bindings=[*bindings])

    def change_of(self, bindings: Collection[Binding]) -> Change:
        costliest = sorted(bindings, key=lambda binding: -self.costs.get(binding, 0))
        modules = dict.fromkeys(map(self._planner.hazards.module_behind, costliest))
        title = f"defer the import of {some_of(modules)}"
        if len(places := {binding.place for binding in bindings}) > 1:
            title += f" ({counted(len(places), 'statement')})"
        try:
            return self._planner.change(title, bindings)
        except Obstacle as obstacle:
            return Change(title, obstacle=str(obstacle))
