"""Tries whether a change breaks anything: the target, a later use of its imports, or the tests."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from importdiag.fixes.change import Change, Edit
from importdiag.fixes.deferring.planning import Planner
from importdiag.timing.timed_run import Timing
from importdiag.whatif.outputs import difference
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import Variant
from importdiag.whatif.verifying import Verifier

STREAMS = ("output", "standard error")
# Outputs are called different only once this many plain runs have shown what varies by itself.
PLAIN_OUTPUTS = 3
MOST_IN_CYCLES = 12


class Failure(NamedTuple):
    error: str
    error_type: str | None = None


class Safety:
    def __init__(self, runs: Runs, planner: Planner, verifier: Verifier | None) -> None:
        """The plain target has just been rehearsed."""
        self._runs, self._planner, self.verifier = runs, planner, verifier
        self._outputs = [runs.plain.output()]
        self._verified: dict[tuple[Edit, ...], Failure | None] = {}
        # As a server does that starts in a module's body. Finding that out once is dear enough.
        self._hangs_when_imported = False

    def rehearse(self, variant: Variant) -> Failure | None:
        timing = self._runs.run(variant.rehearse)
        if timing.status != "ok":
            return self.blamed(timing)
        return self._other_output(variant) or self._on_first_use(variant)

    def blamed(self, timing: Timing) -> Failure:
        """A target that has begun to fail by itself must not have that blamed on the change."""
        self._runs.run_plain()
        return Failure(timing.error or timing.status, timing.error_type)

    def _other_output(self, variant: Variant) -> Failure | None:
        changed, runs = variant.output(), self._runs
        # The first plain run comes after the changed one, so that a clock has had its tick.
        for count in range(PLAIN_OUTPUTS):
            if count:
                runs.run_plain(runs.plain.rehearse)
                self._outputs.append(runs.plain.output())
            if not (failure := self._compared(changed)):
                return None
            if count and len(self._outputs) >= PLAIN_OUTPUTS:
                break
        return failure

    def _compared(self, changed: Sequence[str]) -> Failure | None:
        is_cut_off = bool(self._runs.settings.until_port)
        for at, stream in enumerate(STREAMS):
            plain = [output[at] for output in self._outputs]
            if how := difference(plain, changed[at], is_cut_off):
                return Failure(f"the target's {stream} differs from a plain run's: {how}")
        return None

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
        importers = {binding.owner for binding in change.bindings} - {"__main__"}
        plan: dict[str, Sequence[object]] = {
            "search_path": self._planner.project.process.search_path,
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

    def verify(self, change: Change) -> Failure | None:
        """Passes if there is no command to verify with."""
        key = tuple(change.edits)
        if self.verifier and key not in self._verified:
            timing = self.verifier.run(self._runs.sources.edited(change.edits))
            self._verified[key] = None
            if timing.error:
                self._verified[key] = Failure(f"--verify fails: {timing.error}", timing.error_type)
        return self._verified.get(key)
