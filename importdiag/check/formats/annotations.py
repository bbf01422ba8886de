"""Workflow commands that make GitHub Actions mark the offending lines."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import TypeVar

from importdiag.check.formats.text import LABELS, Told, in_reading_order, trail_of
from importdiag.check.result import WORST_FIRST, BudgetResult, CheckResult, Problem, RuleResult
from importdiag.model.paths import below, is_installed, normalised, with_slashes
from importdiag.output.ci_commands import inert_text
from importdiag.output.text import printable

T = TypeVar("T")

LEVELS = {"error": "error", "fail": "error", "unchecked": "error", "inconclusive": "warning"}
# Of each level, GitHub shows this many for a step.
MOST_SHOWN = 10
IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
IN_PROPERTY = IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def workflow_commands(result: CheckResult, workspace: str) -> Iterator[str]:
    """The budgets take turns, so that one with many problems does not crowd out the rest."""
    levels = LEVELS if result.strict else {**LEVELS, "unchecked": "warning"}
    budgets = sorted(result.budgets, key=lambda it: WORST_FIRST.index(it.verdict))
    for level in ("error", "warning"):
        verdicts = [verdict for verdict, its in levels.items() if its == level]
        texts = _in_turns(_annotations(it, verdicts, workspace) for it in budgets)
        for text in islice(texts, MOST_SHOWN):
            yield "::" + inert_text(f"{level} {text}")


def _in_turns(lists: Iterable[Iterable[T]]) -> Iterator[T]:
    return (it for turn in zip_longest(*lists) for it in turn if it is not None)


def _annotations(budget: BudgetResult, verdicts: Sequence[str], workspace: str) -> Iterator[str]:
    """Its rules take turns too."""
    rules = in_reading_order([it for it in budget.rules if it.verdict in verdicts])
    for rule, problem in _in_turns([(it, each) for each in _marked(it)] for it, _ in rules):
        properties = {
            **_location(problem, workspace),
            "title": f"Import budget {budget.name} ({rule.rule})",
        }
        listed = ",".join(
            f"{name}={printable(value).translate(IN_PROPERTY)}"
            for name, value in properties.items()
        )
        # Each stands alone, as the one above it may not be shown.
        whole = Told(problem, trail_of(problem), problem.advice)
        summary = printable(f"{LABELS[rule.verdict]}: {rule.summary}")
        yield f"{listed}::" + "\n".join([summary, *whole.lines]).translate(IN_MESSAGE)


def _marked(rule: RuleResult) -> list[Problem]:
    """After the first, a problem is worth a place only if it has a line."""
    first, *rest = rule.problems or [Problem("", "")]
    return [first, *(it for it in rest if it.file)]


def _location(problem: Problem, workspace: str) -> dict[str, str]:
    path = normalised(problem.file or "")
    file = below(path, workspace) or below(path, os.path.realpath(workspace))
    if not file or is_installed(f"/{file}"):
        return {}
    return {"file": with_slashes(path)[-len(file) :], "line": str(problem.line or 1)}
