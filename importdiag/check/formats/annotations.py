"""Workflow commands that make GitHub Actions mark the offending lines."""

from __future__ import annotations

import os
from collections.abc import Iterator

from importdiag.check.formats.text import LABELS, Told, in_reading_order
from importdiag.check.result import CheckResult, Problem
from importdiag.model.paths import is_installed
from importdiag.output.ci_commands import inert_text
from importdiag.output.text import printable

LEVELS = {"error": "error", "fail": "error", "unchecked": "warning", "inconclusive": "warning"}
IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
IN_PROPERTY = IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def workflow_commands(result: CheckResult, workspace: str) -> Iterator[str]:
    for budget in result.budgets:
        for rule, told in in_reading_order([it for it in budget.rules if it.verdict in LEVELS]):
            summary = printable(f"{LABELS[rule.verdict]}: {rule.summary}")
            for each in told or [Told(Problem("", ""), [], "")]:
                properties = {
                    **_location(each.problem, workspace),
                    "title": f"Import budget {budget.name} ({rule.rule})",
                }
                listed = ",".join(
                    f"{name}={printable(value).translate(IN_PROPERTY)}"
                    for name, value in properties.items()
                )
                message = "\n".join([summary, *each.lines]).translate(IN_MESSAGE)
                yield "::" + inert_text(f"{LEVELS[rule.verdict]} {listed}::{message}")


def _location(problem: Problem, workspace: str) -> dict[str, str]:
    file = os.path.relpath(problem.file, os.path.realpath(workspace)) if problem.file else ".."
    if file.split(os.sep)[0] == ".." or is_installed(f"/{file}"):
        return {}
    return {"file": file, "line": str(problem.line or 1)}
