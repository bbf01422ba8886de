"""Times a budget's target until `max_ms` and `max_regression` have an answer."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from statistics import median

from importdiag.analysis.gaps import MAIN_IMPORTS, TIME
from importdiag.check import timed_rules
from importdiag.check.against.copies import Copies, contained_copies
from importdiag.check.against.git_trees import Trees
from importdiag.check.against.own_code import OwnCode
from importdiag.check.blind_spots import gap_that_hides
from importdiag.check.budget import Budget
from importdiag.check.problems import Explainer
from importdiag.check.result import Problem, RuleResult
from importdiag.check.runs import CheckSettings, TargetInTree, observe_once
from importdiag.model.errors import UsageError
from importdiag.model.report import Report
from importdiag.model.units import counted
from importdiag.output.text import STATUS_WORDS, error_line
from importdiag.timing.interleaving import run_pair
from importdiag.timing.stopwatch import RunFailed, Stopwatch, free_cpu

log = logging.getLogger(__name__)

USUAL_SECONDS = 11.0


class _NothingToCompare(Exception):
    """The target does not work at the ref. That is no fault of the change being checked."""


class TimedCheck:
    def __init__(
        self, budget: Budget, settings: CheckSettings, in_place: TargetInTree, notes: list[str]
    ) -> None:
        """What the reader should know is added to `notes`."""
        self.budget, self.settings, self.in_place, self.notes = budget, settings, in_place, notes
        self.explainer = Explainer(in_place.tree)
        self._copies: Copies | None = None

    def rules(self, report: Report) -> Iterator[RuleResult]:
        trees, limit, allowance = (
            self.settings.trees,
            self.budget.max_ms,
            self.budget.max_regression,
        )
        if reason := gap_that_hides(report, TIME):
            timed = (rule for rule in self.budget.rules if rule in ("max_ms", "max_regression"))
            yield from (RuleResult(rule, "unchecked", reason) for rule in timed)
            return
        unanswered = RuleResult("max_regression", "skipped", "needs --against GIT_REF")
        if trees and (limit is not None or allowance is not None):
            own = OwnCode(trees.repository, self.explainer.project, report)
            # Unless every import was seen, both sides could be running the same code.
            if reason := gap_that_hides(report, MAIN_IMPORTS):
                unanswered = RuleResult("max_regression", "unchecked", reason)
            elif own.modules or own.scripts:
                yield from self._timed_in_copies(own, trees, report)
                return
            elif allowance is not None:
                raise UsageError(
                    f"budget {self.budget.name!r} imports nothing from {own.root}, "
                    "so --against would compare the same code with itself"
                )
        if limit is not None:
            yield self._max_ms(limit, self.in_place, report, observe_once)
        if allowance is not None:
            yield unanswered

    def modules_at_ref(self, report: Report) -> Collection[str] | None:
        """None if there is no ref, or the target does not run on the ref's own code."""
        if not (trees := self.settings.trees):
            return None
        own = OwnCode(trees.repository, self.explainer.project, report)
        try:
            copies = self._set_up(own, trees)
            if copies.obstacle:
                return None
            at_ref = observe_once(copies.old)
        except UsageError:  # The ref lacks the command or its folder.
            return None
        is_sound = at_ref.status == "ok" and not own.stray_code(trees.old, at_ref)
        is_whole = at_ref.collectors.probe and not gap_that_hides(at_ref, MAIN_IMPORTS)
        return {row.name for row in at_ref.main.imports} if is_sound and is_whole else None

    def _set_up(self, own: OwnCode, trees: Trees) -> Copies:
        self._copies = self._copies or contained_copies(own, trees, self.in_place)
        return self._copies

    def _sample(self, once_more: Callable[[], RuleResult]) -> RuleResult:
        start, cap, count = time.monotonic(), self.settings.max_seconds, 0
        while (result := once_more()).verdict in timed_rules.UNDECIDED:
            count += 1
            is_late = time.monotonic() - start >= (cap or USUAL_SECONDS)
            if is_late and (cap or count >= timed_rules.ENOUGH_RUNS):
                break
        return result

    def _max_ms(
        self,
        limit: float,
        side: TargetInTree,
        report: Report,
        observe: Callable[[TargetInTree], Report],
    ) -> RuleResult:
        stopwatch, runs = Stopwatch(side.target, side.settings, report.python.path), []

        def once_more() -> RuleResult:
            runs.append(stopwatch.time_ms())
            return timed_rules.judge_time(runs, limit)

        result = self._sample(once_more)
        if result.verdict == "fail":
            # The first report may be of a cold run, which is not what was timed.
            result.problems = self.explainer.costliest(observe(side)) or [self._unexplained()]
        return result

    def _timed_in_copies(self, own: OwnCode, trees: Trees, report: Report) -> Iterator[RuleResult]:
        copies = self._set_up(own, trees)
        old, new = copies.old, copies.new

        def observe(side: TargetInTree) -> Report:
            return own.as_if_in_place(side.tree, observe_once(side))

        count, result = self._prove(own, new, copies.first_run, "the working tree"), None
        if (allowance := self.budget.max_regression) is not None:
            try:
                if copies.obstacle:
                    raise _NothingToCompare(copies.obstacle)
                count_at_ref = self._prove_ref(own, old, trees.ref)
                result = self._max_regression(allowance, trees.ref, old, new, report)
                self.notes.append(
                    f"Each side imported its own code: {counted(count_at_ref, 'module')} at "
                    f"{trees.commit[:10]}, {count} in the working tree."
                )
            except _NothingToCompare as error:
                result = RuleResult("max_regression", "unchecked", f"no baseline: {error}")
            self.notes += copies.notes(trees.ref)
        if result and result.verdict == "fail":
            grown_ms = median(result.runs_ms) - median(result.baseline_ms)
            causes = self.explainer.growth(observe(old), observe(new), grown_ms)
            result.problems = causes or [self._unexplained()]
        if (limit := self.budget.max_ms) is not None:
            # A limit is on the time itself, to which a sandbox would add.
            free = replace(new, settings=replace(new.settings, sandbox=None))
            yield self._max_ms(limit, free, report, observe)
        if result:
            yield result

    def _prove_ref(self, own: OwnCode, side: TargetInTree, ref: str) -> int:
        folder = side.settings.folder or ""
        paths = [
            folder,
            *(os.path.join(folder, it) for it in side.target.command[:1] if os.path.dirname(it)),
        ]
        if missing := [path for path in paths if not os.path.exists(path)]:
            raise _NothingToCompare(f"{ref} has no {os.path.relpath(missing[0], side.tree)}")
        try:
            return self._prove(own, side, observe_once(side), ref)
        except RunFailed as error:
            raise _NothingToCompare(f"it fails {error}") from None

    def _prove(self, own: OwnCode, side: TargetInTree, report: Report, label: str) -> int:
        """Counts the side's own modules in its first run, which also wrote its bytecode."""
        if stray := own.stray_code(side.tree, report):
            name, file = stray
            if not own.is_in(side.tree, name, file):
                raise RunFailed(f"in {label}: there is no module {name}")
            raise UsageError(
                f"cannot compare: the copy of {label} imported {name} from {file}. "
                "An absolute path, an import hook or python -I keeps it from using its own"
            )
        if report.status != "ok":
            how = error_line(own.as_if_in_place(side.tree, report)) or STATUS_WORDS[report.status]
            raise RunFailed(f"in a copy of {label} (not built, no .git, contained): {how}")
        if shared := own.shared_files(side.tree, report):
            note = f"Both sides use the working tree's {', '.join(shared[:5])}, which git ignores."
            self.notes += [note] if note not in self.notes else []
        origins = {row.origin or "" for process in report.processes for row in process.imports}
        origins |= {process.script or "" for process in report.processes}
        return sum(origin.startswith(side.tree + os.sep) for origin in origins)

    def _max_regression(
        self, allowance: float, ref: str, old: TargetInTree, new: TargetInTree, report: Report
    ) -> RuleResult:
        before, after = (Stopwatch(it.target, it.settings, report.python.path) for it in (old, new))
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
                raise _NothingToCompare(f"at {ref}, it failed {error}") from None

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
