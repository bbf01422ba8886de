"""What a server's first answer is put down to."""

import pytest
from made_up_runs import STANDARD, MadeUpRun, frame

from importdiag.model.recording import MILLISECOND

LOOP = [frame(f"{STANDARD}/selectors.py", "select")]


def listens(run, ms):
    run.blocks(ms, "listening", "poll", "127.0.0.1:8000", python=LOOP)


def answered(run):
    return run.analysed(code=None, until_ok="curl", attempt_time=10 * MILLISECOND)


def server():
    run = MadeUpRun(script="/src/app.py")
    run.computes(100)
    return run


@pytest.mark.parametrize("is_pooled", [False, True])
def test_the_handlers_thread_is_followed_and_a_heartbeat_is_not(is_pooled):
    run = server()
    beat, handler = run.starts_thread("beat", "/src/beat.py"), run.starts_thread("handler")
    for _ in range(3):
        beat.sleeps(140)
    handler.sleeps(400, line=7)
    handler.idles(20) if is_pooled else handler.ends()
    listens(run, 420)
    result = answered(run)
    (wait,) = result.findings("wait")
    assert (wait.thread, wait.fix_line, round(wait.ms)) == ("handler", 7, 400)
    assert round(result.ms("observer")) == 20 and "to its first answer" in result.out


def test_a_thread_that_was_done_long_before_the_answer_is_not_blamed():
    run = server()
    other = run.starts_thread("other")
    other.sleeps(400)
    other.ends()
    listens(run, 1000)
    result = answered(run)
    (wait,) = result.findings("wait")
    # Only what the command itself can have taken is put aside.
    assert "is idle, listening" in wait.title and round(result.ms("observer")) == 60


def test_the_worker_that_answered_is_the_focus_whatever_its_supervisor_does():
    run = server()
    idle, busy = run.starts("python", "worker.py"), run.starts("python", "worker.py")
    idle.computes(200), listens(idle, 500)
    busy.computes(200), listens(busy, 10), busy.sleeps(480), listens(busy, 10)
    run.computes(701)
    for each in (idle, busy):
        each.process.end = run.process.end
    assert answered(run).report.focus == busy.process.pid
