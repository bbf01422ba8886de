"""The slow path through children: their rows, their turns and their deaths."""

import pytest
from made_up_runs import STANDARD, MadeUpRun, frame

from importdiag.model.recording import MILLISECOND, Worker
from importdiag.model.report import TargetError
from importdiag.model.source_facts import LineFacts, Loop

LAUNCH = [frame(f"{STANDARD}/multiprocessing/popen_spawn_posix.py", "_launch")]


def starts_worker(run, number, **facts):
    return run.starts("python", worker=Worker("Process", "app.work", number), **facts)


def test_a_childs_rows_lie_beneath_the_wait_for_it():
    run = MadeUpRun()
    run.computes(900)
    child = run.starts("python", "tool.py")
    for name, ms in (("large", 300), ("medium", 250), ("small", 100)):
        with child.importing(name):
            child.computes(ms, is_sampled=False)
    run.waits_for(child)
    result = run.analysed()
    (row,) = (row for row in result.report.main.breakdown if row.children)
    assert [(it.pid, it.name, round(it.ms)) for it in row.children] == [
        (child.process.pid, "large", 300),
        (child.process.pid, "medium", 250),
        (child.process.pid, "small", 100),
    ]
    assert result.report.focused.role == "main" and "└ 300 ms large" in result.out


@pytest.mark.parametrize("has_a_late_poll", [False, True])
def test_of_workers_that_are_joined_in_turn_the_last_to_end_decides(has_a_late_poll):
    run = MadeUpRun()
    workers = [starts_worker(run, number) for number in range(3)]
    for worker, ms in zip(workers, (600, 700, 1000), strict=True):
        worker.computes(ms)
    for worker in workers:
        run.waits_for(worker)
    run.finishes()
    run.computes(10)
    if has_a_late_poll:
        # A watcher that is held up after its look dates the wait into the exit.
        run.blocks(1, "child", "wait4", children=(worker.process.pid,))
    assert run.analysed().report.focused.role == "worker 2"


def test_a_parent_that_only_sleeps_is_held_up_by_its_busy_child():
    run = MadeUpRun()
    idle, busy = starts_worker(run, 0), starts_worker(run, 1)
    idle.blocks(2000, "listening", "accept4", "127.0.0.1:80")
    busy.computes(2000, line=4)
    run.sleeps(2001)
    assert run.stopped().report.focused.role == "worker 1"


@pytest.mark.parametrize(
    ("call", "outlives", "why"),
    [("write", True, "fit into the pipe"), ("read", True, "hear from"), ("wait4", False, "to end")],
)
def test_workers_that_start_one_after_another_are_told_why(call, outlives, why):
    run, workers = MadeUpRun(), []
    for number in range(4):
        workers.append(worker := starts_worker(run, number))
        worker.computes(300)
        ms = (worker.now - run.now) / MILLISECOND
        run.blocks(ms, "child", call, python=LAUNCH, children=(worker.process.pid,))
    for worker in workers if outlives else ():
        worker.idles((run.now - worker.now) / MILLISECOND + 5)
    result = run.analysed()
    finding = result.finding("subprocess")
    assert finding.title.endswith("starts 4 workers one after another") and why in finding.advice
    assert result.report.focused.role == "main"


def test_workers_that_run_side_by_side_are_not_called_serial():
    run = MadeUpRun()
    workers = [starts_worker(run, number) for number in range(4)]
    for number, worker in enumerate(workers):
        worker.computes(300 + 10 * number)
        run.waits_for(worker)
    assert "one after another" not in run.analysed().finding("subprocess").title


def test_a_worker_that_died_is_named_with_its_signal():
    run = MadeUpRun()
    starts_worker(run, 0, exit_code=-9, error=TargetError("SIGKILL")).computes(100)
    run.blocks(2000, "lock", "futex", python=[frame(f"{STANDARD}/threading.py", "wait")])
    result = run.stopped()
    assert "worker 0 was killed by SIGKILL" in result.finding("hang").evidence[0]
    assert "worker 0 was killed by SIGKILL" in " ".join(run.analysed().out.split())


def test_a_worker_at_a_barrier_is_told_of_the_fellow_that_died():
    run = MadeUpRun()
    waiting = starts_worker(run, 0)
    starts_worker(run, 1, exit_code=-11, error=TargetError("SIGSEGV")).computes(100)
    barrier = [frame(f"{STANDARD}/multiprocessing/synchronize.py", "wait")]
    waiting.blocks(2000, "lock", "futex", python=barrier)
    run.waits_for(waiting)
    focus = run.stopped().report.focused
    assert focus.role == "worker 0"
    assert "worker 1 was killed by SIGSEGV" in focus.findings[0].evidence[0]


@pytest.mark.parametrize(("kind", "is_named"), [("input", True), ("pipe", False)])
def test_standard_input_is_named_only_if_that_is_what_is_read(kind, is_named):
    run = MadeUpRun()
    run.blocks(2000, kind, "read")
    assert ("standard input" in run.stopped().finding("hang").advice) == is_named


def test_a_supervisor_whose_workers_keep_dying_keeps_the_focus():
    run = MadeUpRun()
    for number in range(8):
        dies = {"exit_code": -6, "error": TargetError("SIGABRT")} if number < 7 else {}
        (worker := starts_worker(run, number, **dies)).sleeps(250)
        run.waits_for(worker)
    result = run.stopped()
    assert result.report.focused.role == "main"
    assert "worker 0 was killed by SIGABRT, and 6 more" in result.finding("hang").evidence[0]


def test_a_fork_is_not_in_the_loop_that_made_it():
    run = MadeUpRun(script="/src/app.py")
    run.machine.sources.lines["/src/app.py"] = {9: LineFacts(loops=(Loop(8, 9),))}
    worker = run.starts("python", line=9, was_forked=True, script="/src/app.py")
    worker.computes(2000, line=9, python=[frame("/src/app.py", "work", 3)])
    run.waits_for(worker, line=10)
    assert "stays in one call" in run.stopped().report.focused.findings[0].title


@pytest.mark.parametrize(
    ("call", "child_ms", "advice"),
    [("read", 10, "It has ended"), ("read", 2000, "by hand")],
)
def test_a_child_that_is_not_python_is_judged_by_its_pipe(call, child_ms, advice):
    run = MadeUpRun()
    child = run.starts("cat", is_python=False, has_probe=False)
    child.computes(child_ms, is_sampled=False)
    python = [frame(f"{STANDARD}/subprocess.py", "communicate")]
    run.blocks(2000, "pipe", call, python=python, children=(child.process.pid,))
    assert advice in run.stopped().finding("hang").advice


def test_an_idle_fork_server_is_no_party():
    run = MadeUpRun()
    server = run.starts("python", "-c", "from multiprocessing.forkserver import main")
    serving = [frame(f"{STANDARD}/multiprocessing/forkserver.py", "main")]
    server.blocks(2000, "pipe", "epoll_wait", python=serving)
    run.computes(50)
    run.waits_for(server)
    result = run.stopped()
    assert result.report.focused.role == "main"
    assert result.finding("hang").title.endswith("waits for its children")
