"""Checks a set of budgets in turn, then updates the lock file and writes the results."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from importdiag.check.against.git_trees import copied_trees
from importdiag.check.budget import Budget
from importdiag.check.checking import BudgetCheck
from importdiag.check.files import editing, read_lock
from importdiag.check.formats import junit, markdown
from importdiag.check.formats.annotations import workflow_commands
from importdiag.check.formats.masking import public_names
from importdiag.check.formats.terminal import budget_lines, tally_line
from importdiag.check.lock import LockEntry, storable, to_toml
from importdiag.check.result import BudgetResult, CheckResult, RuleResult, Verdict, worst
from importdiag.check.runs import CheckSettings
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError
from importdiag.model.json_forms.codec import indented_json
from importdiag.output.ci_commands import inert_text
from importdiag.output.replacing import write_output, write_outputs
from importdiag.output.terminal.screen import Screen, line

RENDERERS: dict[str, Callable[[CheckResult], str]] = {
    "check junit": junit.render,
    "check markdown": markdown.render,
    "check json": indented_json,
}


@dataclass(frozen=True)
class Job:
    budgets: Sequence[Budget]
    settings: CheckSettings
    against: str | None
    lock_path: Path
    # With every budget of the project here, the lock's entries for any other are stale.
    is_whole_project: bool
    # The path for each format to write.
    files: Mapping[str, str]
    is_strict: bool


def run_job(job: Job, lock: Sequence[LockEntry]) -> Verdict:
    """`lock` is what the lock file held at the start, whether or not the budgets are held to it."""
    budgets, against, project = job.budgets, job.against, job.settings.project
    screen = screen_for(job)
    with nullcontext() if against is None else copied_trees(project, against) as trees:
        if trees and all(budget.max_regression is None for budget in budgets):
            raise UsageError('--against needs max_regression = "10%", or --max-regression 10%')
        settings, named = replace(job.settings, trees=trees), public_names(budgets)
        checks = [BudgetCheck(it, settings, name) for it, name in zip(budgets, named, strict=True)]
        results = _run_all(checks, screen)
    was_interrupted = len(results) < len(checks)
    stopped = [RuleResult("target", "error", "interrupted")]
    results += [
        BudgetResult(check.budget.name, str(check.public.target), "error", stopped)
        for check in checks[len(results) :]
    ]
    result = CheckResult(
        worst([budget.verdict for budget in results]), results, strict=job.is_strict
    )

    closing = [tally_line(result)]
    if result.verdict == "unchecked" and job.is_strict and not job.settings.updates_lock:
        closing.append(line("What was not checked fails the job. --no-strict lets it pass."))
    unlocked = [check.budget.name for check in checks if check.is_locked and not check.lock_entry]
    if job.settings.updates_lock and result.verdict == "error":
        closing.append(line(f"{job.lock_path} was left as it is, since a target did not finish."))
    elif job.settings.updates_lock and any(check.lock_entry for check in checks):
        _update_lock(job, lock, checks)
        closing.append(line(f"Wrote {job.lock_path}."))
    try:
        write_formats(result, job.files)
    finally:
        if os.environ.get("GITHUB_ACTIONS") == "true":
            _tell_github(result, _stream_for(job))
        screen.show(closing)
    if was_interrupted:
        raise KeyboardInterrupt
    if job.settings.updates_lock and unlocked and result.verdict != "error":
        names = ", ".join(map(repr, unlocked))
        raise UsageError(f"{job.lock_path} was not updated for {names}: its run was not seen whole")
    return result.verdict


def screen_for(job: Job) -> Screen:
    return Screen(_stream_for(job))


def _stream_for(job: Job) -> TextIO:
    return sys.stderr if "-" in job.files.values() else sys.stdout


def write_formats(result: CheckResult, files: Mapping[str, str]) -> None:
    write_outputs(files, lambda kind: RENDERERS[kind](result))


def _run_all(checks: Sequence[BudgetCheck], screen: Screen) -> list[BudgetResult]:
    """After Ctrl-C, gives the results so far."""
    results = []
    with suppress(KeyboardInterrupt):
        for check in checks:
            results.append(check.run())
            screen.show(budget_lines(results[-1], screen.width))
    return results


def _update_lock(job: Job, at_start: Sequence[LockEntry], checks: Sequence[BudgetCheck]) -> None:
    """Other Pythons' entries are kept, and so is any that was added meanwhile. Those of budgets
    that no longer exist are dropped."""
    fresh = [check.lock_entry for check in checks if check.lock_entry]
    names = {storable(check.lock_name) for check in checks}
    stale = [entry for entry in at_start if job.is_whole_project and entry.budget not in names]
    with editing(job.lock_path):
        kept = [entry for entry in read_lock(job.lock_path) or () if entry not in stale]
        write_output("lock", str(job.lock_path), to_toml([*kept, *fresh]))


def _tell_github(result: CheckResult, stream: TextIO) -> None:
    stream.flush()
    for command in workflow_commands(result, os.environ.get("GITHUB_WORKSPACE") or os.getcwd()):
        stream.buffer.write(f"{command}\n".encode())
    stream.buffer.flush()
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(summary, "a", encoding="utf-8") as file:
                file.write(f"\n{inert_text(markdown.render(result))}")
        except OSError as error:
            print(f"importdiag: no step summary: {error.strerror}", file=sys.stderr)
