"""A check's result as a comment on a pull request."""

from __future__ import annotations

from importdiag.check.formats.text import LABELS, in_reading_order, left_out, tally
from importdiag.check.result import CheckResult, Verdict
from importdiag.output.markdown_text import table_row, whole_prose

STRESSED: tuple[Verdict, ...] = ("error", "fail", "unchecked", "inconclusive")


def render(result: CheckResult) -> str:
    lines = [f"### Import time, {tally(result)}", ""]
    lines += [table_row("Budget", "Rule", "Verdict", "Result"), table_row(*["---"] * 4)]
    details = []
    for budget in result.budgets:
        for rule, told in in_reading_order(budget.rules):
            label = LABELS[rule.verdict]
            verdict = f"**{label}**" if rule.verdict in STRESSED else label
            lines.append(
                table_row(
                    whole_prose(budget.name), f"`{rule.rule}`", verdict, whole_prose(rule.summary)
                )
            )
            if rule.problems:
                details += ["", f"#### {whole_prose(budget.name)}: `{rule.rule}`", ""]
            for problem, trail, advice in told:
                rest = (whole_prose(text) for text in (*trail, advice) if text)
                details.append("<br>".join([f"- **{whole_prose(problem.cause)}**", *rest]))
            details += [f"- {text}" for text in left_out(rule)]
        for note in budget.notes:
            details += ["", f"<sub>{whole_prose(budget.name)}: {whole_prose(note)}</sub>"]
    return "\n".join([*lines, *details]) + "\n"
