"""The wording of a check's result, which every form of it shares."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from importdiag.model.check_result import (
    WORST_FIRST,
    BudgetResult,
    CheckResult,
    Problem,
    RuleResult,
)
from importdiag.model.codec import fields_of
from importdiag.model.report import ImportStep
from importdiag.model.units import counted
from importdiag.output.text import place, printable

MOST_PROBLEMS = 20
LABELS = {
    "error": "ERROR",
    "fail": "FAIL",
    "unchecked": "NOT CHECKED",
    "inconclusive": "INCONCLUSIVE",
    "pass": "ok",
    "skipped": "skipped",
}
OUTCOMES = {
    "error": "could not run",
    "fail": "broken",
    "unchecked": "not fully checked",
    "inconclusive": "inconclusive",
    "pass": "held",
    "skipped": "skipped",
}


def to_json(result: object) -> str:
    return json.dumps(result, default=fields_of, indent=1, allow_nan=False) + "\n"


def tally(result: CheckResult) -> str:
    counts = Counter(budget.verdict for budget in result.budgets)
    parts = (f"{counts[each]} {OUTCOMES[each]}" for each in WORST_FIRST if counts[each])
    return f"{counted(len(result.budgets), 'budget')}: {', '.join(parts)}"


def chain_text(chain: Sequence[ImportStep]) -> str:
    """Each line, and the module that it imports. The target's own statement needs no mention."""
    steps = []
    for step in chain:
        is_in_a_file = step.file and not step.file.startswith("<")
        steps.append(f"{place(step.file, step.line)} imports " * bool(is_in_a_file) + step.module)
    return " → ".join(steps)


def trail_of(problem: Problem) -> str:
    """The chain, which ends on the offending line if that is not an import."""
    chain, where = chain_text(problem.import_chain), place(problem.file, problem.line)
    return chain if f"{where} " in chain else " → ".join(filter(None, [chain, where]))


def problem_lines(problem: Problem) -> list[str]:
    return [printable(text) for text in (problem.cause, trail_of(problem), problem.advice) if text]


def rule_text(rule: RuleResult) -> str:
    lines = [printable(f"{LABELS[rule.verdict]} {rule.rule}: {rule.summary}")]
    for problem in rule.problems:
        cause, *rest = problem_lines(problem)
        lines += [f"  {cause}", *(f"    {text}" for text in rest)]
    return "\n".join(lines)


def budget_text(budget: BudgetResult) -> str:
    return "\n".join([*map(rule_text, budget.rules), *map(printable, budget.notes)])


def left_out(rule: RuleResult) -> Iterator[str]:
    if len(rule.problems) > MOST_PROBLEMS:
        yield f"… and {len(rule.problems) - MOST_PROBLEMS} more, which --json lists."
