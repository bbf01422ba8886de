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
from importdiag.capture.host.distributions import packages_of_distribution
from importdiag.capture.launch.interpreter import choose_interpreter
from importdiag.check.budget import Budget
from importdiag.check.exact_rules import check_exact_rules
from importdiag.check.footprint import Footprint, Host, check_lock
from importdiag.check.formats.masking import lock_masker, mask_result, public_budget
from importdiag.check.lock import LockEntry
from importdiag.check.problems import Explainer, programs_imports
from importdiag.check.result import ABOUT_CHANGE, BudgetResult, RuleResult, worst
from importdiag.check.runs import CheckSettings, TargetInTree, observe_once
from importdiag.check.timed_check import TimedCheck
from importdiag.model.errors import UsageError
from importdiag.model.imports import chain_to, package_of
from importdiag.model.report import ImportStep, Report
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
        if not (budget.rules or settings.updates_lock or settings.lock is not None):
            raise UsageError(
                f"budget {budget.name!r} has no rule: set max_ms, max_modules, max_memory_mb, "
                "forbid, forbid_findings or max_regression, or lock it with --update"
            )
        self.budget, self.settings = budget, settings
        self.explainer = Explainer(os.path.realpath(settings.project))
        self.notes: list[str] = []
        self.in_place = TargetInTree(budget.target, self._run_settings(), self.explainer.project)
        self.timing = TimedCheck(budget, settings, self.in_place, self.notes)
        # What `--update` would record. It is set once the target has run, and been seen whole.
        self.lock_entry: LockEntry | None = None

    def run(self) -> BudgetResult:
        """Raises UsageError if the budget cannot be checked as it is written."""
        start = time.monotonic()
        with self.masking_errors():
            report = self.observe()
            rules = self._judged(report)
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

    def _judged(self, report: Report) -> list[RuleResult]:
        rules = []
        if report.status != "ok":
            rules.append(self._failure_of(report))
        elif not report.collectors.probe:
            reason = " ".join(report.notes) or "importdiag could not see into its Python."
            raise UsageError(f"budget {self.budget.name!r} cannot be checked: {reason}")
        else:
            self.notes += [gap_named(name).note for name in report.gaps]
            try:
                for rule in self._rules(report):
                    rules.append(rule)
            except RunFailed as error:
                rules.append(RuleResult("target", "error", f"failed {error}"))
            broken = [rule for rule in rules if rule.verdict == "fail"]
            if {rule.rule for rule in broken} - set(ABOUT_CHANGE) and (
                is_new := self._what_is_new(report)
            ):
                self.explainer.put_changes_first(broken, report.main, is_new)
        return rules

    def observe(self) -> Report:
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
        )
        if target.command and given is None:
            return settings
        python = choose_interpreter(target, given, settings.folder)
        if not target.command:
            return replace(settings, python=python)
        # A command is looked up in that interpreter's environment first.
        path = os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", os.defpath)])
        return replace(settings, environment={**variables, "PATH": path})

    def _rules(self, report: Report) -> Iterator[RuleResult]:
        self._refuse_distribution_names(report)
        yield from check_exact_rules(self.budget, report, self.explainer)
        if self.settings.updates_lock or self.settings.lock is not None:
            footprint = self._footprint(report)
            if self.settings.updates_lock and footprint.gap:
                yield RuleResult("lock", "unchecked", f"not recorded: {footprint.gap}")
            elif self.settings.updates_lock:
                self.lock_entry = footprint.entry
                size = counted(len(footprint.entry.packages), "package")
                yield RuleResult("lock", "pass", f"recorded, with {size}")
            else:
                yield check_lock(footprint, self.settings.lock or ())

        yield from self.timing.rules(report)

    def _footprint(self, report: Report) -> Footprint:
        mask = lock_masker(self._redaction, report)
        return Footprint(self.lock_name, report, self.explainer, _this_host(), mask)

    def _what_is_new(self, report: Report) -> Callable[[str], bool] | None:
        """Tells whether a module is new since the ref or, failing that, since the lock."""
        if (at_ref := self.timing.modules_at_ref(report)) is not None:
            return lambda name: name not in at_ref
        if not self.settings.lock:
            return None
        added = self._footprint(report).packages_beyond(self.settings.lock)
        return lambda name: package_of(name) in added

    def _refuse_distribution_names(self, report: Report) -> None:
        """Forbidding `pyyaml` would pass for ever, as its package is `yaml`."""
        imported = {name for process in report.processes for name in programs_imports(process)}
        for name in self.budget.forbid or ():
            packages = packages_of_distribution(name, report.main.search_path)
            meant = sorted(imported.intersection(packages), key=lambda it: it.startswith("_"))
            if meant and name not in {*packages, *imported}:
                raise UsageError(
                    f"budget {self.budget.name!r}: forbid takes the names that are imported, and "
                    f"the distribution {name} is imported as {meant[0]}"
                )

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


def _this_host() -> Host:
    home, temporary = map(os.path.realpath, (os.path.expanduser("~"), tempfile.gettempdir()))
    return Host(f"{sys.platform}-{platform.machine()}", home, temporary)
