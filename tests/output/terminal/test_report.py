"""The screen, for made-up runs."""

import io

import pytest
from made_up_runs import MadeUpRun, frame, screen_of

from importdiag.model.json_forms.report_json import to_json
from importdiag.output.terminal.report import report_lines
from importdiag.output.terminal.screen import Screen


def test_tree_and_why_show_the_chain(tool, tmp_path):
    run, load = MadeUpRun(), frame("middle.py", "load", 2)
    with (
        run.importing("top", origin="top.py"),
        run.importing("middle", origin="middle.py"),
        run.importing("bottom", python=[load]),
    ):
        run.sleeps(50)
    (tmp_path / "report.json").write_text(to_json(run.analysed().report))
    out = tool("show", "report.json", "--tree", "--why", "bottom", "--why", "botom").out
    assert "│ │ bottom  in load(), middle.py:2" in out
    assert "   top.py:1 imports middle\n   middle.py:2 imports bottom\n" in out
    assert "botom was not imported. Did you mean bottom?" in out


def test_a_phase_and_an_odd_path_are_shown_as_text():
    run = MadeUpRun()
    with run.phase("phase", "load model"), run.importing("nap", origin="a b:\udcff\x1f[bold]/n.py"):
        run.sleeps(100, line=2)
    out = run.analysed().out
    assert "Phases: load model 100 ms" in out and "a b:??[bold]/n.py:2" in out


def test_an_ascii_terminal_gets_ascii():
    run = MadeUpRun()
    with run.importing("é"):
        run.sleeps(100)
    run.computes(100)
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    Screen(stream).show(report_lines(run.analysed().report, 80))
    assert b"? sleeps" in stream.buffer.getvalue() and b"#####" in stream.buffer.getvalue()


@pytest.mark.parametrize(("child_kind", "is_shown"), [("wait", True), (None, False)])
def test_evidence_is_on_the_first_screen_by_its_field_and_not_its_words(child_kind, is_shown):
    run = MadeUpRun()
    run.blocks(100, "child", "wait4")
    report = run.analysed().report
    report.findings[0].evidence, report.findings[0].child_kind = ["In that child: x"], child_kind
    assert ("In that child" in screen_of(report)) == is_shown
