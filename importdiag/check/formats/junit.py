"""A check's result as JUnit XML: a suite for each budget, and a case for each rule."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from importdiag.check.formats.text import LABELS, rule_text
from importdiag.check.result import BudgetResult, CheckResult
from importdiag.output.text import printable

TAGS: dict[str, str] = {
    "error": "error",
    "fail": "failure",
    "unchecked": "error",
    "inconclusive": "skipped",
    "skipped": "skipped",
}
NOT_IN_XML = re.compile("[\ufffe\uffff]")


def render(result: CheckResult) -> str:
    tags = TAGS if result.strict else {**TAGS, "unchecked": "skipped"}
    root = Element("testsuites", _totals(result.budgets, tags), name="importdiag")
    del root.attrib["skipped"]  # The schema has it only for a suite.
    for budget in result.budgets:
        name = printable(budget.name)
        suite = SubElement(root, "testsuite", _totals([budget], tags), name=name)
        for rule in budget.rules:
            case = SubElement(suite, "testcase", classname=f"importdiag.{name}", name=rule.rule)
            if tag := tags.get(rule.verdict):
                message = printable(f"{LABELS[rule.verdict]}: {rule.summary}")
                SubElement(case, tag, message=message).text = rule_text(rule)
            else:
                SubElement(case, "system-out").text = rule_text(rule)
    indent(root)
    document = NOT_IN_XML.sub("?", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n'


def _totals(budgets: Sequence[BudgetResult], tag_of: Mapping[str, str]) -> dict[str, str]:
    tags = Counter(tag_of.get(rule.verdict) for budget in budgets for rule in budget.rules)
    return {
        "tests": str(tags.total()),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
        "skipped": str(tags["skipped"]),
        "time": f"{sum(budget.seconds for budget in budgets):.3f}",
    }
