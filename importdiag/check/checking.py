"""Runs one budget's target, and applies each of its rules."""

from __future__ import annotations

import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from importdiag.analysis.gaps import gap_named
from importdiag.capture.launch.interpreter import (
    checked_interpreter,
    choose_interpreter,
    with_environment_first,
)
from importdiag.check.advice import add_advice
from importdiag.check.against.comparison import Comparison
from importdiag.check.budget import Budget
from importdiag.check.exact_rules import check_exact_rules
from importdiag.check.footprint import Footprint, Host, check_lock
from importdiag.check.formats.masking import lock_masker, mask_result, public_budget
from importdiag.check.lock import LockEntry
from importdiag.check.problems import Explainer
from importdiag.check.result import ABOUT_CHANGE, BudgetResult, RuleResult, worst
from importdiag.check.runs import CheckSettings, Observed, TargetInTree, observe_once
from importdiag.check.timed_check import TimedCheck
from importdiag.model.errors import UsageError
from importdiag.model.imports import chain_to, package_of
from importdiag.model.report import UNANSWERED, ImportStep, Report
from importdiag.model.target import Settings
from importdiag.model.units import counted
from importdiag.output.text import STATUS_WORDS, error_line
from importdiag.sharing.redaction import Redaction
from importdiag.timing.stopwatch import RunFailed

LAZY = "PYTHON_LAZY_IMPORTS"


class BudgetCheck:
    def __init__(self, budget: Budget, settings: CheckSettings, name: str | None = None) -> None:
        """`name` is one of `public_names`, if there are other budgets."""
        self._redaction, self.lock_name = Redaction(), budget.name
        self.public = public_budget(budget, self._redaction)
        budget = replace(budget, name=name or self.public.name)
        has_lock = settings.updates_lock or settings.lock is not None or settings.had_lock
        self.is_locked = has_lock if budget.lock is None else budget.lock
        if not (budget.rules or self.is_locked):
            raise UsageError(
                f"budget {budget.name!r} has no rule: set max_ms, max_modules, max_memory_mb, "
                "forbid, forbid_findings or max_regression, or lock it with --update"
            )
        self.budget, self.settings = budget, settings
        self.explainer = Explainer(os.path.realpath(settings.project))
        self.notes: list[str] = []
        self.in_place = TargetInTree(budget.target, self._run_settings(), self.explainer.project)
        # What `--update` would record. It is set once the target has run, and been seen whole.
        self.lock_entry: LockEntry | None = None

    def run(self) -> BudgetResult:
        """Raises UsageError if the budget cannot be checked as it is written."""
        start = time.monotonic()
        with self.masking_errors():
            run = self.observe()
            report, rules = run.report, self._judged(run)
        result = BudgetResult(
            name=self.budget.name,
            target=str(self.public.target),
            verdict=worst([rule.verdict for rule in rules]),
            rules=rules,
            python=report.python.path,
            seconds=round(time.monotonic() - start, 3),
            notes=self.notes,
        )
        mask_result(result, self._redaction, report, self.explainer.project)
        return result

    @contextmanager
    def masking_errors(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise UsageError(self._redaction.secret_masker().without_known(str(error))) from None

    def _judged(self, run: Observed) -> list[RuleResult]:
        report = run.report
        if report.status != "ok":
            return [self._failure_of(report)]
        if not report.collectors.probe:
            reason = " ".join(report.notes) or "importdiag could not see into its Python."
            raise UsageError(f"budget {self.budget.name!r} cannot be checked: {reason}")
        self.notes += [gap_named(name).note for name in report.gaps]
        timing = TimedCheck(self.budget, self.settings, self.in_place, run)
        rules = list(check_exact_rules(self.budget, report, self.explainer, run.run_modules))
        rules += [self._lock_rule(report)] if self.is_locked else []
        try:
            for rule in timing.rules():
                rules.append(rule)
        except RunFailed as error:
            rules.append(RuleResult("target", "error", f"failed {error}"))
        broken = [rule for rule in rules if rule.verdict == "fail"]
        if {rule.rule for rule in broken} - set(ABOUT_CHANGE) and (
            is_new := self._what_is_new(report, timing.comparison)
        ):
            self.explainer.put_changes_first(broken, report.main, is_new)
        self.notes += timing.comparison.notes if timing.comparison else []
        problems = {id(it): it for rule in broken for it in rule.problems}
        add_advice(list(problems.values()), self.in_place, run)
        return rules

    def observe(self) -> Observed:
        side = self.in_place
        if self.settings.trees:
            untouched = {**side.settings.environment, "PYTHONDONTWRITEBYTECODE": "1"}
            side = replace(side, settings=replace(side.settings, environment=untouched))
        return observe_once(side, self._redaction)

    def _run_settings(self) -> Settings:
        target, given = self.budget.target, self.settings.python
        variables: dict[str, str | None] = {}
        if os.environ.get(LAZY) and not target.command:
            variables[LAZY] = None
            self.notes.append(f"{LAZY} was left out, so that every import counts.")
        if self.settings.search_path:
            folders = [*self.settings.search_path, os.environ.get("PYTHONPATH", "")]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        settings = Settings(
            environment=variables,
            timeout=self.budget.timeout,
            native=self.settings.native,
            syscalls="off",
            streams="discard",
            folder=self.explainer.project,
            until_ok=self.budget.until_ok,
            # An old commit may lack the script that asks.
            until_folder=self.explainer.project,
        )
        if target.command:
            python = None if given is None else checked_interpreter(given)
            return with_environment_first(target, replace(settings, python=python))
        return replace(settings, python=choose_interpreter(target, given, settings.folder))

    def _lock_rule(self, report: Report) -> RuleResult:
        footprint = self._footprint(report)
        if not self.settings.updates_lock:
            return check_lock(footprint, self.settings.lock)
        if footprint.gap:
            return RuleResult("lock", "unchecked", f"not recorded: {footprint.gap}")
        self.lock_entry = footprint.entry
        size = counted(len(footprint.entry.packages), "package")
        return RuleResult("lock", "pass", f"recorded, with {size}")

    def _footprint(self, report: Report) -> Footprint:
        mask = lock_masker(self._redaction, report)
        return Footprint(self.lock_name, report, self.explainer, _this_host(), mask)

    def _what_is_new(
        self, report: Report, comparison: Comparison | None
    ) -> Callable[[str], bool] | None:
        """Tells whether a module is new since the ref or, failing that, since the lock."""
        if comparison and (at_ref := comparison.modules_at_ref()) is not None:
            return lambda name: name not in at_ref
        if not self.settings.lock:
            return None
        added = self._footprint(report).packages_beyond(self.settings.lock)
        return lambda name: package_of(name) in added

    def _failure_of(self, report: Report) -> RuleResult:
        error, imports = report.error, report.main.imports
        culprit = next(iter(report.findings), None) if report.status == "timeout" else None
        if error and culprit and not culprit.import_chain:
            culprit = None  # The server is up, and the error says what its client got.
        if culprit:
            problem = replace(self.explainer.of_finding(culprit), module=None)
        else:
            failed = [at for at, row in enumerate(imports) if error and row.name == error.module]
            problem = self.explainer.problem(
                error_line(report) or f"It did not finish in {self.budget.timeout:g} s.",
                f"Make it run with {report.python.path or 'Python'}, or change --python."
                if not (error and error.type.startswith(UNANSWERED))
                else "Run that command by hand while the target is up, to see all that it prints.",
                chain_to(imports, failed[-1] if failed else None),
                ImportStep("", error.file, error.line) if error else None,
            )
        summary = f"{STATUS_WORDS[report.status]}, so no rule was checked"
        return RuleResult("target", "error", summary, [problem])


def _this_host() -> Host:
    home, temporary = map(os.path.realpath, (os.path.expanduser("~"), tempfile.gettempdir()))
    return Host(f"{sys.platform}-{platform.machine()}", home, temporary)
