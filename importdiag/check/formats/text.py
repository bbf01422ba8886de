"""The wording of a check's result, which every form of it shares."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from importdiag.check.result import (
    ABOUT_CHANGE,
    WORST_FIRST,
    BudgetResult,
    CheckResult,
    Problem,
    RuleResult,
)
from importdiag.model.report import ImportStep
from importdiag.model.units import counted
from importdiag.output.ci_commands import inert_text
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


class Told(NamedTuple):
    """A problem, less what the reader has been told already."""

    problem: Problem
    trail: list[str]
    advice: str

    @property
    def lines(self) -> list[str]:
        return [printable(text) for text in (self.problem.cause, *self.trail, self.advice) if text]


def in_reading_order(rules: Sequence[RuleResult]) -> Iterator[tuple[RuleResult, list[Told]]]:
    """The worst rules come first, and of those the ones that say what has changed. One line often
    breaks several, so a chain that has been given is only pointed to."""
    chains: dict[object, list[list[str]]] = defaultdict(list)
    advised: set[tuple[object, ...]] = set()
    for rule in sorted(rules, key=_urgency):
        told = []
        for problem in rule.problems[:MOST_PROBLEMS]:
            whole, advice = trail_of(problem), (problem.file, problem.line, problem.advice)
            same_line = chains[problem.file, problem.line]
            known = max((_overlap(whole, chain) for chain in same_line), default=0)
            pointer = [f"as above, through {place(problem.file, problem.line)}"] * bool(known)
            is_repeat = known and advice in advised
            told.append(Told(problem, pointer + whole[known:], "" if is_repeat else problem.advice))
            same_line.append(whole)
            advised.add(advice)
        yield rule, told


def _urgency(rule: RuleResult) -> tuple[int, int]:
    rank = min(WORST_FIRST.index(rule.verdict), WORST_FIRST.index("pass"))
    return rank, (*ABOUT_CHANGE, rule.rule).index(rule.rule) if rule.verdict == "fail" else 0


def _overlap(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of the shorter, if the other begins with it."""
    length = min(len(first), len(second))
    return length if first[:length] == second[:length] else 0


def rule_text(rule: RuleResult, told: Sequence[Told] | None = None) -> str:
    """Without `told` it stands alone, with every problem in full."""
    lines = [printable(f"{LABELS[rule.verdict]} {rule.rule}: {rule.summary}")]
    for each in told or (Told(it, trail_of(it), it.advice) for it in rule.problems):
        cause, *rest = each.lines
        lines += [f"  {cause}", *(f"    {text}" for text in rest)]
    return "\n".join([*lines, *(f"  {text}" for text in left_out(rule) if told)])


def budget_text(budget: BudgetResult) -> str:
    texts = (rule_text(rule, told) for rule, told in in_reading_order(budget.rules))
    return inert_text("\n".join([*texts, *map(printable, budget.notes)]))


def left_out(rule: RuleResult) -> Iterator[str]:
    if len(rule.problems) > MOST_PROBLEMS:
        yield f"… and {len(rule.problems) - MOST_PROBLEMS} more, which --json lists."
