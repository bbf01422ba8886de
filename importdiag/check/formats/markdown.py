"""A check's result as a comment on a pull request."""

from __future__ import annotations

import re

from importdiag.check.formats.text import LABELS, MOST_PROBLEMS, left_out, tally, trail_of
from importdiag.check.result import CheckResult
from importdiag.output.text import printable

MARKUP = re.compile(r"[\\`*_\[\]<>|~&$!#]")
# GitHub would make a link of an address, and notify whoever is mentioned.
LINKED = re.compile(r"@|:(?=//)|(?<=www)\.")


def escaped(text: str) -> str:
    return LINKED.sub("\\g<0>\u200b", MARKUP.sub(r"\\\g<0>", printable(text)))


def table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def render(result: CheckResult) -> str:
    lines = [f"### Import time, {tally(result)}", ""]
    lines += [table_row("Budget", "Rule", "Verdict", "Result"), table_row(*["---"] * 4)]
    details = []
    for budget in result.budgets:
        for rule in budget.rules:
            label = LABELS[rule.verdict]
            verdict = f"**{label}**" if label.isupper() else label
            lines.append(
                table_row(escaped(budget.name), f"`{rule.rule}`", verdict, escaped(rule.summary))
            )
            if rule.problems:
                details += ["", f"#### {escaped(budget.name)}: `{rule.rule}`", ""]
            for problem in rule.problems[:MOST_PROBLEMS]:
                rest = (escaped(text) for text in (*trail_of(problem), problem.advice) if text)
                details.append("<br>".join([f"- **{escaped(problem.cause.strip())}**", *rest]))
            details += [f"- {text}" for text in left_out(rule)]
        for note in budget.notes:
            details += ["", f"<sub>{escaped(budget.name)}: {escaped(note)}</sub>"]
    return "\n".join([*lines, *details]) + "\n"
