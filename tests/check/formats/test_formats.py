import json
import ntpath
import re
from types import SimpleNamespace
from xml.etree.ElementTree import fromstring

import junitparser
import pytest
import yaml
from budget_project import configure
from markdown_it import MarkdownIt
from stage import ROOT

from importdiag.check.formats import annotations, junit
from importdiag.check.formats import markdown as check_markdown
from importdiag.check.formats.annotations import workflow_commands
from importdiag.check.result import BudgetResult, CheckResult, Problem, RuleResult

AWKWARD = "<b>|[x](http://y) @z 5%,\n::error::\x1b[31m\ufffe\udc80"


def awkward_result():
    rule = RuleResult("forbid", "fail", AWKWARD, [Problem(AWKWARD, AWKWARD, [], "/w/a,b:c.py", 3)])
    return CheckResult("fail", [BudgetResult(AWKWARD, AWKWARD, "fail", [rule], notes=[AWKWARD])])


def test_every_format_of_one_job(stage):
    stage.write("app.py", "import os\nimport json")
    configure(
        stage,
        'module = "app"\nforbid = ["json"]\nmax_modules = 900\nmax_regression = "5%"',
        'module = "absent"\nmax_modules = 5',
    )
    summary = stage.write("summary.md", "Earlier.\n")
    stage.env |= {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": str(stage.folder.parent),
        "GITHUB_STEP_SUMMARY": str(summary),
    }
    formats = ("--junit", "j.xml", "--markdown", "c.md", "--json", "-")
    result = stage.tool("check", "--python", stage.python, *formats)
    assert (result.code, json.loads(result.out)["verdict"]) == (3, "error")
    assert "\n::error file=work/app.py,line=2,title=Import budget app (forbid)::" in result.err

    markdown = (stage.folder / "c.md").read_text()
    assert "| app | `forbid` | **FAIL** | imports json |" in markdown
    assert summary.read_text() == f"Earlier.\n\n{markdown}"

    suites = junitparser.JUnitXml.fromfile(str(stage.folder / "j.xml"))
    assert (suites.tests, suites.failures, suites.errors, suites.skipped) == (4, 1, 1, 1)
    cases = {case.name: case for suite in suites for case in suite}
    assert cases["max_modules"].is_passed and cases["max_regression"].is_skipped
    assert "app.py:2 imports json" in cases["forbid"].result[0].text
    assert "ModuleNotFoundError" in cases["target"].result[0].text


def test_text_stays_text_in_xml():
    (suite,) = junitparser.JUnitXml.fromstring(junit.render(awkward_result()).encode())
    assert suite.name == "<b>|[x](http://y) @z 5%, ::error::?[31m??"


def test_text_stays_text_in_markdown():
    markdown = check_markdown.render(awkward_result())
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    assert page.count("<code>&lt;b&gt;|[x](http://y)</code>") == 7
    outside_code = re.sub("<code>.*?</code>", "", page)
    assert not any(markup in outside_code for markup in ("<b>", "://", "@z", "\x1b", "\n::"))


def test_text_stays_text_in_an_annotation():
    (command,) = workflow_commands(awkward_result(), "/w")
    assert command.startswith("::error file=a%2Cb%3Ac.py,line=3,title=")
    assert "5%25" in command and "\n" not in command and "\x1b" not in command


def test_ten_annotations_are_shared_among_the_budgets():
    def budget(name, count):
        problems = [Problem(f"cause {it}", "", [], "/w/app.py", it + 1) for it in range(count)]
        return BudgetResult(name, name, "fail", [RuleResult("forbid", "fail", "", problems)])

    result = CheckResult("fail", [budget("first", 30), budget("second", 30), budget("third", 1)])
    names = [re.search(r"budget (\w+)", it)[1] for it in workflow_commands(result, "/w")]
    assert [names.count(it) for it in ("first", "second", "third")] == [5, 4, 1]


def test_annotations_on_windows(monkeypatch):
    monkeypatch.setattr(annotations, "os", SimpleNamespace(path=ntpath))
    problems = [Problem("", "", [], it, 3) for it in (r"C:\lib\x.py", r"D:\a\src\app.py")]
    rule = RuleResult("forbid", "fail", "", problems)
    result = CheckResult("fail", [BudgetResult("app", "app", "fail", [rule])])
    elsewhere, here = workflow_commands(result, r"d:\a")
    assert elsewhere.startswith("::error title=") and "file=src/app.py,line=3" in here


@pytest.mark.parametrize(
    ("strict", "tag", "level"), [(True, "error", "error"), (False, "skipped", "warning")]
)
def test_what_was_not_checked_is_shown_as_the_exit_code_has_it(strict, tag, level):
    budget = BudgetResult("app", "app", "unchecked", [RuleResult("lock", "unchecked", "gone")])
    result = CheckResult("unchecked", [budget], strict=strict)
    root = fromstring(junit.render(result))
    assert root.find(f"testsuite/testcase/{tag}") is not None
    # All that junit-10.xsd allows there.
    assert root.attrib.keys() == {"name", "time", "tests", "failures", "errors"}
    assert next(workflow_commands(result, "/w")).startswith(f"::{level} ")


def test_the_manuals_workflow_needs_nothing_that_a_fork_lacks():
    manual = (ROOT / "docs" / "budgets.md").read_text()
    workflow = re.search(r"## GitHub Actions.*?```yaml\n(.*?)```", manual, re.DOTALL)[1]
    steps = yaml.safe_load(workflow)["jobs"]["budgets"]["steps"]
    assert steps[-1]["run"].startswith("importdiag check")
    assert not re.search(r"vars\.|secrets\.", workflow)
