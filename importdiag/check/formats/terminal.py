"""A budget's result on the terminal."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from importdiag.check.formats.text import LABELS, in_reading_order, left_out, tally
from importdiag.check.result import BudgetResult, CheckResult
from importdiag.output.terminal.screen import line, wrapped

STYLES = {
    "error": "bold red",
    "fail": "bold red",
    "unchecked": "bold yellow",
    "inconclusive": "bold yellow",
    "pass": "green",
    "skipped": "dim",
}


def budget_lines(budget: BudgetResult, width: int) -> Iterator[Text]:
    is_named = budget.target not in (budget.name, f"import {budget.name}")
    yield line((budget.name, "bold"), (f"   {budget.target}" if is_named else "", "dim"))
    labels = max(len(LABELS[rule.verdict]) for rule in budget.rules)
    names = max(len(rule.rule) for rule in budget.rules)
    for rule, told in in_reading_order(budget.rules):
        label = (LABELS[rule.verdict].ljust(labels), STYLES[rule.verdict])
        yield line("  ", label, f"  {rule.rule:<{names}}  {rule.summary}")
        for problem, trail, advice in told:
            yield from wrapped(problem.cause, width, " " * 6, "bold")
            yield from (line(" " * 8, (step, "cyan")) for step in trail)
            yield from wrapped(advice, width, " " * 8)
        yield from (line(" " * 6, text) for text in left_out(rule))
    for note in budget.notes:
        yield from wrapped(note, width, "  ", "dim")
    yield line()


def tally_line(result: CheckResult) -> Text:
    return line((tally(result), STYLES[result.verdict]))
