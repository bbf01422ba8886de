"""Times the changes, and puts those that help together."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from importdiag.fixes.applying import combinable, combined
from importdiag.fixes.change import Change
from importdiag.fixes.deferring.by_module import still_imported
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.deferring.unused import UnusedDeferral
from importdiag.fixes.survey import survey_of
from importdiag.model.units import duration
from importdiag.timing.interleaving import run_pair
from importdiag.timing.paired import fewest_pairs
from importdiag.whatif.narrowing import Narrowing
from importdiag.whatif.runs import Runs
from importdiag.whatif.safety import Failure, Safety
from importdiag.whatif.trial import Trial, next_trial, trials_of
from importdiag.whatif.variant import Variant

log = logging.getLogger(__name__)

PAIRS_FOR_A_COMBINATION = fewest_pairs() + 2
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
        first = self.trials[0] if self._unused and has_room else None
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

    def _has_time_for(self, trial: Trial) -> bool:
        """For one more pair, and for the combinations once there are any to try."""
        helping = self.helping()
        own = sum(self.is_of_own_code(each.change) for each in helping)
        combinations = (own if own > 1 else 0) + (len(helping) > max(1, own))
        pair_s = 2 * self.runs.usual_s - max(0, trial.saved_ms) / 1000
        return self.runs.left_s() > pair_s * (1 + combinations * PAIRS_FOR_A_COMBINATION)

    def _choose_patch(self) -> None:
        """One change to own code, and each other that still saves something beside it. Those
        that take work away go first, as they leave the collector less to do."""
        kept, so_far = self.in_patch, self.patch
        own = [trial for trial in self.helping() if self.is_of_own_code(trial.change)]
        for trial in sorted(own, key=lambda each: each.change.tunes_collector):
            if not so_far:
                if self._passes(trial):
                    self.patch = so_far = trial
                    kept.append(trial)
                continue
            step = Trial(combined([each.change for each in (*kept, trial)], self.planner))
            while (
                step.is_open and step.pairs < PAIRS_FOR_A_COMBINATION and self.runs.pairs_left() > 1
            ):
                self._advance(step, self._variants[so_far])
            if not step.settled and step.saved_ms >= step.least_ms and self._passes(step):
                so_far = step
                kept.append(trial)
            else:
                reason = step.settled[1] if step.settled else "it was not seen to add to the saving"
                trial.change.warnings.insert(0, f"Left out of the patch: {reason}.")
        if kept[1:]:
            whole = self._time_together([trial.change for trial in kept])
            if whole.verdict == "helps":
                self.patch = whole

    def _passes(self, trial: Trial) -> bool:
        self._tell(f"verifying: {trial.change.title}")
        if failure := self.safety.verify(trial.change):
            _settle_as_broken(trial, failure)
        return not failure

    def _time_together(self, changes: Sequence[Change]) -> Trial:
        self.combinations.append(trial := Trial(combined(changes, self.planner)))
        while trial.is_open and self.runs.pairs_left() > 1:
            self._advance(trial)
        self.runs.is_out_of_time |= trial.is_open
        trial.conclude()
        return trial

    def _advance(self, trial: Trial, against: Variant | None = None) -> None:
        if trial in self._variants:
            so_far = f", saves {duration(trial.saved_ms)} so far" if trial.pairs else ""
            self._tell(f"pair {trial.pairs + 1}{so_far}: {trial.change.title}")
            with suppress(_Broken):
                self._run_pair(trial, against)
        elif self._unused and trial.change is self._unused[1]:
            self._prepare_unused(trial, self._unused[0])
        else:
            self._tell(f"preparing: {trial.change.title}")
            self._prepare(trial)

    def _prepare(self, trial: Trial) -> None:
        variant = self._variants[trial] = self.runs.variant(trial.change)
        survey_is_of = self.planner.project.process
        if failure := self.safety.rehearse(variant):
            _settle_as_broken(trial, failure)
        # In a combination, one part may keep another's file from being loaded at all.
        elif trial in self.trials and (reason := variant.why_not_applied()):
            trial.settled = "inconclusive", f"Not timed: {reason}."
        elif reason := still_imported(trial.change, survey_of(survey_is_of, variant.surveys())):
            trial.settled = "no-effect", f"Not timed: {reason}."

    def _prepare_unused(self, trial: Trial, unused: UnusedDeferral) -> None:
        narrowing = Narrowing(unused, self.planner, self.runs, self.safety, self._tell)
        try:
            change = narrowing.working_change(trial.change)
        finally:
            for part, failure in narrowing.broken:
                self.trials.append(broken := Trial(part))
                _settle_as_broken(broken, failure)
        if not change.edits:
            if narrowing.broken and not narrowing.is_cut_short:
                self.trials.remove(trial)
            elif narrowing.is_cut_short:
                trial.settled = "breaks", "the time ran out before the edit to blame was found"
            else:
                trial.settled = "no-effect", "Not timed: the target imports it anyway."
            return
        if narrowing.is_cut_short:
            change.warnings.append("Some edits were left untried. A larger --budget may save more.")
        trial.change, self._variants[trial] = change, narrowing.variant_of(change)
        if reason := self._variants[trial].why_not_applied():
            trial.settled = "inconclusive", f"Not timed: {reason}."

    def _run_pair(self, trial: Trial, against: Variant | None) -> None:
        def run(variant: Variant) -> float:
            timing = self.runs.run(variant.run)
            if timing.status != "ok":
                _settle_as_broken(trial, self.safety.blamed(timing))
                raise _Broken
            return timing.ms

        plain_ms, changed_ms = run_pair(
            lambda: run(against) if against else self.runs.run_plain(),
            lambda: run(self._variants[trial]),
        )
        log.info("pair %d: %.1f ms plain, %.1f ms changed", trial.pairs + 1, plain_ms, changed_ms)
        trial.add(plain_ms, changed_ms)


def _settle_as_broken(trial: Trial, failure: Failure) -> None:
    trial.settled, trial.error_type = ("breaks", failure.error), failure.error_type
