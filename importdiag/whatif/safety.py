"""Tries whether a change breaks anything: the target, a later use of its imports, or the tests."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from importdiag.fixes.change import Change, Edit
from importdiag.fixes.deferring.planning import Planner, some_of
from importdiag.model.report import VERIFY_FAILS
from importdiag.timing.timed_run import Timing
from importdiag.whatif.outputs import difference
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import Variant
from importdiag.whatif.verifying import Verifier
from importdiag.whatif.written import Writes, incomparable, lasting, other_writes

STREAMS = ("output", "standard error")
# A run is called different only once this many plain runs have shown what varies by itself.
PLAIN_RUNS = 3
MOST_IN_CYCLES = 12


class Failure(NamedTuple):
    error: str
    error_type: str | None = None


class Effects(NamedTuple):
    output: tuple[str, str]
    written: Writes


class Safety:
    def __init__(self, runs: Runs, planner: Planner, verifier: Verifier | None) -> None:
        """The plain target has just been rehearsed."""
        self._runs, self._planner, self.verifier = runs, planner, verifier
        self._plain = [self._effects_of(runs.plain)]
        self._verified: dict[tuple[Edit, ...], Failure | None] = {}
        # As a server does that starts in a module's body. Finding that out once is dear enough.
        self._hangs_when_imported = False

    def rehearse(self, variant: Variant) -> Failure | None:
        timing = self._runs.run(variant.rehearse)
        failure = self.blamed(timing) if timing.status != "ok" else None
        failure = failure or self._other_effects(variant) or self._on_first_use(variant)
        if failure and variant.sandbox:
            variant.sandbox.reset()  # Its copies may be large, and it will not run again.
        return failure

    def blamed(self, timing: Timing) -> Failure:
        """A target that has begun to fail by itself must not have that blamed on the change."""
        self._runs.run_plain()
        return Failure(timing.error or timing.status, timing.error_type)

    def _effects_of(self, variant: Variant) -> Effects:
        return Effects(variant.output(), lasting(variant.written, self._planner.project.root))

    def _other_effects(self, variant: Variant) -> Failure | None:
        changed, runs = self._effects_of(variant), self._runs
        # The first plain run comes after the changed one, so that a clock has had its tick.
        for count in range(PLAIN_RUNS):
            if count:
                runs.run_plain(runs.plain.rehearse)
                self._plain.append(self._effects_of(runs.plain))
            if not (failure := self._compared(changed)):
                if paths := incomparable([each.written for each in self._plain]):
                    warning = f"What it writes to {some_of(paths)} could not be compared."
                    variant.change.warnings.append(warning)
                return None
            if count and len(self._plain) >= PLAIN_RUNS:
                break
        return failure

    def _compared(self, changed: Effects) -> Failure | None:
        settings = self._runs.settings
        for at, stream in enumerate(STREAMS):
            plain = [each.output[at] for each in self._plain]
            if how := difference(plain, changed.output[at], bool(settings.until_port)):
                return Failure(f"the target's {stream} differs from a plain run's: {how}")
        is_cut_off = bool(settings.until_port or settings.until_text)
        how = other_writes([each.written for each in self._plain], changed.written, is_cut_off)
        return Failure(how) if how else None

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
                self._verified[key] = Failure(VERIFY_FAILS + timing.error, timing.error_type)
        return self._verified.get(key)
