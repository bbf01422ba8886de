"""What a report says of its evidence, and of several runs."""

import pytest
from made_up_runs import MadeUpRun, screen_of

from importdiag.analysis.runs import report_of
from importdiag.model.recording import Measurement
from importdiag.model.report import Run


@pytest.mark.parametrize(
    ("facts", "note"),
    [
        ({"unreadable_records": 3}, "3 records of the collectors could not be read"),
        ({"traces_allocations": True}, "tracemalloc was on"),
        ({"has_stacks": False}, "The target called sys.setprofile."),
    ],
)
def test_a_limit_of_the_evidence_is_noted(facts, note):
    for run, is_noted in ((MadeUpRun(**facts), True), (MadeUpRun(), False)):
        run.calls("hook", "sys.setprofile")
        assert (note in " ".join(run.analysed().report.notes)) == is_noted


def test_a_process_that_could_not_be_instrumented_is_listed():
    run = MadeUpRun()
    run.starts("python", has_probe=False, has_hooks=False)
    run.computes(5)
    result = run.analysed()
    assert "not instrumented" in result.out and "a cleared environment" in result.report.notes[0]


@pytest.mark.parametrize(("later_ms", "is_noted"), [(200, True), (10, False)])
def test_a_command_that_outlives_its_first_python_says_so(later_ms, is_noted):
    run = MadeUpRun()
    run.starts("python", "nap.py").sleeps(later_ms)
    assert ("only the command's first Python" in str(run.analysed().report.notes)) == is_noted


@pytest.mark.parametrize(
    ("usual_ms", "sleep_ms", "stands_out"),
    [(10, 21, True), (10, 19, False), (400, 101, True), (400, 99, False)],
)
def test_a_first_run_is_explained_if_it_stands_out(usual_ms, sleep_ms, stands_out):
    first, usual = MadeUpRun(), MadeUpRun()
    for run in (first, usual):
        run.computes(usual_ms)
    first.sleeps(sleep_ms, line=4)
    runs = [Run(usual_ms + sleep_ms), Run(usual_ms, described=True), Run(usual_ms)]
    report = report_of(Measurement(usual.recording(), first.recording(), runs))
    assert ("The first run took" in screen_of(report)) == stands_out
    findings = report.first_run.findings if report.first_run else []
    assert [each.line for each in findings if each.kind == "wait"] == [4] * stands_out
