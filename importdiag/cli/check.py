"""Enforce the budgets in pyproject.toml, or one that is given as options."""

from __future__ import annotations

import argparse
import math
import time

from importdiag.cli import destinations, exit_codes, report_options, target_options
from importdiag.cli.parser import Once
from importdiag.cli.target_options import has_target
from importdiag.model.errors import ImportdiagError, InputError, UsageError
from importdiag.output.files import complain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from importdiag.check.budget import Budget
    from importdiag.check.result import Verdict

FORMATS = {
    "junit": "JUnit XML, with a test case for each rule",
    "markdown": "a comment for a pull request",
    "json": "every verdict and timed run",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    target_options.add_python(parser)
    add(
        "--against",
        action=Once,
        metavar="GIT_REF",
        help="compare the working tree with this commit",
    )
    add("--init", action="store_true", help="add a budget that the target meets today, and lock it")
    add("--update", action="store_true", help="write the lock file")
    add("--bisect", action="store_true", help="exit as `git bisect run` expects")
    add("--config", metavar="FILE", help="the budgets (default: the nearest pyproject.toml)")
    add("--lock", metavar="FILE", help="the lock file (default: importdiag.lock beside them)")
    add("--only", action="append", metavar="NAME", help="check just this budget")
    add(
        "--strict",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="exit with 2 if a rule could not be checked, as by default",
    )
    add("--max-seconds", type=float, metavar="SECONDS", help="the time for each timed rule")
    add("--timeout", type=float, metavar="SECONDS", help="the time for one run (default: 600)")
    add("--no-native", action="store_true", help="load no native hooks into the target")

    target_options.add_until_ok(target_options.add_target(parser))
    parser.usage = "%(prog)s [options] [TARGET]"
    add = parser.add_argument_group("rules for that target").add_argument
    add("--max-ms", type=float, metavar="MS", help="its time, less the interpreter's start-up")
    add("--max-modules", type=int, metavar="N", help="how many modules it may import")
    add("--max-memory-mb", type=float, metavar="MB", help="how much memory its imports may add")
    add("--forbid", action="append", metavar="PACKAGE", help="a package or glob not to import")
    add("--forbid-findings", action="append", metavar="KIND", help="such as network,fs-walk")
    add("--max-regression", metavar="PERCENT", help="the slowdown allowed by --against, as 10%%")
    destinations.add_formats(parser, FORMATS)


def execute(options: argparse.Namespace) -> int:
    from importdiag.capture.launch.interpreter import checked_interpreter
    from importdiag.cli.typed_target import read_target
    from importdiag.sharing.redaction import Redaction

    report_options.mask_log(Redaction())
    _reject_contradictions(options)
    if options.python is not None:
        checked_interpreter(options.python)
    try:
        read_target(
            options, str(_configuration(options).absolute().parent) if options.init else None
        )
    except InputError as error:
        if not options.bisect:
            raise
        complain(str(error))  # An old commit may lack the script.
        return exit_codes.CANNOT_MEASURE_COMMIT
    files = destinations.checked(destinations.given(options, FORMATS, "check "), options)
    if not options.bisect:
        return _exit_code(_check(options, files), options.strict)
    # A mistake in it is the same at every commit.
    if has_target(options):
        _budget_from_options(options)
    start = time.monotonic()
    try:
        verdict = _check(options, files)
    # An old commit may lack the budget or the command, and git would read a 2 as "bad".
    except ImportdiagError as error:
        complain(str(error))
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


def _reject_contradictions(options: argparse.Namespace) -> None:
    from importdiag.check.budget import RULE_KEYS

    keys = (*RULE_KEYS, "until_ok")
    rules = [f"--{key.replace('_', '-')}" for key in keys if getattr(options, key) is not None]
    problems = {
        f"{', '.join(rules)} needs a target, as in: importdiag check mypkg --max-ms 200": (
            rules and not has_target(options)
        ),
        "--config and --only are for budgets in a file, so they take no target": (
            has_target(options) and ((options.config and not options.init) or options.only)
        ),
        "--init needs a target, as in: importdiag check --init mypkg": (
            options.init and not has_target(options)
        ),
        "--init cannot be used with --against or --bisect": (
            options.init and (options.against is not None or options.bisect)
        ),
        "--max-regression needs --against GIT_REF": (
            options.max_regression is not None and options.against is None and not options.init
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
    from importdiag.check.budget import budget_from

    return budget_from(_table_from(options))


def _table_from(options: argparse.Namespace) -> dict[str, object]:
    from importdiag.check.budget import RULE_KEYS

    table = {key: getattr(options, key) for key in (*RULE_KEYS, "code", "until_ok", "timeout")}
    table |= {"module": options.modules or None, "command": options.command or None}
    for key in ("forbid", "forbid_findings"):
        table[key] = [word.strip() for words in table[key] or () for word in words.split(",")]
    return {key: value for key, value in table.items() if value not in (None, [])}


def _configuration(options: argparse.Namespace) -> Path:
    """With a target, this is the file that --init would add to. It need not exist."""
    from pathlib import Path

    from importdiag.check.files import find_configuration, nearest_configuration
    from importdiag.output.text import short_path

    if options.config:
        return Path(options.config)
    find = nearest_configuration if has_target(options) else find_configuration
    return Path(short_path(str(find(Path.cwd()) or Path.cwd() / "pyproject.toml")))


def _chosen_budgets(options: argparse.Namespace, configuration: Path) -> list[Budget]:
    from dataclasses import replace

    from importdiag.check.budget import unknown
    from importdiag.check.files import read_budgets

    budgets = (
        [_budget_from_options(options)] if has_target(options) else read_budgets(configuration)
    )
    names = [budget.name for budget in budgets]
    for name in set(options.only or ()) - set(names):
        raise UsageError(f"--only: {unknown('budget', name, names)}")
    return [
        replace(budget, timeout=options.timeout or budget.timeout)
        for budget in budgets
        if budget.name in (options.only or names)
    ]


def _check(options: argparse.Namespace, files: dict[str, str]) -> Verdict:
    from pathlib import Path

    from importdiag.check.against.repository import is_in_git
    from importdiag.check.files import LOCK_NAME, read_lock
    from importdiag.check.first_budget import add_budget
    from importdiag.check.formats.masking import named_for_lock
    from importdiag.check.job import Job, run_job
    from importdiag.check.runs import CheckSettings
    from importdiag.output.text import short_path

    configuration = _configuration(options)
    is_in_file = options.init or not has_target(options)
    project = configuration.absolute().parent if is_in_file else Path.cwd()
    lock_path = Path(options.lock or short_path(str(project / LOCK_NAME)))
    edited = {"configuration": str(configuration)} if options.init else {}
    edited |= {"lock": str(lock_path)} if options.update or options.init else {}
    destinations.checked(edited, options)
    # Before the budgets, or the entry of one that is added just now would be taken for stale.
    lock = read_lock(lock_path)
    if options.lock and lock is None and not edited:
        raise InputError(f"{lock_path}: no such file; --update writes it")
    budgets = _chosen_budgets(options, configuration)
    texts = ((*it.target.command, it.target.code or "", it.until_ok or "") for it in budgets)
    words = (word for its in texts for word in its)
    named = destinations.files_named_in(words, str(project))
    destinations.checked(files, options, str(configuration), str(lock_path), *named)

    if not is_in_file:
        budgets = [named_for_lock(budgets[0], lock or (), options.update)]
    # The project's lock says nothing about a budget that is given as options.
    is_locked = options.lock or any(entry.budget == budgets[0].name for entry in lock or ())
    settings = CheckSettings(
        project=str(project),
        python=options.python,
        native=not options.no_native,
        max_seconds=options.max_seconds,
        lock=lock if is_locked or not has_target(options) else None,
        updates_lock=options.update,
        had_lock=lock is None and not has_target(options) and is_in_git(lock_path, options.against),
    )
    is_whole_project = not (options.only or has_target(options))
    job = Job(
        budgets, settings, options.against, lock_path, is_whole_project, files, options.strict
    )
    if options.init:
        return add_budget(_table_from(options), configuration, job, lock)
    return run_job(job, lock or ())
