"""What `check` does once its options are parsed."""

from __future__ import annotations

import argparse
import math
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from importdiag.capture.launch.interpreter import choose_interpreter
from importdiag.check.against import copied_trees
from importdiag.check.budget import RULE_KEYS, Budget, budget_from, unknown
from importdiag.check.checking import BudgetCheck
from importdiag.check.files import LOCK_NAME, find_configuration, read_budgets, read_lock
from importdiag.check.formats import junit
from importdiag.check.formats import markdown as check_markdown
from importdiag.check.formats.annotations import workflow_commands
from importdiag.check.formats.terminal import budget_lines, tally_line
from importdiag.check.lock import LockEntry, to_toml
from importdiag.check.result import BudgetResult, CheckResult, RuleResult, Verdict, worst
from importdiag.check.runs import CheckSettings
from importdiag.cli import exit_codes
from importdiag.model.codec import indented_json
from importdiag.model.errors import ImportdiagError, InputError, UsageError
from importdiag.model.target import Target
from importdiag.output.files import require_writable, write_whole
from importdiag.output.terminal.screen import Screen, line
from importdiag.output.text import printable, short_path

RENDERERS: dict[str, Callable[[CheckResult], str]] = {
    "junit": junit.render,
    "markdown": check_markdown.render,
    "json": indented_json,
}


def run_job(options: argparse.Namespace, files: Mapping[str, str]) -> int:
    _reject_contradictions(options)
    if not options.bisect:
        return _exit_code(_check(options, files), options.strict)
    # A mistake in these is the same at every commit.
    if _has_target(options):
        _budget_from_options(options)
    if options.python is not None:
        choose_interpreter(Target(), options.python)
    start = time.monotonic()
    try:
        verdict = _check(options, files)
    # An old commit may lack the budget or the command, and git would read a 2 as "bad".
    except ImportdiagError as error:
        print(f"importdiag: {printable(str(error))}", file=sys.stderr)
        return exit_codes.CANNOT_MEASURE_COMMIT
    # Python trusts bytecode whose source has the same size and whole second, so the next commit
    # must not be checked out within this one's.
    time.sleep(max(0, start + 1 - time.monotonic()))
    codes = {"pass": exit_codes.DONE, "fail": exit_codes.BUDGET_BROKEN}
    return codes.get(verdict, exit_codes.CANNOT_MEASURE_COMMIT)


def _exit_code(verdict: Verdict, is_strict: bool) -> int:
    if verdict == "unchecked" and is_strict:
        return exit_codes.WRONG_USAGE
    codes = {"error": exit_codes.TARGET_FAILED, "fail": exit_codes.BUDGET_BROKEN}
    return codes.get(verdict, exit_codes.DONE)


def _has_target(options: argparse.Namespace) -> bool:
    return bool(options.modules or options.command or options.code is not None)


def _reject_contradictions(options: argparse.Namespace) -> None:
    rules = [f"--{key.replace('_', '-')}" for key in RULE_KEYS if getattr(options, key) is not None]
    problems = {
        f"{', '.join(rules)} needs a target, as in: importdiag check mypkg --max-ms 200": (
            rules and not _has_target(options)
        ),
        "--config and --only are for budgets in a file, so they take no target": (
            _has_target(options) and (options.config or options.only)
        ),
        "--max-regression needs --against GIT_REF": (
            options.max_regression is not None and options.against is None
        ),
        "--update cannot be used with --bisect": options.update and options.bisect,
        "--max-seconds and --timeout must be positive numbers": any(
            it is not None and not 0 < it < math.inf
            for it in (options.max_seconds, options.timeout)
        ),
    }
    for problem, applies in problems.items():
        if applies:
            raise UsageError(problem)


def _budget_from_options(options: argparse.Namespace) -> Budget:
    table = {key: getattr(options, key) for key in (*RULE_KEYS, "code")}
    table |= {"module": options.modules or None, "command": options.command or None}
    for key in ("forbid", "forbid_findings"):
        table[key] = [word.strip() for words in table[key] or () for word in words.split(",")]
    return budget_from({key: value for key, value in table.items() if value is not None})


def _chosen_budgets(options: argparse.Namespace) -> tuple[Path, list[Budget]]:
    if _has_target(options):
        project, budgets = Path.cwd(), [_budget_from_options(options)]
    else:
        path = Path(options.config or short_path(str(find_configuration(Path.cwd()))))
        project, budgets = path.absolute().parent, read_budgets(path)
    names = [budget.name for budget in budgets]
    for name in set(options.only or ()) - set(names):
        raise UsageError(f"--only: {unknown('budget', name, names)}")
    return project, [
        replace(budget, timeout=options.timeout or budget.timeout)
        for budget in budgets
        if budget.name in (options.only or names)
    ]


def _check(options: argparse.Namespace, files: Mapping[str, str]) -> Verdict:
    project, budgets = _chosen_budgets(options)
    lock_path = Path(options.lock or short_path(str(project / LOCK_NAME)))
    lock = read_lock(lock_path)
    if options.update:
        require_writable(str(lock_path))
    elif options.lock and lock is None:
        raise InputError(f"{lock_path}: no such file; --update writes it")
    # The project's lock says nothing about a budget that is given as options.
    is_locked = options.lock or any(entry.budget == budgets[0].name for entry in lock or ())
    stream = sys.stderr if "-" in files.values() else sys.stdout
    screen = Screen(stream)

    against = options.against
    with nullcontext() if against is None else copied_trees(str(project), against) as trees:
        if trees and all(budget.max_regression is None for budget in budgets):
            raise UsageError('--against needs max_regression = "10%", or --max-regression 10%')
        settings = CheckSettings(
            project=str(project),
            python=options.python,
            native=not options.no_native,
            max_seconds=options.max_seconds,
            trees=trees,
            lock=lock if is_locked or not _has_target(options) else None,
            updates_lock=options.update,
        )
        checks = [BudgetCheck(budget, settings) for budget in budgets]
        results = _run_all(checks, screen)
    was_interrupted = len(results) < len(checks)
    stopped = [RuleResult("target", "error", "interrupted")]
    results += [
        BudgetResult(budget.name, str(budget.target), "error", stopped)
        for budget in budgets[len(results) :]
    ]
    result = CheckResult(worst([budget.verdict for budget in results]), results)

    closing = [tally_line(result)]
    if options.update and result.verdict == "error":
        closing.append(line(f"{lock_path} was left as it is, since a target did not finish."))
    elif options.update:
        is_whole = not (options.only or _has_target(options))
        write_whole(str(lock_path), to_toml(_updated(lock or (), checks, is_whole)))
        closing.append(line(f"Wrote {lock_path}."))
    for name, path in files.items():
        write_whole(path, RENDERERS[name](result))
    if os.environ.get("GITHUB_ACTIONS") == "true":
        _tell_github(result, stream)
    screen.show(closing)
    if was_interrupted:
        raise KeyboardInterrupt
    return result.verdict


def _run_all(checks: Sequence[BudgetCheck], screen: Screen) -> list[BudgetResult]:
    """After Ctrl-C, gives the results so far."""
    results = []
    with suppress(KeyboardInterrupt):
        for check in checks:
            results.append(check.run())
            screen.show(budget_lines(results[-1], screen.width))
    return results


def _updated(
    lock: Sequence[LockEntry], checks: Sequence[BudgetCheck], is_whole: bool
) -> list[LockEntry]:
    """Other Pythons' entries are kept. Those of budgets that no longer exist are dropped."""
    fresh = [check.lock_entry for check in checks if check.lock_entry]
    names = {entry.budget for entry in fresh}
    kept = [entry for entry in lock if entry.budget in names or not is_whole]
    return list({entry.key: entry for entry in (*kept, *fresh)}.values())


def _tell_github(result: CheckResult, stream: TextIO) -> None:
    stream.flush()
    for command in workflow_commands(result, os.environ.get("GITHUB_WORKSPACE") or os.getcwd()):
        stream.buffer.write(f"{command}\n".encode())
    stream.buffer.flush()
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(summary, "a", encoding="utf-8") as file:
                file.write(f"\n{check_markdown.render(result)}")
        except OSError as error:
            print(f"importdiag: no step summary: {error.strerror}", file=sys.stderr)
