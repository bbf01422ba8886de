"""Times a budget's target until `max_ms` and `max_regression` have an answer."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median

from importdiag.analysis.gaps import MAIN_IMPORTS, TIME
from importdiag.check import timed_rules
from importdiag.check.against.comparison import Comparison, NothingToCompare
from importdiag.check.against.copies import Copies
from importdiag.check.blind_spots import gap_that_hides
from importdiag.check.budget import Budget
from importdiag.check.problems import Explainer
from importdiag.check.result import Problem, RuleResult
from importdiag.check.runs import CheckSettings, Observed, TargetInTree, observe_once
from importdiag.model.errors import UsageError
from importdiag.model.report import Report
from importdiag.timing.interleaving import run_pair
from importdiag.timing.stopwatch import RunFailed, Stopwatch, free_cpu

log = logging.getLogger(__name__)

USUAL_SECONDS = 11.0


class TimedCheck:
    def __init__(
        self, budget: Budget, settings: CheckSettings, in_place: TargetInTree, run: Observed
    ) -> None:
        self.budget, self.settings, self.in_place = budget, settings, in_place
        self._report, self.explainer = run.report, Explainer(in_place.tree)
        trees, is_timed = settings.trees, budget.max_regression is not None
        self.comparison = Comparison(trees, in_place, run, is_timed) if trees else None

    def rules(self) -> Iterator[RuleResult]:
        comparison, limit, allowance = (
            self.comparison,
            self.budget.max_ms,
            self.budget.max_regression,
        )
        if reason := gap_that_hides(self._report, TIME):
            timed = (rule for rule in self.budget.rules if rule in ("max_ms", "max_regression"))
            yield from (RuleResult(rule, "unchecked", reason) for rule in timed)
            return
        unanswered = RuleResult("max_regression", "skipped", "needs --against GIT_REF")
        if comparison and (limit is not None or allowance is not None):
            # Unless every import was seen, both sides could be running the same code.
            if reason := gap_that_hides(self._report, MAIN_IMPORTS):
                unanswered = RuleResult("max_regression", "unchecked", reason)
            elif comparison.can_differ:
                yield from self._timed_in_copies(comparison)
                return
            elif allowance is not None:
                raise UsageError(
                    f"budget {self.budget.name!r} imports nothing from "
                    f"{comparison.trees.repository.root}, so --against would "
                    "compare the same code with itself"
                )
        if limit is not None:
            yield self._max_ms(limit, self.in_place, lambda side: observe_once(side).report)
        if allowance is not None:
            yield unanswered

    def _sample(self, once_more: Callable[[], RuleResult]) -> RuleResult:
        start, cap, count = time.monotonic(), self.settings.max_seconds, 0
        while (result := once_more()).verdict in timed_rules.UNDECIDED:
            count += 1
            is_late = time.monotonic() - start >= (cap or USUAL_SECONDS)
            if is_late and (cap or count >= timed_rules.ENOUGH_RUNS):
                break
        return result

    def _max_ms(
        self, limit: float, side: TargetInTree, observe: Callable[[TargetInTree], Report]
    ) -> RuleResult:
        stopwatch, runs = Stopwatch(side.target, side.settings, self._report.python.path), []

        def once_more() -> RuleResult:
            runs.append(stopwatch.time_ms())
            return timed_rules.judge_time(runs, limit)

        result = self._sample(once_more)
        if result.verdict == "fail":
            # The first report may be of a cold run, which is not what was timed.
            result.problems = self.explainer.costliest(observe(side)) or [self._unexplained()]
        return result

    def _timed_in_copies(self, comparison: Comparison) -> Iterator[RuleResult]:
        comparison.prove_new()
        copies, result = comparison.copies, None
        if (allowance := self.budget.max_regression) is not None:
            try:
                comparison.prove_old()
                result = self._max_regression(allowance, comparison.trees.ref, copies)
            except NothingToCompare as error:
                result = RuleResult("max_regression", "unchecked", f"no baseline: {error}")
            comparison.notes += copies.notes(comparison.trees.ref)
        if result and result.verdict == "fail":
            grown_ms = median(result.runs_ms) - median(result.baseline_ms)
            old, new, versions = comparison.observe_both(grown_ms)
            causes = [*versions, *self.explainer.growth(old, new, grown_ms)]
            result.problems = causes or [self._unexplained()]
        if (limit := self.budget.max_ms) is not None:
            # A limit is on the time itself, to which a sandbox would add.
            free = replace(copies.new, settings=replace(copies.new.settings, sandbox=None))
            yield self._max_ms(limit, free, comparison.observe)
        if result:
            yield result

    def _max_regression(self, allowance: float, ref: str, copies: Copies) -> RuleResult:
        built, sides = copies.environments, (copies.old, copies.new)
        # Only the ref's start-up is left out, so that a new version's site hook counts.
        python = str(built.old.python) if built else self._report.python.path
        before, after = (Stopwatch(it.target, it.settings, python) for it in sides)
        old_ms: list[float] = []
        new_ms: list[float] = []

        def time_side(stopwatch: Stopwatch, cpu: int | None) -> float:
            # Two estimates of the interpreter's start-up would bias every pair alike.
            stopwatch.bare_ms = before.bare_ms or after.bare_ms
            try:
                return stopwatch.time_ms(cpu)
            except RunFailed as error:
                if stopwatch is after:
                    raise
                raise NothingToCompare(f"at {ref}, it failed {error}") from None

        def once_more() -> RuleResult:
            cpu = free_cpu()
            at_ref, now = run_pair(lambda: time_side(before, cpu), lambda: time_side(after, cpu))
            log.info("pair %d: %.1f ms at %s, %.1f ms now", len(old_ms) + 1, at_ref, ref, now)
            old_ms.append(at_ref)
            new_ms.append(now)
            return timed_rules.judge_regression(old_ms, new_ms, allowance, ref)

        return self._sample(once_more)

    def _unexplained(self) -> Problem:
        advice = "Run the target under `importdiag --all` to see where its time goes."
        return Problem("No single import accounts for it", advice)
