"""The table of kinds must agree with the labels, the docs and what budgets do."""

import re

import pytest
from made_up_runs import MadeUpRun
from stage import ROOT

from importdiag.check.budget import budget_from
from importdiag.check.exact_rules import check_exact_rules
from importdiag.check.problems import Explainer
from importdiag.model.kinds import KINDS
from importdiag.model.recording import CompileSpan


def test_each_kind_has_its_heading_in_order_of_precedence():
    headings = re.findall(r"^## (.*)", (ROOT / "docs/findings.md").read_text(), re.M)
    assert headings == [kind.name for kind in KINDS]


def test_each_kind_is_labelled_and_each_label_has_a_kind():
    sources = [path.read_text() for path in ROOT.glob("importdiag/analysis/labels/*.py")]
    made = re.findall(r'(?:Label|Finding)\(\s*"([\w-]+)"', "".join(sources))
    assert set(made) == {kind.name for kind in KINDS}


def run_with_a_moment_of_everything(**facts):
    run = MadeUpRun(**facts)
    with run.phase("site-hook", "/site/a.pth"):
        run.computes(0.1)
    for kind in ("hook", "spawn", "connect"):
        run.calls(kind, "x")
    run.blocks(0.1, "lock", "futex")
    run.walks(0.1, "/data")
    with run.importing("app"), run.phase("compile", "/src/app.py", CompileSpan, cache="/src/a.pyc"):
        run.computes(0.1)
    with run.phase("gc", "0"):
        run.computes(0.1)
    return run.analysed()


def forbidding(kind, result):
    budget = budget_from({"module": "app", "forbid_findings": [kind]})
    (rule,) = check_exact_rules(budget, result.report, Explainer("/src"))
    return rule


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_budget_sees_a_moment_of_a_kind_if_the_table_says_so(kind):
    rule = forbidding(kind.name, run_with_a_moment_of_everything())
    assert rule.verdict == ("fail" if kind.at_any_duration else "pass")


def test_a_budget_sees_any_sleep():
    run = MadeUpRun()
    run.calls("sleep")
    assert forbidding("wait", run.analysed()).verdict == "fail"


def test_a_budget_says_what_it_could_have_missed():
    blind = MadeUpRun(has_hooks=False)
    blind.computes(1)
    assert forbidding("network", blind.analysed()).verdict == "unchecked"
    summary = forbidding("gc", run_with_a_moment_of_everything()).summary
    assert summary == "no gc; gc would be sure to show only from 20 ms and 3% of the run"
