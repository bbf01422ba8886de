"""The wording of a check's result, which every form of it shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from importdiag.check.result import (
    WORST_FIRST,
    BudgetResult,
    CheckResult,
    Problem,
    RuleResult,
)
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


def tally(result: CheckResult) -> str:
    counts = Counter(budget.verdict for budget in result.budgets)
    parts = (f"{counts[each]} {OUTCOMES[each]}" for each in WORST_FIRST if counts[each])
    return f"{counted(len(result.budgets), 'budget')}: {', '.join(parts)}"


def step_text(step: ImportStep) -> str:
    is_in_a_file = step.file and not step.file.startswith("<")
    return f"{place(step.file, step.line)} imports " * bool(is_in_a_file) + step.module


def trail_of(problem: Problem) -> list[str]:
    """The chain of lines, which ends on the offending one if that is not an import."""
    # The target's own statement is on no line that anyone could look up.
    steps = [step for step in problem.import_chain if step.file != "<string>"]
    trail = list(map(step_text, steps))
    if problem.file and not any(
        step.file and problem.file.endswith(step.file) and step.line == problem.line
        for step in steps
    ):
        trail.append(place(problem.file, problem.line))
    return trail


def problem_lines(problem: Problem) -> list[str]:
    return [printable(text) for text in (problem.cause, *trail_of(problem), problem.advice) if text]


def rule_text(rule: RuleResult) -> str:
    lines = [printable(f"{LABELS[rule.verdict]} {rule.rule}: {rule.summary}")]
    for problem in rule.problems:
        cause, *rest = problem_lines(problem)
        lines += [f"  {cause}", *(f"    {text}" for text in rest)]
    return "\n".join(lines)


def budget_text(budget: BudgetResult) -> str:
    """The worst rule comes first, as pytest's summary shows only one line."""
    rules = sorted(budget.rules, key=lambda rule: WORST_FIRST.index(rule.verdict))
    return "\n".join([*map(rule_text, rules), *map(printable, budget.notes)])


def left_out(rule: RuleResult) -> Iterator[str]:
    if len(rule.problems) > MOST_PROBLEMS:
        yield f"… and {len(rule.problems) - MOST_PROBLEMS} more, which --json lists."
