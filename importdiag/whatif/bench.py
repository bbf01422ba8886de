"""Times the changes, and puts those that help together."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from statistics import median

from importdiag.fixes.applying import combinable, combined
from importdiag.fixes.change import Change
from importdiag.fixes.deferring.by_module import still_imported
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.deferring.unused import UnusedDeferral
from importdiag.model.paths import is_installed
from importdiag.model.report import AS_IT_STANDS
from importdiag.model.units import duration
from importdiag.timing.interleaving import run_pair
from importdiag.timing.paired import fewest_pairs
from importdiag.timing.timed_run import Timing
from importdiag.whatif.behaviour import Behaviour, Failure
from importdiag.whatif.checks import Checks
from importdiag.whatif.narrowing import NARROWING_SHARE, Narrowing
from importdiag.whatif.runs import Runs, Stopped
from importdiag.whatif.safety import Safety
from importdiag.whatif.surveying import survey_in
from importdiag.whatif.trial import Priority, Trial, next_trial, trials_of
from importdiag.whatif.variant import Variant
from importdiag.whatif.workloads import Workload

log = logging.getLogger(__name__)

PAIRS_FOR_A_COMBINATION = fewest_pairs() + 1
# Of the time left after the diagnosis: the most that is kept back for the commands of `--also`.
WORKLOADS_SHARE = 0.4


class _Broken(Exception):
    """A changed run failed."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Bench:
    def __init__(
        self,
        runs: Runs,
        planner: Planner,
        safety: Safety,
        checks: Checks,
        tell: Callable[[str], None],
    ) -> None:
        self.runs, self.planner, self.safety, self.checks = runs, planner, safety, checks
        self._tell = tell
        self.trials: list[Trial] = []
        self.combinations: list[Trial] = []
        # The changes to own code that are worth keeping, as one trial.
        self.patch: Trial | None = None
        self.in_patch: list[Trial] = []
        # For the trials with which the commands of `--also` were timed: a trial for each command.
        self.of_workloads: dict[Trial, dict[Workload, Trial]] = {}
        pairs_s = sum(2 * PAIRS_FOR_A_COMBINATION * it.runs.usual_s for it in safety.workloads)
        self._for_workloads_s = min(pairs_s, WORKLOADS_SHARE * runs.left_s())
        self._variants: dict[Trial, Variant] = {}
        self._unused: tuple[UnusedDeferral, Change] | None = None

    def offer_unused(self, unused: UnusedDeferral, together: Change) -> None:
        self._unused = unused, together

    def offer(self, changes: Sequence[Change], wants_patch: bool) -> None:
        by_title: dict[str, Change] = {}
        for change in [*([self._unused[1]] if self._unused else ()), *changes]:
            by_title.setdefault(change.title, change)
        project = self.planner.project
        # Nobody is about to merge a patch to a package that is only installed.
        has_checkout = any(map(project.owns, project.files)) and not is_installed(project.root)

        def priority_of(change: Change) -> Priority:
            if change.condition or not (wants_patch or has_checkout):
                return Priority.NONE
            if self._unused and change is self._unused[1]:
                return Priority.UNUSED_IMPORTS
            return Priority.PATCH if self.suits_the_patch(change) else Priority.UNCONDITIONAL

        pairs = self.runs.pairs_left() * (1 - NARROWING_SHARE if self._unused else 1)
        self.trials = trials_of(list(by_title.values()), pairs, priority_of)

    @property
    def is_undecided(self) -> bool:
        others = (trial for each in self.of_workloads.values() for trial in each.values())
        trials = (*self.trials, *self.combinations, *others)
        return any(trial.verdict == "inconclusive" and trial.is_open for trial in trials)

    def try_everything(self) -> None:
        try:
            self._time_each()
        except Stopped:
            # The time ran out in the middle of a run. What helps still gets its checks.
            if self.runs.report.status != "ok":
                raise
        for each in self.trials:
            each.conclude()
        self._choose_patch()
        for trial in self.helping():
            if trial.change.condition and self.is_of_own_code(trial.change):
                self._check_apart(trial)
        others = [trial for trial in self.helping() if not self.suits_the_patch(trial.change)]
        best_first = sorted([*self.in_patch, *others], key=lambda trial: -trial.start_saved_ms)
        changes = [trial.change for trial in best_first]
        safe = combinable([change for change in changes if not change.condition], self.planner)
        everything = combinable(changes, self.planner)
        for parts in [safe, everything] if safe != everything else [safe]:
            if parts[1:] and any(trial.change in parts for trial in others):
                whole = self._time_together(parts)
                if whole.verdict == "helps" and self.is_of_own_code(whole.change):
                    self._check_apart(whole)

    def _time_each(self) -> None:
        while (trial := next_trial(self.trials)) and self._has_time_for(trial):
            self._advance(trial)
        self.runs.budget.has_run_out = trial is not None

    def time_workloads(self, trial: Trial) -> None:
        """Each was rehearsed with the change when the target was."""
        affected = (it for it in self.safety.workloads if it.runs.is_affected_by(trial.change))
        trials = self.of_workloads[trial] = {it: Trial(trial.change) for it in affected}
        variants: dict[Workload, Variant] = {}
        while still_open := [
            workload
            for workload, its in trials.items()
            if its.is_open and self.runs.left_s() > 2 * workload.runs.usual_s
        ]:
            workload = min(still_open, key=lambda each: trials[each].pairs)
            its, runs = trials[workload], workload.runs
            self._tell(f"pair {its.pairs + 1}: {workload.name}")
            if workload in variants:
                failure = _run_pair(its, runs, workload.behaviour, variants[workload])
                failure = failure and workload.named_in(failure)
            else:
                variants[workload] = runs.variant(trial.change)
                failure = workload.rehearse(variants[workload])
            if failure:
                # What fails in one run of several is no safer than what fails in the first.
                _settle_as_broken(its, failure)
                _settle_as_broken(trial, failure)
                return
        self.runs.budget.has_run_out |= any(its.is_open for its in trials.values())

    def helping(self) -> list[Trial]:
        """Best first."""
        helping = (trial for trial in self.trials if trial.verdict == "helps")
        return sorted(helping, key=lambda trial: -trial.start_saved_ms)

    def is_of_own_code(self, change: Change) -> bool:
        return bool(change.edits) and all(self.planner.project.owns(it.file) for it in change.edits)

    def suits_the_patch(self, change: Change) -> bool:
        return self.is_of_own_code(change) and not change.condition

    def _own_helping(self) -> list[Trial]:
        return [trial for trial in self.helping() if self.suits_the_patch(trial.change)]

    def _has_time_for(self, trial: Trial) -> bool:
        """For one more pair, and for the combinations once there are any to try. Nothing is kept
        back from the patch's first verdict."""
        helping, own = self.helping(), self._own_helping()
        if trial.priority >= Priority.PATCH and not own:
            return self.runs.left_s() > self._pair_s([trial])
        combinations = (len(own) > 1) + (len(helping) > max(1, len(own)))
        reserved_s = combinations * PAIRS_FOR_A_COMBINATION * self._pair_s(helping[:1])
        reserved_s += self._for_workloads_s if helping else 0
        return self.runs.left_s() > self._pair_s([trial]) + reserved_s

    def _pair_s(self, like: Sequence[Trial]) -> float:
        pairs = [it.baseline_ms[-1] + it.changed_ms[-1] for it in like if it.pairs]
        return pairs[0] / 1000 if pairs else 2 * self.runs.usual_s

    def _choose_patch(self) -> None:
        """Each change to own code that helps, and passes the checks with those before it."""
        for trial in self._own_helping():
            parts = [each.change for each in (*self.in_patch, trial)]
            if self._passes(trial, combined(parts, self.planner) if parts[1:] else trial.change):
                self.in_patch.append(trial)
        # A saving on top of another change is not the saving of a patch by itself.
        alone = (trial for trial in self.in_patch if not trial.base)
        self.patch = next((trial for trial in alone if not self.checks.run_all(trial.change)), None)
        if self.in_patch and self.in_patch != [self.patch]:
            whole = self._time_together([trial.change for trial in self.in_patch])
            if whole.verdict == "helps" and not self.checks.run_all(whole.change):
                self.patch = whole

    def _passes(self, trial: Trial, change: Change) -> bool:
        if change.obstacle:
            trial.change.warnings.insert(0, f"Left out of the patch: {change.obstacle}.")
            return False
        if failure := self.checks.run_all(change):
            _settle_as_broken(trial, failure)
        return not failure

    def _check_apart(self, trial: Trial) -> None:
        """For edits that a person will paste. Whoever does can also answer a linter."""
        if failure := self.checks.review(trial.change):
            trial.change.warnings.append(f"{AS_IT_STANDS}{failure.error.removesuffix('.')}.")
        if failure := self.checks.verify(trial.change):
            _settle_as_broken(trial, failure)

    def _time_together(self, changes: Sequence[Change]) -> Trial:
        self.combinations.append(trial := Trial(combined(changes, self.planner)))
        while trial.is_open and self.runs.left_s() > self._pair_s([trial]) + self._for_workloads_s:
            self._advance(trial)
        self.runs.budget.has_run_out |= trial.is_open
        trial.conclude()
        return trial

    def _advance(self, trial: Trial) -> None:
        if trial in self._variants:
            so_far = f", saves {duration(trial.saved_ms)} so far" if trial.pairs else ""
            self._tell(f"pair {trial.pairs + 1}{so_far}: {trial.change.title}")
            base, changed = (
                self._variants[trial.base] if trial.base else None,
                self._variants[trial],
            )
            if failure := _run_pair(trial, self.runs, self.safety.behaviour, changed, base):
                _settle_as_broken(trial, failure)
        elif self._unused and trial.change is self._unused[1]:
            self._prepare_unused(trial, self._unused[0])
        else:
            self._tell(f"preparing: {trial.change.title}")
            self._prepare(trial)

    def _prepare(self, trial: Trial) -> None:
        variant = self._variants[trial] = self.runs.variant(self._stacked(trial))
        if failure := self.safety.rehearse(variant):
            _settle_as_broken(trial, failure)
        # In a combination, one part may keep another's file from being loaded at all.
        elif trial in self.trials and not trial.base and (reason := variant.why_not_applied()):
            trial.settled = "inconclusive", f"Not timed: {reason}."
        elif reason := still_imported(trial.change, survey_in(variant, self.planner.project)):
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
        narrowing = Narrowing(unused, self.planner, self.runs, self.safety, self.checks, self._tell)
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


def _run_pair(
    trial: Trial, runs: Runs, behaviour: Behaviour, changed: Variant, base: Variant | None = None
) -> Failure | None:
    """The other side is the plain command, unless there is a `base`."""

    def run(variant: Variant) -> Timing:
        timing = runs.run(variant.run)
        if timing.status != "ok":
            raise _Broken(behaviour.blamed(timing))
        return timing

    try:
        before, after = run_pair(
            lambda: run(base) if base else runs.run_plain(), lambda: run(changed)
        )
    except _Broken as broken:
        return broken.failure
    if (before_mb := (base or runs.plain).resident_mb) and changed.resident_mb:
        trial.savings_mb.append(before_mb - changed.resident_mb)
    log.info("pair %d: %.1f ms plain, %.1f ms changed", trial.pairs + 1, before.ms, after.ms)
    trial.add_runs(before, after)
    return None


def _settle_as_broken(trial: Trial, failure: Failure) -> None:
    trial.settled, trial.error_type = ("breaks", failure.error), failure.error_type
