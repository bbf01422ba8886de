"""The `wait` rule, for each thing that can be waited for."""

import pytest
from made_up_runs import STANDARD, MadeUpRun, frame

IN_EVENT_LOOP = [frame(f"{STANDARD}/asyncio/base_events.py", "_run_once")]


def waiting(kind, call, subject=None, threads=1, **details):
    run = MadeUpRun(most_threads=threads)
    with run.importing("slow"):
        run.blocks(300, kind, call, subject, line=7, **details)
    return run.analysed()


@pytest.mark.parametrize(
    ("wait", "title", "advice"),
    [
        (("sleep", "clock_nanosleep"), "slow sleeps", "Remove the sleep"),
        (("file-lock", "flock", "/a.db"), "slow waits for the lock on /a.db", "fuser -v /a.db"),
        (("lock", "futex"), "slow waits on a lock or an event", "No other thread could"),
        (("lock", "futex", None, 2), "slow waits for another thread", "but when its result"),
        (("device", "ioctl", "/dev/kfd"), "slow waits for the device /dev/kfd", "on first use"),
        (("device", "ioctl", "/dev/nvidia0"), "slow waits for the device /dev/nvidia0", "-pm 1"),
        (("listening", "accept4", "h:80"), "slow is idle, listening on h:80", "after the import"),
        (("stopped", None), "slow is stopped by a signal", "SIGCONT"),
        (("input", "read"), "slow is waiting for input (read)", "Nothing has written"),
        (("pipe", "write"), "slow is waiting on a pipe (write)", "The pipe is full"),
        (("other", "read", "eventfd"), "slow waits for an event from eventfd", "should send it"),
        (("other", "msgrcv"), "slow is blocked in msgrcv", "--syscalls on"),
        (("other", None), "slow is blocked, on something that was not seen", "too thin"),
    ],
)
def test_each_kind_of_wait_has_its_words_and_all_of_its_time(wait, title, advice):
    result = waiting(*wait)
    (finding,) = result.report.findings
    assert (finding.kind, finding.title, finding.line, finding.ms) == ("wait", title, 7, 300)
    assert advice in finding.advice
    assert (result.ms("wait", "python"), result.ms("scheduler")) == (300, 0)


def test_an_idle_event_loop_is_not_a_pipe():
    finding = waiting("pipe", "epoll_wait", python=IN_EVENT_LOOP).finding("wait")
    assert finding.title == "slow waits in an event loop, for a timer or a thread"


def test_a_server_that_listens_outside_any_import_is_past_its_start():
    run = MadeUpRun()
    run.blocks(300, "listening", "accept4", "127.0.0.1:80")
    assert "--until-port" in run.analysed().finding("wait").advice


def test_exit_waiting_for_a_thread_says_so():
    run = MadeUpRun(most_threads=2)
    run.computes(1)
    run.finishes()
    run.blocks(300, "lock", "futex")
    assert "daemon" in run.analysed().finding("wait").advice


@pytest.mark.parametrize(
    ("asked", "title"),
    [([1, 2, 3], "slow waits for /job.busy"), ([1, 1, 1], "slow sleeps again and again")],
)
def test_a_path_is_awaited_only_if_it_is_asked_about_again(asked, title):
    run = MadeUpRun()
    with run.importing("slow"):
        for count in asked:
            run.sleeps(100, last_path="/job.busy", paths_asked=count)
    assert run.analysed().finding("wait").title == title


@pytest.mark.parametrize(
    ("outcomes", "is_retry"),
    [
        ([False, False, False], True),
        ([False, True], True),
        ([True, True, True], False),
        ([False, True] * 3, False),
        ([None, None, None], False),
    ],
)
def test_sleeps_between_connections_are_retries_only_if_those_fail(outcomes, is_retry):
    run = MadeUpRun()
    for has_connected in outcomes:
        run.calls("connect", "127.0.0.1:5432", has_connected=has_connected)
        run.sleeps(100, line=2)
    how = "between attempts to reach 127.0.0.1:5432" if is_retry else "again and again"
    assert run.analysed().finding("wait").title == f"the program sleeps {how}"


@pytest.mark.parametrize(("modules", "ms"), [(30, 10), (6, 100)])
def test_sleeps_that_are_spread_over_modules_are_said_to_be(modules, ms):
    run = MadeUpRun()
    for number in range(modules):
        with run.importing(f"m{number}"):
            run.sleeps(ms)
    (finding,) = run.analysed().report.findings
    assert (finding.title, finding.spread_over) == (f"each of {modules} modules sleeps", modules)


def test_short_sleeps_in_many_modules_are_one_finding():
    run = MadeUpRun()
    for number in range(30):
        with run.importing(f"driver{number}"):
            run.sleeps(10)
    assert [(each.kind, each.ms) for each in run.analysed().report.findings] == [("wait", 300)]


def test_a_child_that_is_merely_there_gets_none_of_a_sleep():
    run = MadeUpRun()
    child = run.starts("sleep", "9", is_python=False)
    run.sleeps(300, children=(child.process.pid,))
    result = run.analysed()
    assert (result.kinds(), result.finding("subprocess").ms) == (["wait"], 0)
    assert result.finding("subprocess").title == "the program starts `sleep 9`"
