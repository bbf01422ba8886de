"""What a stopped program had been doing, and what failed before it halted."""

import pytest
from made_up_runs import STANDARD, MadeUpRun, frame

from importdiag.model.recording import LibrarySpan
from importdiag.model.report import TargetError
from importdiag.model.source_facts import LineFacts, Loop

EVENT = [frame(f"{STANDARD}/threading.py", "wait")]


def program(loop=None):
    run = MadeUpRun(script="/src/app.py")
    lines = range(loop.first_line, loop.last_line + 1) if loop else ()
    run.machine.sources.lines["/src/app.py"] = dict.fromkeys(lines, LineFacts(loops=(loop,)))
    return run


@pytest.mark.parametrize("has_source", [True, False])
def test_an_endless_loop_is_shown_by_its_lines(has_source):
    run = program(Loop(3, 5) if has_source else None)
    run.computes(200, line=1)
    for _ in range(50):
        for line in (3, 4, 4, 5):
            run.computes(10, line=line)
    result = run.stopped()
    finding = result.finding("hang")
    assert finding.title.endswith("stays in one loop, at /src/app.py:3-5, computing")
    assert (finding.ms, "first use" in finding.advice) == (2000, False)
    assert "app.py:4 1.00 s" in result.out


def test_a_program_that_moves_from_import_to_import_is_making_progress():
    run = program()
    for number in range(30):
        with run.importing(f"part{number}", line=number + 1, ended=number < 29):
            run.computes(100)
    finding = run.stopped().finding("hang")
    assert finding.title == "stopped while still making progress, importing part29"
    assert "longer --timeout" in finding.advice and finding.ms < 101


@pytest.mark.parametrize(("work_ms", "is_named"), [(0, True), (1000, False)])
def test_a_library_that_failed_to_load_counts_only_just_before_the_halt(work_ms, is_named):
    run = program()
    with run.phase("search", "libtopology.so", LibrarySpan):
        run.computes(1, line=2)
    run.computes(work_ms, line=3)
    run.blocks(3000, "lock", "futex", line=4, python=EVENT)
    assert ("libtopology.so could not be loaded" in run.stopped().out) == is_named


def test_a_thread_that_failed_is_named_with_its_error_and_line():
    run = program()
    loader = run.starts_thread("loader")
    loader.computes(20)
    loader.ends()
    run.process.threads[loader.thread].error = TargetError("KeyError", "", "/src/loader.py", 7)
    run.blocks(3000, "lock", "futex", python=EVENT)
    finding = run.stopped().finding("hang")
    assert finding.evidence[0].endswith("loader ended with KeyError at /src/loader.py:7.")


@pytest.mark.parametrize(("is_checking", "thread"), [(True, "loader"), (False, "MainThread")])
def test_fixed_sleeps_are_sleeps_though_a_thread_ends_in_the_last(is_checking, thread):
    run = program(Loop(3, 4, is_checking))
    loader = run.starts_thread("loader")
    loader.computes(470)
    loader.ends()
    for _ in range(10):
        run.sleeps(50, line=4)
    run.computes(5, line=5)
    assert run.analysed().report.findings[0].thread == thread


@pytest.mark.parametrize(("is_for", "lines"), [(True, "5-7"), (False, "2-3")])
def test_an_inner_loop_is_blamed_only_if_it_may_have_no_end(is_for, lines):
    run = program(Loop(5, 7, is_for=True))
    run.machine.sources.lines["/src/app.py"][3] = LineFacts(loops=(Loop(2, 3, is_for=is_for),))
    run.computes(2000, line=6, python=[frame("/src/app.py", "digest", 3)])
    finding = run.stopped().finding("hang")
    assert f"one loop, at /src/app.py:{lines}," in finding.title
    assert finding.advice.startswith("A for loop may only be long") == is_for


@pytest.mark.parametrize("time_limit", [None, 10**10])
def test_an_event_loop_that_nothing_can_wake(time_limit):
    run, loop = program(), [frame(f"{STANDARD}/asyncio/base_events.py", "_run_once")]
    run.blocks(2000, "pipe", "epoll_wait", python=loop, time_limit=time_limit)
    assert ("deadlock" in run.stopped().finding("hang").title) == (time_limit is None)


def test_a_queue_whose_tasks_are_never_done():
    run = program()
    run.starts_thread("worker").idles(2000)
    run.blocks(2000, "lock", "futex", python=[*EVENT, frame(f"{STANDARD}/queue.py", "join")])
    assert "task_done()" in run.stopped().finding("hang").advice


def test_an_import_that_is_retried_is_no_progress():
    run = program(Loop(2, 7))
    for _ in range(20):
        with run.importing("driver", line=4, error="ModuleNotFoundError"):
            run.computes(1, is_sampled=False)
        run.sleeps(100, line=7)
    finding = run.stopped().finding("hang")
    assert "stays in one loop" in finding.title and finding.ms > 2000
    assert "driver at /src/app.py:4 failed 20 times" in finding.evidence[0]
