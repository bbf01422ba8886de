"""Connects capture to analysis for budgets: runs each target until its rules have an answer."""

from __future__ import annotations

import os
import platform
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from importdiag.against import OwnCode, Trees
from importdiag.analysis import timed_rules
from importdiag.analysis.exact_rules import check_exact_rules
from importdiag.analysis.exact_subjects import keep_exact_subjects
from importdiag.analysis.footprint import Footprint, Machine, check_lock
from importdiag.analysis.problems import Explainer
from importdiag.analysis.report import analyse
from importdiag.capture.interpreter import choose_interpreter
from importdiag.capture.run import Audience, record
from importdiag.capture.stopwatch import RunFailed, Stopwatch
from importdiag.capture.workspace import workspace
from importdiag.model.budget import Budget
from importdiag.model.check_result import BudgetResult, Problem, RuleResult, worst
from importdiag.model.errors import UsageError
from importdiag.model.imports import chain_to
from importdiag.model.lock import LockEntry
from importdiag.model.report import ImportStep, Report
from importdiag.model.target import Settings, Target
from importdiag.model.units import counted
from importdiag.output.text import STATUS_WORDS, error_line

USUAL_SECONDS = 11.0


@dataclass(frozen=True)
class CheckSettings:
    # Targets run in this folder.
    project: str
    python: str | None = None
    native: bool = True
    # For each timed rule. None allows USUAL_SECONDS, or more if that is too few runs to tell.
    max_seconds: float | None = None
    trees: Trees | None = None
    lock: Sequence[LockEntry] | None = None
    updates_lock: bool = False


class _NothingToCompare(Exception):
    """The target does not work at the ref. That is no fault of the change being checked."""


@dataclass(frozen=True)
class _Side:
    target: Target
    settings: Settings
    tree: str


class BudgetCheck:
    def __init__(self, budget: Budget, settings: CheckSettings) -> None:
        if not (budget.rules or settings.updates_lock or settings.lock is not None):
            raise UsageError(
                f"budget {budget.name!r} has no rule: set max_ms, max_modules, forbid, "
                "forbid_findings or max_regression, or lock it with --update"
            )
        self.budget, self.settings = budget, settings
        self.explainer = Explainer(os.path.realpath(settings.project))
        self.in_place = _Side(budget.target, self._run_settings(), self.explainer.project)
        self.notes: list[str] = []
        # What `--update` would record. It is set once the target has run.
        self.lock_entry: LockEntry | None = None

    def run(self) -> BudgetResult:
        """Raises UsageError if the budget cannot be checked as it is written."""
        start, rules = time.monotonic(), []
        side = self.in_place
        if self.settings.trees:
            untouched = {**side.settings.environment, "PYTHONDONTWRITEBYTECODE": "1"}
            side = replace(side, settings=replace(side.settings, environment=untouched))
        report = _observe(side)
        if report.status != "ok":
            rules.append(self._failure_of(report))
        elif not report.collectors.probe:
            reason = " ".join(report.notes) or "importdiag could not see into its Python."
            raise UsageError(f"budget {self.budget.name!r} cannot be checked: {reason}")
        else:
            try:
                for rule in self._rules(report):
                    rules.append(rule)
            except RunFailed as error:
                rules.append(RuleResult("target", "error", f"failed {error}"))
        return BudgetResult(
            name=self.budget.name,
            target=str(self.budget.target),
            verdict=worst([rule.verdict for rule in rules]),
            rules=rules,
            python=report.python.path,
            seconds=round(time.monotonic() - start, 3),
            notes=self.notes,
        )

    def _run_settings(self) -> Settings:
        target, given = self.budget.target, self.settings.python
        settings = Settings(
            timeout=self.budget.timeout,
            native=self.settings.native,
            syscalls="off",
            streams="discard",
            folder=self.explainer.project,
        )
        if target.command and given is None:
            return settings
        python = choose_interpreter(target, given, settings.folder)
        if not target.command:
            return replace(settings, python=python)
        # A command is looked up in that interpreter's environment first.
        path = os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", os.defpath)])
        return replace(settings, environment={"PATH": path})

    def _rules(self, report: Report) -> Iterator[RuleResult]:
        yield from check_exact_rules(self.budget, report, self.explainer)
        if self.settings.updates_lock or self.settings.lock is not None:
            footprint = Footprint(self.budget.name, report, self.explainer, _this_machine())
            self.lock_entry = footprint.entry
            if self.settings.updates_lock:
                size = counted(len(footprint.entry.packages), "package")
                yield RuleResult("lock", "pass", f"recorded, with {size}")
            else:
                yield check_lock(footprint, self.settings.lock or ())

        yield from self._timed_rules(report)

    def _timed_rules(self, report: Report) -> Iterator[RuleResult]:
        trees, limit, allowance = (
            self.settings.trees,
            self.budget.max_ms,
            self.budget.max_regression,
        )
        if trees and (limit is not None or allowance is not None):
            own = OwnCode(trees.repository, self.explainer.project, report)
            if own.modules or own.scripts:
                yield from self._timed_in_copies(own, trees, report)
                return
            if allowance is not None:
                raise UsageError(
                    f"budget {self.budget.name!r} imports nothing from {own.root}, "
                    "so --against would compare the same code with itself"
                )
        if limit is not None:
            yield self._max_ms(limit, self.in_place, report, _observe)
        if allowance is not None:
            yield RuleResult("max_regression", "skipped", "needs --against GIT_REF")

    def _failure_of(self, report: Report) -> RuleResult:
        error, imports = report.error, report.main.imports
        culprit = next(iter(report.findings), None) if report.status == "timeout" else None
        if culprit:
            problem = self.explainer.of_finding(culprit)
        else:
            failed = [at for at, row in enumerate(imports) if error and row.name == error.module]
            problem = self.explainer.problem(
                error_line(report) or f"It did not finish in {self.budget.timeout:g} s.",
                f"Make it run with {report.python.path or 'Python'}, or change --python.",
                chain_to(imports, failed[-1] if failed else None),
                ImportStep("", error.file, error.line) if error else None,
            )
        summary = f"{STATUS_WORDS[report.status]}, so no rule was checked"
        return RuleResult("target", "error", summary, [problem])

    def _sample(self, once_more: Callable[[], RuleResult]) -> RuleResult:
        start, cap, count = time.monotonic(), self.settings.max_seconds, 0
        while (result := once_more()).verdict == "inconclusive":
            count += 1
            is_late = time.monotonic() - start >= (cap or USUAL_SECONDS)
            if is_late and (cap or count >= timed_rules.ENOUGH_RUNS):
                break
        return result

    def _max_ms(
        self,
        limit: float,
        side: _Side,
        report: Report,
        observe: Callable[[_Side], Report],
        earlier_ms: Sequence[float] = (),
    ) -> RuleResult:
        stopwatch, runs = Stopwatch(side.target, side.settings, report.python.path), [*earlier_ms]

        def once_more() -> RuleResult:
            runs.append(stopwatch.time_ms())
            return timed_rules.judge_time(runs, limit)

        result = self._sample(once_more)
        if result.verdict == "fail":
            # The first report may be of a cold run, which is not what was timed.
            result.problems = self.explainer.costliest(observe(side)) or [self._unexplained()]
        return result

    def _timed_in_copies(self, own: OwnCode, trees: Trees, report: Report) -> Iterator[RuleResult]:
        old, new = (
            _Side(*own.moved_to(tree, self.budget.target, self.in_place.settings), tree)
            for tree in (trees.old, trees.new)
        )

        def observe(side: _Side) -> Report:
            return own.as_if_in_place(side.tree, _observe(side))

        count, result = self._prove(own, new, "the working tree"), None
        if (allowance := self.budget.max_regression) is not None:
            try:
                count_at_ref = self._prove_ref(own, old, trees.ref)
                result = self._max_regression(allowance, trees.ref, old, new, report)
                self.notes.append(
                    f"Each side imported its own code: {counted(count_at_ref, 'module')} at "
                    f"{trees.commit[:10]}, {count} in the working tree."
                )
            except _NothingToCompare as error:
                result = RuleResult("max_regression", "unchecked", f"no baseline: {error}")
        if result and result.verdict == "fail":
            grown_ms = median(result.runs_ms) - median(result.baseline_ms)
            causes = self.explainer.growth(observe(old), observe(new), grown_ms)
            result.problems = causes or [self._unexplained()]
        if (limit := self.budget.max_ms) is not None:
            yield self._max_ms(limit, new, report, observe, result.runs_ms if result else ())
        if result:
            yield result

    def _prove_ref(self, own: OwnCode, side: _Side, ref: str) -> int:
        folder = side.settings.folder or ""
        paths = [folder, *(os.path.join(folder, it) for it in side.target.command[:1] if "/" in it)]
        if missing := [path for path in paths if not os.path.exists(path)]:
            raise _NothingToCompare(f"{ref} has no {os.path.relpath(missing[0], side.tree)}")
        try:
            return self._prove(own, side, ref)
        except RunFailed as error:
            raise _NothingToCompare(f"it fails {error}") from None

    def _prove(self, own: OwnCode, side: _Side, label: str) -> int:
        """Counts the side's own modules. This run also writes its bytecode."""
        report = _observe(side)
        if stray := own.stray_import(side.tree, report):
            if not own.is_in(side.tree, stray.name):
                raise RunFailed(f"in {label}: there is no module {stray.name}")
            raise UsageError(
                f"cannot compare: the copy of {label} imported {stray.name} from {stray.origin}. "
                "An import hook, a change to sys.path or python -I overrides PYTHONPATH"
            )
        if report.status != "ok":
            how = error_line(own.as_if_in_place(side.tree, report)) or STATUS_WORDS[report.status]
            raise RunFailed(f"in a copy of {label}: {how}")
        if shared := own.shared_files(side.tree, report):
            note = f"Both sides use the working tree's {', '.join(shared[:5])}, which git ignores."
            self.notes += [note] if note not in self.notes else []
        origins = {row.origin or "" for process in report.processes for row in process.imports}
        return sum(origin.startswith(side.tree + os.sep) for origin in origins)

    def _max_regression(
        self, allowance: float, ref: str, old: _Side, new: _Side, report: Report
    ) -> RuleResult:
        before, after = (Stopwatch(it.target, it.settings, report.python.path) for it in (old, new))
        times: dict[Stopwatch, list[float]] = {before: [], after: []}

        def once_more() -> RuleResult:
            # In random order, so that neither side gains from going second.
            for stopwatch in random.Random().sample([before, after], 2):
                # Two estimates of the interpreter's start-up would bias every pair alike.
                stopwatch.bare_ms = before.bare_ms or after.bare_ms
                try:
                    times[stopwatch].append(stopwatch.time_ms())
                except RunFailed as error:
                    if stopwatch is after:
                        raise
                    raise _NothingToCompare(f"at {ref}, it failed {error}") from None
            return timed_rules.judge_regression(times[before], times[after], allowance, ref)

        return self._sample(once_more)

    def _unexplained(self) -> Problem:
        advice = "Run the target under `importdiag --all` to see where its time goes."
        return Problem("No single import accounts for it", advice)


def _observe(side: _Side) -> Report:
    with workspace() as folder:
        recording = record(side.target, side.settings, folder, Audience())
    if recording.status == "interrupted":
        raise KeyboardInterrupt
    report = analyse(recording).report
    keep_exact_subjects(report, recording)
    report.host = platform.node()
    return report


def _this_machine() -> Machine:
    home, temporary = map(os.path.realpath, (os.path.expanduser("~"), tempfile.gettempdir()))
    return Machine(f"{sys.platform}-{platform.machine()}", home, temporary)
