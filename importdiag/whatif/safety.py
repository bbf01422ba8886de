"""Tries whether a change breaks a run: the target's, another command's, or a later import."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from importdiag.fixes.deferring.planning import Planner
from importdiag.timing.timed_run import Timing
from importdiag.whatif.behaviour import Behaviour, Failure
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import Variant
from importdiag.whatif.workloads import Workload

MOST_IN_CYCLES = 12


class Safety:
    def __init__(self, runs: Runs, planner: Planner, workloads: Sequence[Workload] = ()) -> None:
        """The plain target has just been rehearsed."""
        self._runs, self._planner, self.workloads = runs, planner, workloads
        self.behaviour = Behaviour(runs, planner.project.root)
        # As a server does that starts in a module's body. Finding that out once is dear enough.
        self._hangs_when_imported = False

    def rehearse(self, variant: Variant) -> Failure | None:
        failure = self.behaviour.rehearse(variant) or self._on_first_use(variant)
        for workload in self.workloads:
            failure = failure or workload.tries(variant.change)
        if failure and variant.sandbox:
            variant.sandbox.reset()
        return failure

    def _on_first_use(self, variant: Variant) -> Failure | None:
        change, runs = variant.change, self._runs
        if not change.bindings or self._hangs_when_imported:
            return None
        graph, hazards = self._planner.graph, self._planner.hazards
        packages = {binding.owner.partition(".")[0] for binding in change.bindings}
        near = graph.modules_in(sorted(packages))
        later = [
            it
            for it in sorted(graph.avoided(set(change.bindings)))
            if it in near or hazards.is_own(it)
        ]
        process = self._planner.project.process
        # The import of a module that serves would never return.
        serving = {row.name for row in process.imports if row.error == "unfinished"}
        importers = {binding.owner for binding in change.bindings} - {"__main__", *serving}
        plan: dict[str, Sequence[object]] = {
            "search_path": process.search_path,
            "loaded": [module for module in graph.self_ms if module in importers],
            "in_cycles": graph.in_cycles(later)[:MOST_IN_CYCLES],
            "attributes": [
                each for each in change.served if each[0] in importers and each[0] in near
            ],
            "modules": later,
        }

        def use_in(side: Variant) -> Timing:
            return runs.run(partial(side.use_later, runs.python, plan))

        if not (later and (use := use_in(variant)).error):
            return None
        unchanged = use_in(runs.plain)
        self._hangs_when_imported = unchanged.status == "timeout"
        return None if unchanged.error else Failure(f"on first use, {use.error}", use.error_type)
