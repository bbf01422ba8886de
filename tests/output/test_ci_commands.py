"""A target's text stays text in a CI log."""

import io
import json
import re
from xml.etree.ElementTree import fromstring

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_reports import full_report

from importdiag.check.formats.annotations import workflow_commands
from importdiag.check.formats.text import budget_text
from importdiag.check.job import RENDERERS
from importdiag.check.result import BudgetResult, CheckResult, Problem, RuleResult
from importdiag.cli.report_options import FORMATS
from importdiag.model.json_forms.report_json import to_json
from importdiag.output.ci_commands import inert_json, inert_markup
from importdiag.output.html.page import render
from importdiag.output.own_formats import OWN_FORMATS
from importdiag.output.terminal.screen import Screen, line, wrapped
from importdiag.sharing.texts import Texts

ACTED_ON = re.compile(r"(?m)^\s*::|##(?:vso|teamcity)?\[")
FORGED = "::error::a ##[error]b ##vso[task.complete]c ##teamcity[buildProblem]"
PIECES = ["::error::", ":", "#", "##[", "vso[", "[", " ", "\n", "\xa0", "\\", "word" * 7, "é"]
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


@given(texts, texts)
def test_no_wrapping_or_joining_makes_a_command_of_the_screen(first, second):
    stream = io.StringIO()
    Screen(stream).show([*wrapped(first, 30, "  "), line((first, "bold"), second)])
    assert not ACTED_ON.search(stream.getvalue())
    assert stream.getvalue().count("error") == 2 * first.count("error") + second.count("error")


@given(texts)
def test_json_and_xml_keep_their_values(text):
    as_json, as_xml = inert_json(json.dumps([text])), inert_markup(f"<a>{text}</a>")
    assert (json.loads(as_json), fromstring(as_xml).text or "") == ([text], text)
    assert not ACTED_ON.search(f"{as_json}\n{as_xml}")


def test_an_ordinary_page_is_unchanged():
    assert inert_markup(page := render(full_report())) == page


@pytest.mark.parametrize("name", FORMATS)
def test_no_command_prints_one(tool, tmp_path, name):
    report = full_report()
    every = Texts(report)
    every.replace({text: f"{FORGED} {text} {FORGED}" for text in every.all()})
    (tmp_path / FORGED[9:]).write_text(to_json(report))
    (tmp_path / "plain").write_text(to_json(full_report()))
    results = [
        tool("show", "-v", FORGED[9:], "--all", "--tree", f"--{name}", "-"),
        tool("diff", "plain", FORGED[9:], "--all", "--markdown", "-"),
        tool("show", FORGED),
    ]
    assert [result.code for result in results] == [0, 0, 2]
    for result in results:
        assert "error" in result.err and not ACTED_ON.search(f"{result.out}\n{result.err}")


def test_check_gives_only_its_own_commands():
    rule = RuleResult("forbid", "fail", FORGED, [Problem(FORGED, FORGED, [], f"/w/{FORGED}", 3)])
    budget = BudgetResult(FORGED, FORGED, "fail", [rule], notes=[FORGED])
    result = CheckResult("fail", [budget])
    (annotation,) = workflow_commands(result, "/w")
    assert annotation.startswith("::error file=")
    files = [OWN_FORMATS[kind].inert(render(result)) for kind, render in RENDERERS.items()]
    assert not ACTED_ON.search("\n".join([annotation[2:], budget_text(budget), *files]))
