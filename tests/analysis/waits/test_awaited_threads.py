"""Which thread a wait was for, and the waits that only look as if they were for one."""

from functools import partial

import pytest
from made_up_runs import JOIN, STANDARD, MadeUpRun, frame

from importdiag.model.recording import MILLISECOND, GreenSleep, Message
from importdiag.model.stack import Stack

EVENT = [frame(f"{STANDARD}/threading.py", "wait")]
LOOP = [frame(f"{STANDARD}/asyncio/base_events.py", "_run_once")]


def program(**facts):
    return MadeUpRun(script="/src/app.py", **facts)


def top(run, status="ok", **facts):
    """The first finding's kind, thread and line to change."""
    finding = run.analysed(status, **facts).report.findings[0]
    return finding.kind, finding.thread, finding.fix_line


def with_a_loader(ms=400):
    run = program()
    loader = run.starts_thread("loader")
    loader.computes(ms, line=7)
    return run, loader


def with_a_bystander(run, ms=2000):
    bystander = run.starts_thread("metrics", "/src/metrics.py")
    bystander.computes(ms, line=9)
    return bystander


def test_a_join_is_the_work_of_the_joined_thread_and_not_of_a_busier_one():
    run, loader = with_a_loader()
    with_a_bystander(run)
    run.joins(loader, line=3)
    result = run.analysed()
    (finding,), (line,) = result.report.findings, result.report.main.lines
    assert (finding.kind, finding.thread, finding.ms) == ("python-hotspot", "loader", 400)
    assert (line.file, line.line, line.thread, line.ms) == ("/src/loader.py", 7, "loader", 400)
    assert (result.ms("code"), result.ms("wait")) == (400, 0)
    assert "in thread loader" in result.out


@pytest.mark.parametrize(
    ("blocked", "kind"),
    [
        (("socket", "recvfrom", "10.0.0.1:80"), "network"),
        (("sleep", "clock_nanosleep"), "wait"),
        (("file", "read", "/data/weights"), "cold-cache"),
    ],
)
def test_a_join_takes_the_cause_of_the_threads_own_wait(blocked, kind):
    run = program(bytes_read=9_000_000)
    loader = run.starts_thread("loader")
    loader.blocks(300, *blocked, line=7)
    run.joins(loader)
    (finding,) = run.analysed().report.findings
    assert (finding.kind, finding.thread, finding.ms) == (kind, "loader", 300)


def test_a_join_takes_the_side_of_the_threads_work():
    run = program()
    loader = run.starts_thread("loader")
    loader.computes(300, native=[run.function("/libmodel.so", "parse")])
    run.joins(loader)
    result = run.analysed()
    assert (result.ms("code", "native"), result.finding("native-call").symbol) == (300, "parse")


def test_a_thread_that_waits_for_a_third_is_followed_in_turn():
    run, loader = with_a_loader()
    manager = run.starts_thread("manager", "/src/manager.py")
    manager.joins(loader)
    run.joins(manager)
    assert top(run) == ("python-hotspot", "loader", 7)


def test_a_thread_that_has_not_run_yet_is_waiting_for_a_cpu():
    run = program()
    loader = run.starts_thread("loader")
    loader.now = run.process.threads[loader.thread].start = run.now + 200 * MILLISECOND
    loader.computes(100)
    run.joins(loader)
    result = run.analysed()
    assert (result.ms("scheduler"), result.ms("code"), result.ms("wait")) == (200, 100, 0)


@pytest.mark.parametrize(
    ("begins_ms", "ticks", "expected"),
    [
        (0, False, [("second", 500)]),
        (200, False, [("loader", 300), ("second", 200)]),
        (0, True, [("loader", 300), ("second", 200)]),
    ],
    ids=["side by side", "begins late", "a heartbeat"],
)
def test_of_threads_that_are_joined_in_turn_the_last_has_the_time(begins_ms, ticks, expected):
    run, loader = with_a_loader(300)
    second = run.starts_thread("second", "/src/second.py")
    second.now = run.process.threads[second.thread].start = run.now + begins_ms * MILLISECOND
    for _ in range(5):
        (second.sleeps if ticks else second.computes)((500 - begins_ms) / 5, line=8)
    run.joins(loader)
    run.joins(second)
    assert [(it.thread, it.ms) for it in run.analysed().report.main.lines] == expected


@pytest.mark.parametrize(
    ("wait", "first_limit", "asks", "is_awaited"),
    [
        ("socket", None, False, False),
        ("socket", None, True, True),
        ("pipe", 1000, False, False),
        ("pipe", None, False, True),
    ],
    ids=["request before", "request after", "timer before", "timer after"],
)
def test_a_task_that_ends_while_the_loop_waits_for_more_was_not_awaited(
    wait, first_limit, asks, is_awaited
):
    run, loader = with_a_loader()
    loader.nudges()
    loader.idles(600)
    turn = partial(run.blocks, kind=wait, call="epoll_wait", python=LOOP, inode=5)
    turn(400, time_limit=first_limit and first_limit * MILLISECOND)
    run.computes(0.1)
    run.process.messages += [Message(run.now, run.thread)] * asks
    turn(600, time_limit=600 * MILLISECOND if wait == "pipe" else None)
    run.computes(5)
    result = run.analysed()
    assert bool(result.findings("python-hotspot")) == is_awaited
    assert "sleeps on" not in result.out


def test_an_event_loop_waits_for_the_thread_that_wakes_it_and_not_for_an_idle_socket():
    run, loader = with_a_loader()
    loader.nudges()
    loader.idles(50)
    run.blocks(400, "socket", "epoll_wait", "127.0.0.1:5432", python=LOOP)
    run.computes(5)
    assert top(run) == ("python-hotspot", "loader", 7)


def test_an_event_loop_that_no_thread_wakes_waits_for_its_socket():
    run = program()
    with_a_bystander(run)
    run.blocks(400, "socket", "epoll_wait", "127.0.0.1:5432", python=LOOP)
    run.computes(5)
    assert top(run)[:2] == ("network", "MainThread")


@pytest.mark.parametrize(
    ("works_ms", "expected"),
    [
        (380, ("python-hotspot", "loader", 7)),
        (2000, ("wait", "MainThread", 3)),
        (100, ("wait", "MainThread", 3)),
    ],
)
def test_a_polling_loop_is_for_the_thread_that_stops_in_its_last_turn(works_ms, expected):
    run, loader = with_a_loader(works_ms)
    loader.ends()
    for _ in range(8):
        run.sleeps(50, line=3)
    run.computes(5)
    assert top(run) == expected


def test_the_rest_of_a_polling_loops_last_sleep_is_not_to_be_removed():
    run, loader = with_a_loader(450)
    loader.idles(160)
    for _ in range(3):
        run.sleeps(200, line=3)
    run.computes(5)
    result = run.analysed()
    late = result.finding("wait")
    assert (late.thread, late.fix_line, round(late.ms)) == ("MainThread", 3, 150)
    assert "after thread loader is done" in late.title and "Remove" not in result.out


def test_a_polling_loop_is_one_though_the_watcher_misses_a_turn():
    run, loader = with_a_loader(390)
    loader.ends()
    for turn in range(8):
        run.sleeps(50, line=3)
        if turn in (3, 4):
            del run.process.polls[-2:]
    run.computes(5)
    (finding,) = run.analysed().report.findings
    assert (finding.thread, finding.ms) == ("loader", 390)


def test_a_daemon_thread_that_the_exit_ends_was_not_awaited():
    run, loader = with_a_loader(403)
    run.process.threads[loader.thread].end = loader.now
    for _ in range(8):
        run.sleeps(50, line=3)
    run.finishes()
    run.computes(10)
    assert top(run) == ("wait", "MainThread", 3)


def test_a_native_librarys_thread_works_for_the_call_that_joins_it():
    run = program()
    worker = run.starts_thread("pool")
    worker.computes(399, is_sampled=False)
    worker.computes(1, is_sampled=False)
    its = run.process.threads[worker.thread]
    # It is found to have gone only by the next poll, when the program is over.
    its.is_python, its.end = False, worker.now + 4 * MILLISECOND
    run.blocks(400, "lock", "futex", native=[run.function("/libpool.so", "run_all")])
    run.computes(1)
    run.finishes()
    run.computes(10)
    assert run.analysed().finding("native-call").symbol == "run_all"


def test_a_native_thread_that_a_constructor_joins_is_part_of_that_constructor():
    run = program()
    with run.loading("/libpool.so", constructor_count=2):
        worker = run.starts_thread("pool")
        worker.computes(399, is_sampled=False)
        worker.computes(1, is_sampled=False)
        its = run.process.threads[worker.thread]
        its.is_python, its.end = False, worker.now
        run.blocks(400, "lock", "futex", native=[run.function("/libpool.so", "fill_tables")])
    run.computes(10)
    finding = run.analysed().finding("native-constructor")
    assert finding.title == "libpool.so runs 2 constructors"


def test_a_single_sleep_is_a_sleep_though_a_thread_ends_with_it():
    run, loader = with_a_loader(395)
    loader.ends()
    run.sleeps(400, line=3)
    run.computes(5)
    assert top(run) == ("wait", "MainThread", 3)


def test_a_wait_that_ran_out_is_not_for_the_thread_that_was_busy():
    run, _ = with_a_loader(2000)
    run.blocks(400, "lock", "futex", line=3, python=EVENT, has_time_limit=True)
    run.computes(5)
    assert top(run) == ("wait", "MainThread", 3)
    assert "time limit" in run.analysed().finding("wait").advice


def test_a_wait_for_a_timer_says_so():
    run = program()
    timer = run.starts_thread("Thread-1")
    calls = [*EVENT, frame(f"{STANDARD}/threading.py", "run")]
    timer.blocks(300, "lock", "futex", python=calls, has_time_limit=True)
    run.joins(timer)
    assert run.analysed().finding("wait").title == "the program waits for a timer"


def test_a_wait_for_the_gil_is_the_work_of_its_holder():
    run, _ = with_a_loader()
    calls = [run.function("/libc.so.6", "pthread_cond_timedwait")]
    calls.append(run.function("/libpython3.11.so.1.0", "take_gil"))
    for _ in range(80):
        run.blocks(5, "lock", "futex", native=calls, has_time_limit=True)
    finding = run.analysed().finding("python-hotspot")
    assert (finding.thread, finding.fix_line) == ("loader", 7)
    assert finding.title.endswith("holding the GIL")


def test_a_thread_that_is_next_seen_queuing_for_the_gil_may_have_ended_the_wait():
    run, loader = with_a_loader(380)
    loader.blocks(36, "lock", line=7, has_time_limit=True, is_for_the_gil=True)
    loader.sleeps(100, line=8)
    del run.process.polls_of(loader.thread)[-2]
    run.blocks(400, "lock", "acquire", line=3, python=EVENT)
    run.computes(5)
    run.sleeps(100, line=4)
    assert top(run) == ("python-hotspot", "loader", 7)


def test_a_join_that_was_cut_short_is_for_the_only_other_thread():
    run, _ = with_a_loader(900)
    run.is_stopped_in(run.blocks(900, "lock", "futex", python=[JOIN]))
    assert top(run, "timeout") == ("hang", "loader", 7)


def test_where_the_thread_cannot_be_told_the_candidates_are_named():
    run, _ = with_a_loader(900)
    with_a_bystander(run, 900)
    run.starts_thread("spare").idles(900)
    run.starts_thread("unseen")
    run.blocks(900, "lock", "futex", line=3, python=EVENT)
    (finding,) = run.stopped().report.findings
    assert (finding.thread, "not known" in finding.advice) == ("MainThread", True)
    candidates = [wait.name for wait in finding.waits if wait.is_candidate]
    assert candidates == ["loader", "metrics", "spare"]


def test_a_hang_names_a_thread_that_ended_and_one_that_waits_for_a_lock_too():
    run, loader = with_a_loader(200)
    loader.ends()
    partner = run.starts_thread("partner")
    partner.blocks(900, "lock", "futex", line=6)
    with_a_bystander(run, 900)
    run.blocks(900, "lock", "futex", line=3, python=EVENT)
    finding = run.stopped().finding("hang")
    assert finding.evidence[: finding.essential] == ["Meanwhile, thread loader ended."]
    assert [(it.name, it.line) for it in finding.waits[1:]] == [("metrics", 9), ("partner", 6)]


def test_a_server_that_is_ready_is_not_told_to_end_the_measurement():
    run = program()
    run.computes(300)
    run.calls("listen", "127.0.0.1:8000")
    run.blocks(80, "listening", "epoll_wait", "127.0.0.1:8000", python=LOOP)
    result = run.analysed(code=None, until_port=8000)
    assert (result.kinds(), result.ms("observer")) == (["python-hotspot"], 80)


@pytest.mark.parametrize(("says_ready", "thread"), [(True, "loader"), (False, "MainThread")])
def test_a_server_is_ready_by_the_work_of_the_thread_that_says_so(says_ready, thread):
    run, loader = with_a_loader()
    if says_ready:
        loader.calls("ready")
    run.blocks(401, "listening", "epoll_wait", "127.0.0.1:8000", python=LOOP)
    (finding,) = run.analysed(code=None, until_text="ready").report.findings
    assert finding.thread == thread and "Start-up was over" not in finding.advice
    assert says_ready or "loader, running" in finding.advice


@pytest.mark.parametrize(("is_the_programs", "kind"), [(True, "wait"), (False, "network")])
def test_a_green_sleep_is_a_sleep_unless_it_is_a_heartbeat(is_the_programs, kind):
    run = program()
    start, stack = run.now, run.stack(3, [frame("/src/beat.py", "beat")])
    stack = stack if is_the_programs else Stack(stack.python[:1])
    run.process.green_sleeps.append(GreenSleep(1, start, start + 300 * MILLISECOND, stack))
    hub = run.blocks(300, "socket", "epoll_wait", "10.0.0.1:80")
    hub.stack = Stack((frame("/site-packages/gevent/hub.py", "run"),))
    assert run.analysed().kinds() == [kind]
