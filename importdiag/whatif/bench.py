"""Times the changes, and puts those that help together."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import median

from importdiag.fixes.applying import combinable, combined
from importdiag.fixes.change import Change
from importdiag.fixes.deferring.by_module import still_imported
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.deferring.unused import UnusedDeferral
from importdiag.fixes.survey import survey_of
from importdiag.model.paths import is_installed
from importdiag.model.units import duration
from importdiag.timing.interleaving import run_pair
from importdiag.timing.paired import fewest_pairs
from importdiag.whatif.narrowing import Narrowing
from importdiag.whatif.runs import Runs
from importdiag.whatif.safety import Failure, Safety
from importdiag.whatif.trial import Trial, next_trial, trials_of
from importdiag.whatif.variant import Variant

log = logging.getLogger(__name__)

PAIRS_FOR_A_COMBINATION = fewest_pairs() + 1
# With room for fewer pairs than this, the largest change goes before the unused imports.
PAIRS_FOR_TWO_VERDICTS = 20


class _Broken(Exception):
    """The changed target failed, which has settled its trial."""


class Bench:
    def __init__(
        self, runs: Runs, planner: Planner, safety: Safety, tell: Callable[[str], None]
    ) -> None:
        self.runs, self.planner, self.safety, self._tell = runs, planner, safety, tell
        self.trials: list[Trial] = []
        self.combinations: list[Trial] = []
        # The changes to own code that are worth keeping, as one trial.
        self.patch: Trial | None = None
        self.in_patch: list[Trial] = []
        self._variants: dict[Trial, Variant] = {}
        self._unused: tuple[UnusedDeferral, Change] | None = None

    def offer_unused(self, unused: UnusedDeferral, together: Change) -> None:
        self._unused = unused, together

    def offer(self, changes: Sequence[Change]) -> None:
        by_title: dict[str, Change] = {}
        for change in [*([self._unused[1]] if self._unused else ()), *changes]:
            by_title.setdefault(change.title, change)
        self.trials = trials_of(list(by_title.values()), self.runs.pairs_left())

    @property
    def is_undecided(self) -> bool:
        trials = (*self.trials, *self.combinations)
        return any(trial.verdict == "inconclusive" and trial.is_open for trial in trials)

    def try_everything(self) -> None:
        has_room = self.runs.pairs_left() >= PAIRS_FOR_TWO_VERDICTS
        # Nobody is about to merge a patch to a package that is only installed.
        is_wanted = self._unused and not is_installed(self.planner.project.root)
        first = self.trials[0] if is_wanted and has_room else None
        while (trial := next_trial(self.trials, first)) and self._has_time_for(trial):
            self._advance(trial)
        self.runs.is_out_of_time = trial is not None
        for each in self.trials:
            each.conclude()
        self._choose_patch()
        others = [trial for trial in self.helping() if not self.is_of_own_code(trial.change)]
        best_first = sorted([*self.in_patch, *others], key=lambda trial: -trial.saved_ms)
        parts = combinable([trial.change for trial in best_first])
        if others and parts[1:]:
            self._time_together(parts)

    def helping(self) -> list[Trial]:
        """Best first."""
        helping = (trial for trial in self.trials if trial.verdict == "helps")
        return sorted(helping, key=lambda trial: -trial.saved_ms)

    def is_of_own_code(self, change: Change) -> bool:
        return bool(change.edits) and all(self.planner.project.owns(it.file) for it in change.edits)

    def _own_helping(self) -> list[Trial]:
        return [trial for trial in self.helping() if self.is_of_own_code(trial.change)]

    def _has_time_for(self, trial: Trial) -> bool:
        """For one more pair, and for the combinations once there are any to try."""
        helping, own = self.helping(), self._own_helping()
        combinations = (len(own) > 1) + (len(helping) > max(1, len(own)))
        reserved_s = combinations * PAIRS_FOR_A_COMBINATION * self._pair_s(helping[:1])
        return self.runs.left_s() > self._pair_s([trial]) + reserved_s

    def _pair_s(self, like: Sequence[Trial]) -> float:
        pairs = [it.baseline_ms[-1] + it.changed_ms[-1] for it in like if it.pairs]
        return pairs[0] / 1000 if pairs else 2 * self.runs.usual_s

    def _choose_patch(self) -> None:
        """Each change to own code that helps, and passes the tests with those before it."""
        for trial in self._own_helping():
            parts = [each.change for each in (*self.in_patch, trial)]
            if self._passes(trial, combined(parts, self.planner) if parts[1:] else trial.change):
                self.in_patch.append(trial)
        # A saving on top of another change is not the saving of a patch by itself.
        self.patch = next((trial for trial in self.in_patch if not trial.base), None)
        if self.in_patch and self.in_patch != [self.patch]:
            whole = self._time_together([trial.change for trial in self.in_patch])
            if whole.verdict == "helps":
                self.patch = whole

    def _passes(self, trial: Trial, change: Change) -> bool:
        if change.obstacle:
            trial.change.warnings.insert(0, f"Left out of the patch: {change.obstacle}.")
            return False
        if self.safety.verifier:
            self._tell(f"verifying: {change.title}")
        if failure := self.safety.verify(change):
            _settle_as_broken(trial, failure)
        return not failure

    def _time_together(self, changes: Sequence[Change]) -> Trial:
        self.combinations.append(trial := Trial(combined(changes, self.planner)))
        while trial.is_open and self.runs.left_s() > self._pair_s([trial]):
            self._advance(trial)
        self.runs.is_out_of_time |= trial.is_open
        trial.conclude()
        return trial

    def _advance(self, trial: Trial) -> None:
        if trial in self._variants:
            so_far = f", saves {duration(trial.saved_ms)} so far" if trial.pairs else ""
            self._tell(f"pair {trial.pairs + 1}{so_far}: {trial.change.title}")
            with suppress(_Broken):
                self._run_pair(trial)
        elif self._unused and trial.change is self._unused[1]:
            self._prepare_unused(trial, self._unused[0])
        else:
            self._tell(f"preparing: {trial.change.title}")
            self._prepare(trial)

    def _prepare(self, trial: Trial) -> None:
        variant = self._variants[trial] = self.runs.variant(self._stacked(trial))
        process = self.planner.project.process
        if failure := self.safety.rehearse(variant):
            _settle_as_broken(trial, failure)
        # In a combination, one part may keep another's file from being loaded at all.
        elif trial in self.trials and not trial.base and (reason := variant.why_not_applied()):
            trial.settled = "inconclusive", f"Not timed: {reason}."
        elif reason := still_imported(trial.change, survey_of(process, variant.surveys())):
            trial.settled = "no-effect", f"Not timed: {reason}."

    def _stacked(self, trial: Trial) -> Change:
        """An edit earns its place in the patch only by what it saves beyond the edits before it.
        The runs are quicker that way, too."""
        change, helping = trial.change, self._own_helping()
        if trial in self.trials and helping and self.is_of_own_code(change) and not change.bindings:
            base = min(helping, key=lambda each: median(each.changed_ms))
            both = combined([self._variants[base].change, change], self.planner)
            if not both.obstacle:
                trial.base = base
                change.warnings.insert(0, "It was timed on top of the patch's other changes.")
                return both
        return change

    def _prepare_unused(self, trial: Trial, unused: UnusedDeferral) -> None:
        narrowing = Narrowing(unused, self.planner, self.runs, self.safety, self._tell)
        try:
            change = narrowing.working_change(trial.change)
        finally:
            for part, failure in narrowing.broken:
                self.trials.append(broken := Trial(part))
                _settle_as_broken(broken, failure)
        if not change.edits:
            if narrowing.broken and not narrowing.unexplained:
                self.trials.remove(trial)
            elif narrowing.unexplained:
                _settle_as_broken(trial, narrowing.unexplained)
                self.runs.report.notes.append("A larger --budget would find the edits to blame.")
            else:
                trial.settled = "no-effect", "Not timed: the target imports it anyway."
            return
        if narrowing.unexplained or unused.is_cut_short:
            change.warnings.append("Some edits were left untried. A larger --budget may save more.")
        trial.change, self._variants[trial] = change, narrowing.variant_of(change)
        if reason := self._variants[trial].why_not_applied():
            trial.settled = "inconclusive", f"Not timed: {reason}."

    def _run_pair(self, trial: Trial) -> None:
        def run(variant: Variant) -> float:
            timing = self.runs.run(variant.run)
            if timing.status != "ok":
                _settle_as_broken(trial, self.safety.blamed(timing))
                raise _Broken
            return timing.ms

        base = self._variants[trial.base] if trial.base else self.runs.plain
        changed = self._variants[trial]
        plain_ms, changed_ms = run_pair(
            lambda: run(base) if trial.base else self.runs.run_plain(), lambda: run(changed)
        )
        if base.resident_mb and changed.resident_mb:
            trial.savings_mb.append(base.resident_mb - changed.resident_mb)
        log.info("pair %d: %.1f ms plain, %.1f ms changed", trial.pairs + 1, plain_ms, changed_ms)
        trial.add(plain_ms, changed_ms)


def _settle_as_broken(trial: Trial, failure: Failure) -> None:
    trial.settled, trial.error_type = ("breaks", failure.error), failure.error_type
