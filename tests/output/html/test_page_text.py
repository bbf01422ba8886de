"""What can be told of the page without a browser."""

import pytest
from made_up_reports import full_report, job_report, whatif_report

from importdiag.model.report import Finding, MemoryReading, Row
from importdiag.output.experiments import RIVAL_PATCHES
from importdiag.output.html import chart_data, notebook, page, views


def test_a_notebook_gets_the_screen_in_place_of_too_large_a_page(monkeypatch):
    monkeypatch.setattr(notebook, "LARGEST_PAGE", 10_000)
    shown = notebook.notebook_html(full_report(), "the screen", "the tree", False)
    assert "<iframe" not in shown
    assert all(part in shown for part in ("the screen", "the tree", "--html FILE"))


def test_of_too_many_processes_the_main_one_and_the_focus_keep_their_views(monkeypatch):
    monkeypatch.setattr(views, "MOST_VIEWS", 2)
    report = job_report()
    report.processes[1].wall_ms = 9000
    assert [view.process.role for view in views.views_of(report)] == ["main", "worker 1"]


def test_a_callers_line_is_not_offered_as_the_dependencys_line_to_change():
    report = job_report()
    finding = report.focused.findings[0]
    finding.own_file, finding.own_line = finding.fix_file, finding.fix_line = "train.py", 12
    assert 'engine 2.1; reached from <code class="mono">train.py:12' in page.render(report)


@pytest.mark.parametrize("comment", ["", "# ", "rem "])
def test_patches_that_exclude_each_other_say_so(comment):
    report = whatif_report(f"git apply\n{comment}+++ b/app.py")
    assert RIVAL_PATCHES not in page.render(report)
    report.experiments[0].apply = report.experiments[1].apply
    assert RIVAL_PATCHES in page.render(report)


def test_a_finding_about_all_processes_leads_to_the_main_ones_import():
    report = job_report()
    report.findings.append(
        Finding("repeated-import", "python", 90, "all import it", import_index=0)
    )
    link = 'data-import="0" data-in-process="0">Show launcher in main<'
    assert page.render(report).count(link) == 2


@pytest.mark.parametrize("index", [-1, 99])
def test_a_position_that_is_not_there_gives_no_link(index):
    report = full_report()
    report.findings[0].import_index = index
    report.main.breakdown = [Row("a row", 1000, import_index=index, finding_index=index)]
    shown = page.render(report)
    assert "a row" in shown and "data-import=" not in shown


def test_thinning_the_memory_readings_keeps_the_peak():
    report = full_report()
    report.main.memory = [MemoryReading(ms, 900 if ms == 4321 else 10) for ms in range(9000)]
    readings = chart_data.chart_data(report, 0)["processes"][0]["memory"]
    assert len(readings) <= chart_data.MOST_MEMORY_READINGS
    assert (4_321_000, 900) in readings
