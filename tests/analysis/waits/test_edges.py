"""Each kind of edge, the cycles that they close, and chains that only look like one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import JOIN, STANDARD, MadeUpRun, frame

from importdiag.model.recording import NO_THREAD, Worker
from importdiag.model.report import TargetError

EVENT = [frame(f"{STANDARD}/threading.py", "wait")]
RESULT = [*EVENT, frame(f"{STANDARD}/concurrent/futures/_base.py", "result")]
MS = 2000


def program():
    return MadeUpRun(script="/src/app.py")


def wants(party, awaits, holder, line=1, **details):
    holder = getattr(holder, "thread", holder)
    python = {"thread": [JOIN], "future": RESULT}.get(awaits, ())
    party.blocks(MS, "lock", "futex", None, line, python, awaits=awaits, holder=holder, **details)


def with_bystanders(run):
    heartbeat = run.starts_thread("heartbeat", "/src/beat.py")
    for _ in range(20):
        heartbeat.sleeps(MS / 20)
    run.starts_thread("metrics", "/src/metrics.py").computes(MS)


def parties(finding):
    return [(wait.name, wait.line, wait.holds, wait.state) for wait in finding.waits]


def hang_of(result):
    return next(it for it in result.report.focused.findings if it.kind == "hang")


@pytest.mark.parametrize(
    ("awaits", "state", "holds"),
    [
        ("thread", "waits for loader to end", None),
        ("future", "waits for a task in loader", None),
        ("lock", "wants lock 1", "lock 1"),
        ("mutex", "wants native lock 1", "native lock 1"),
    ],
)
def test_a_chain_is_followed_to_its_end_and_past_no_bystander(awaits, state, holds):
    run = program()
    with_bystanders(run)
    loader = run.starts_thread("loader")
    loader.blocks(MS, "socket", "recvfrom", "10.0.0.1:80", line=7)
    wants(run, awaits, loader, line=3)
    result = run.stopped()
    finding = hang_of(result)
    assert parties(finding)[0] == ("MainThread", 3, None, state)
    assert [row[:3] for row in parties(finding)[1:]] == [("loader", 7, holds)]
    assert (finding.thread, finding.subject) == ("loader", "10.0.0.1:80")
    assert not any(word in result.out for word in ("deadlock", "heartbeat", "metrics"))


def test_two_locks_in_two_orders_beside_a_heartbeat():
    run = program()
    with_bystanders(run)
    one, two = run.starts_thread("one"), run.starts_thread("two")
    wants(one, "lock", two, line=6)
    wants(two, "lock", one, line=10)
    wants(run, "thread", one, line=16)
    result = run.stopped()
    finding = hang_of(result)
    assert finding.title == "deadlock: one and two wait for each other"
    assert parties(finding)[1:] == [
        ("one", 6, "lock 2", "wants lock 1"),
        ("two", 10, "lock 1", "wants lock 2"),
    ]
    assert [wait.is_in_cycle for wait in finding.waits] == [False, True, True]
    assert "one order" in finding.advice and "sleep" not in result.out


def test_the_gil_against_a_native_lock():
    run = program()
    other = run.starts_thread("other")
    native = [run.function("/libonce.so", "get_once")]
    wants(other, "gil", run, line=5, native=native, has_time_limit=True)
    wants(run, "mutex", other, line=9, native=native)
    finding = hang_of(run.stopped())
    assert finding.title.startswith("deadlock: ") and "let the GIL go" in finding.advice
    assert parties(finding) == [
        ("MainThread", 9, "the GIL", "wants native lock 1"),
        ("other", 5, "native lock 1", "wants the GIL"),
    ]
    assert {wait.native for wait in finding.waits} == {"get_once (libonce.so)"}


def test_a_thread_that_was_awake_at_its_last_poll_still_waits_for_the_gil():
    run = program()
    other = run.starts_thread("other")
    wants(other, "gil", run, has_time_limit=True)
    for_the_gil = run.process.polls_of(other.thread)[-1].blocked
    other.computes(4, is_sampled=False)
    for_the_mutex = run.blocks(MS + 4, "lock", "futex", awaits="mutex", holder=other.thread)
    run.is_stopped_in(for_the_mutex, for_the_gil)
    assert hang_of(run.analysed("timeout")).title.startswith("deadlock: ")


def test_an_import_that_waits_for_a_thread_which_imports_it():
    run = program()
    with run.importing("plugins", ended=False):
        worker = run.starts_thread("worker")
        worker.blocks(MS, "lock", "futex", line=4, module_lock="plugins")
        wants(run, "future", worker, line=8)
    finding = hang_of(run.stopped())
    assert finding.title == "deadlock: the import of plugins waits for a thread that imports it too"
    assert (finding.waits[0].holds, finding.fix_line) == ("the import of plugins", 4)


@pytest.mark.parametrize(
    ("kind", "call", "subject", "state", "advice"),
    [
        ("file-lock", "flock", "/data/lock", "wants the lock on /data/lock", "Release the file"),
        ("pipe", "write", None, "waits for MainThread to read a full pipe", "communicate()"),
        ("pipe", "read", None, "waits for MainThread to write to a pipe", "write first"),
        ("socket", "recvfrom", "127.0.0.1:80", "waits for an answer from MainThread", "Answer"),
    ],
)
def test_a_child_that_waits_for_its_waiting_parent(kind, call, subject, state, advice):
    run = program()
    child = run.starts("python", "tool.py", script="/src/tool.py")
    edge = {"holder": 1} if kind == "file-lock" else {"peers": (1,)}
    child.blocks(MS, kind, call, subject, line=2, **edge)
    run.waits_for(child, line=5)
    result = run.stopped()
    finding = hang_of(result)
    assert finding.title == "deadlock: MainThread and python tool.py wait for each other"
    assert [(wait.line, wait.state) for wait in finding.waits] == [
        (5, "waits for python tool.py"),
        (2, state),
    ]
    assert advice in finding.advice and "Who waits for whom" in result.out


def test_a_parent_with_a_thread_that_may_answer_is_no_party():
    run = program()
    run.starts_thread("server").blocks(MS, "listening", "accept4", "127.0.0.1:80")
    child = run.starts("python", "tool.py")
    child.blocks(MS, "socket", "recvfrom", "127.0.0.1:80", peers=(1,))
    run.waits_for(child)
    assert "deadlock" not in run.stopped().out


def test_a_lock_whose_holder_has_ended():
    run = program()
    loader = run.starts_thread("loader")
    loader.computes(10)
    loader.ends()
    wants(run, "lock", loader)
    assert hang_of(run.stopped()).title.endswith("a lock that loader still held when it ended")


@pytest.mark.parametrize("holder", ["flusher", "a thread", None])
def test_a_lock_that_was_held_at_a_fork(holder):
    run = program()
    flusher = run.starts_thread("flusher")
    flusher.sleeps(MS)
    role = Worker("Process-1", "app.work", 0)
    worker = run.starts("python", was_forked=True, worker=role, script="/src/app.py")
    wants(worker, "lock", {"flusher": flusher, "a thread": NO_THREAD}.get(holder), line=8)
    run.waits_for(worker)
    result = run.stopped()
    finding = hang_of(result)
    assert (result.report.focused.role, finding.fix_line) == ("worker 0", 8)
    assert finding.title.startswith("deadlock" if holder else "probably a deadlock")
    assert (f"{holder} of its parent held" in finding.title) == bool(holder)
    assert "spawn or forkserver" in finding.advice


def test_threads_that_were_read_a_moment_apart_are_no_deadlock():
    run = program()
    other = run.starts_thread("other")
    other.computes(MS - 5)
    other.blocks(5, "lock", "futex", awaits="lock", holder=run.thread)
    wants(run, "lock", other)
    assert "deadlock" not in run.stopped().out


@pytest.mark.parametrize(
    ("has_time_limit", "other", "is_deadlock"),
    [(False, "lock", True), (True, "lock", False), (False, "sleep", False)],
)
def test_a_cycle_that_is_seen_in_part_is_only_probable(has_time_limit, other, is_deadlock):
    run = program()
    run.starts_thread("other").blocks(MS, other, "futex", line=6)
    wants(run, "lock", None, has_time_limit=has_time_limit)
    result = run.stopped()
    finding = hang_of(result)
    assert finding.title.startswith("probably a deadlock") == is_deadlock
    assert not finding.title.startswith("deadlock") and "not known" in result.out
    assert [(wait.name, wait.is_candidate) for wait in finding.waits[1:]] == [("other", True)]


def test_hundreds_of_threads_give_a_short_screen():
    run = program()
    ring = [run.starts_thread(f"ring-{number}") for number in range(150)]
    for number, thread in enumerate(ring):
        wants(thread, "lock", ring[(number + 1) % len(ring)])
    for number in range(300):
        run.starts_thread(f"idle-{number}").idles(MS)
    wants(run, "thread", ring[0])
    result = run.stopped()
    assert hang_of(result).title == "deadlock: ring-0 and 149 others wait for one another"
    assert len(result.out.splitlines()) < 30 and "idle-" not in result.out


@given(st.lists(st.none() | st.integers(0, 5), min_size=6, max_size=6))
def test_it_is_a_deadlock_just_if_the_main_threads_chain_returns_to_itself(holders):
    run = program()
    threads = [run, *(run.starts_thread(f"t{number}") for number in range(1, 6))]
    for thread, holder in zip(threads, holders, strict=True):
        if holder is None:
            thread.computes(MS)
        else:
            wants(thread, "mutex", threads[holder])
    chain = [0]
    while holders[chain[-1]] not in (None, *chain):
        chain.append(holders[chain[-1]])
    finding = hang_of(run.stopped())
    assert [wait.thread for wait in finding.waits] == [threads[at].thread for at in chain]
    assert ("deadlock" in finding.title) == (holders[chain[-1]] is not None)


@pytest.mark.parametrize("ended_ms", [MS - 50, 100])
def test_threads_that_take_a_lock_in_turn_are_making_progress(ended_ms):
    run = program()
    *done, waiting = (run.starts_thread(f"job-{number}") for number in range(4))
    for thread in done:
        thread.sleeps(ended_ms)
        thread.ends()
    wants(waiting, "lock", done[-1])
    wants(run, "thread", waiting)
    title = hang_of(run.stopped()).title
    assert title.startswith("deadlock" if ended_ms == 100 else "stopped while still making")


@pytest.mark.parametrize("other", [None, "timer", "failed"])
def test_a_joined_thread_is_taken_to_wait_for_its_joiner_only_if_no_other_is_meant(other):
    run = program()
    consumer = run.starts_thread("consumer")
    consumer.blocks(MS, "lock", "futex", python=EVENT)
    if other == "timer":
        run.starts_thread("timer").blocks(MS, "lock", "futex", python=EVENT, has_time_limit=True)
    elif other:
        (producer := run.starts_thread("producer")).ends()
        run.process.threads[producer.thread].error = TargetError("KeyError")
    wants(run, "thread", consumer)
    assert any(wait.is_in_cycle for wait in hang_of(run.stopped()).waits) == (other is None)


def test_a_request_to_a_thread_that_wants_the_askers_lock():
    run = program()
    wants(run.starts_thread("server"), "lock", run)
    run.blocks(MS, "socket", "recvfrom", "127.0.0.1:80", peers=(1,))
    finding = hang_of(run.stopped())
    assert finding.title == "probably a deadlock: MainThread and server wait for each other"


@pytest.mark.parametrize("is_at_work", [False, True])
def test_workers_that_wait_for_locks_of_multiprocessing(is_at_work):
    run, enter = program(), [frame(f"{STANDARD}/multiprocessing/synchronize.py", "__enter__")]
    one, two = (run.starts("python", worker=Worker("P", "app.work", it)) for it in range(2))
    one.blocks(MS, "lock", "futex", python=enter)
    two.computes(MS) if is_at_work else two.blocks(MS, "lock", "futex", python=enter)
    run.waits_for(one)
    finding = hang_of(run.stopped())
    assert ("deadlock" in finding.title) != is_at_work
    assert [wait.name for wait in finding.waits] == ["worker 0", "worker 1"]


def test_a_pipe_that_is_full_only_for_moments_is_no_deadlock():
    run = program()
    child = run.starts("python", "tool.py")
    for _ in range(40):
        child.blocks(MS / 40, "pipe", "write", peers=(1,))
    run.waits_for(child)
    assert "deadlock" not in run.stopped().out
