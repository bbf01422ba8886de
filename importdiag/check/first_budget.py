"""`check --init`: measures a target, and adds a budget that holds today, with its lock."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from importdiag.capture.host.shell import users_shell
from importdiag.check.blind_spots import why_unseen
from importdiag.check.budget import KEYS, Budget, budget_from
from importdiag.check.checking import BudgetCheck
from importdiag.check.exact_rules import findings_of_any_length
from importdiag.check.files import LOCK_NAME, TABLE, budgets_in, editing, read_lock
from importdiag.check.formats.masking import public_budget, public_names
from importdiag.check.formats.terminal import budget_lines
from importdiag.check.job import Job, screen_for, write_formats
from importdiag.check.lock import LockEntry, to_toml, toml_value
from importdiag.check.problems import programs_imports
from importdiag.check.result import CheckResult, Verdict
from importdiag.model.errors import InputError, UsageError
from importdiag.model.kinds import KINDS
from importdiag.model.report import Report
from importdiag.model.shell import command_line
from importdiag.output.replacing import write_output
from importdiag.output.terminal.screen import line, wrapped
from importdiag.readers.input_files import encoding_of
from importdiag.timing.stopwatch import RunFailed, Stopwatch

TIMED_RUNS = 3
# A CI runner can be half as fast as a laptop. Counts change only with the code and the Python.
TIME_FACTOR, LEAST_SPARE_MS = 2.5, 50
# One cheap module of the standard library, as logging, can bring thirty others.
MODULES_FACTOR, LEAST_SPARE_MODULES = 1.2, 40
ALLOWANCE = "10%"


def add_budget(
    given: Mapping[str, Any], path: Path, job: Job, lock: Sequence[LockEntry] | None
) -> Verdict:
    """`given` has the keys that the user set, and `job` their budget."""
    screen, settings = screen_for(job), replace(job.settings, updates_lock=True)
    others = _budgets_beside(given, path)
    trial = BudgetCheck(job.budgets[0], settings)
    with trial.masking_errors():
        measured = _limits(trial)
    table = {"name": job.budgets[0].name, **measured, "lock": True, **given}
    check = BudgetCheck(budget_from(table), settings)
    result = check.run()
    write_formats(CheckResult(result.verdict, [result]), job.files)
    screen.show(budget_lines(result, screen.width))
    if result.verdict in ("error", "fail"):
        refusal = "Nothing was written, since that does not hold today."
        if not os.path.samefile(settings.project, os.curdir):
            refusal += f" It ran in {settings.project}, as a budget runs beside its file."
        screen.show(wrapped(refusal, screen.width))
        return result.verdict
    if result.verdict == "unchecked" or not check.lock_entry:
        raise UsageError("nothing was written, since the budget could not be checked")

    # Once there is a lock, a budget that it lacks is not checked.
    named = zip(others, public_names(others), strict=True) if lock is None else ()
    entries = {name: _entry_of(budget, check) for budget, name in named if budget.lock is not False}
    with editing(path), editing(job.lock_path):
        _budgets_beside(given, path)
        locked = [*filter(None, entries.values()), *(read_lock(job.lock_path) or ())]
        write_output("configuration", str(path), _with_budget(path, table))
        write_output("lock", str(job.lock_path), to_toml([*locked, check.lock_entry]))
    closing = f"Wrote {job.lock_path}. Commit both, and run `{_command_for(path, job)}` in CI."
    if missing := [name for name, entry in entries.items() if not entry]:
        closing += f" It lacks {', '.join(missing)}: `importdiag check --update` says why."
    public = check.public
    shown = {"name": public.name, "code": public.target.code, "command": public.target.command}
    shown["until_ok"] = public.until_ok
    rows = (line("  ", row) for row in _table_rows(table | shown))
    screen.show([line((f"Added to {path}:", "bold")), *rows, *wrapped(closing, screen.width)])
    return "pass"


def _command_for(path: Path, job: Job) -> str:
    options = ["--config", str(path)] * (path.name != "pyproject.toml")
    is_usual = job.lock_path.absolute() == path.absolute().with_name(LOCK_NAME)
    options += ["--lock", str(job.lock_path)] * (not is_usual)
    return command_line(["importdiag", "check", *options], users_shell())


def _budgets_beside(given: Mapping[str, Any], path: Path) -> list[Budget]:
    """Refuses a budget that could not be added."""
    new, others = budget_from(given), budgets_in(path) if path.exists() else []
    for other in others:
        if other.name == new.name or other.target == new.target:
            raise UsageError(
                f"{path} has a budget for that already, {public_budget(other).name!r}: edit it, or "
                "lock it anew with check --update"
            )
    try:
        budgets_in(path, _with_budget(path, given))
    except InputError:
        raise InputError(
            f"{path}: a {TABLE} table cannot follow its inline tables or arrays; write "
            "tool.importdiag and its budgets as tables of their own"
        ) from None
    return others


def _limits(check: BudgetCheck) -> dict[str, Any]:
    """A target that fails gets none, and checking it then says what is wrong."""
    report, side = check.observe().report, check.in_place
    if report.status != "ok":
        return {}
    stopwatch = Stopwatch(side.target, side.settings, report.python.path)
    try:
        ms = median(stopwatch.time_ms() for _ in range(TIMED_RUNS))
    except RunFailed as error:
        raise UsageError(f"nothing was written: the target failed {error}") from None
    return limits_with_room(report, ms)


def limits_with_room(report: Report, ms: float) -> dict[str, Any]:
    modules = len(programs_imports(report.main))
    seen = {finding.kind for finding in findings_of_any_length(report)}
    kinds = [kind.name for kind in KINDS if kind.lock_section and kind.name not in seen]
    return {
        "max_ms": _rounded_up(max(TIME_FACTOR * ms, ms + LEAST_SPARE_MS)),
        "max_modules": _rounded_up(max(MODULES_FACTOR * modules, modules + LEAST_SPARE_MODULES)),
        "forbid_findings": [kind for kind in kinds if not why_unseen(report, kind)],
        "max_regression": ALLOWANCE,
    }


def _rounded_up(number: float) -> int:
    """To two digits, and at least to tens."""
    step: int = 10 ** max(1, len(str(int(number))) - 2)
    return math.ceil(number / step) * step


def _entry_of(budget: Budget, like: BudgetCheck) -> LockEntry | None:
    unruled = Budget(budget.name, budget.target, timeout=budget.timeout, until_ok=budget.until_ok)
    check = BudgetCheck(unruled, like.settings)
    try:
        check.run()
    except UsageError:
        return None
    return check.lock_entry


def _table_rows(table: Mapping[str, Any]) -> list[str]:
    values = {key: table[key] for key in KEYS if table.get(key) not in (None, [])}
    if len(values.get("module", ())) == 1:
        values["module"] = values["module"][0]
    for key, value in values.items():
        values[key] = int(value) if isinstance(value, float) and value.is_integer() else value
    return [TABLE, *(f"{key} = {toml_value(value)}" for key, value in values.items())]


def _with_budget(path: Path, table: Mapping[str, Any]) -> bytes:
    """The file's own bytes, and then the table in the same encoding and line ends."""
    data = path.read_bytes() if path.exists() else b""
    encoding = encoding_of(data)
    text = data.decode(encoding)
    end = "\r\n" if "\r\n" in text else "\n"
    gap = "" if not text or text.endswith(end * 2) else end if text.endswith("\n") else end * 2
    # These names add a byte-order mark, and the file has its own.
    order = "-be" if data.startswith((b"\xfe\xff", b"\0\0\xfe\xff")) else "-le"
    plain = {"utf-8-sig": "utf-8", "utf-16": f"utf-16{order}", "utf-32": f"utf-32{order}"}
    try:
        return data + (gap + end.join(_table_rows(table)) + end).encode(
            plain.get(encoding, encoding)
        )
    except UnicodeEncodeError:
        raise UsageError("the target is not valid text, so TOML cannot hold it") from None
