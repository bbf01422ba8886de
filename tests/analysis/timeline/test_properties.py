"""The ledger, on made-up recordings: however odd they are, it must balance and not raise."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.analysis.report import analyse
from importdiag.analysis.timeline.thread_states import thread_states
from importdiag.analysis.timeline.waits import explain_waits
from importdiag.model.json_forms import recording_json
from importdiag.model.json_forms.report_json import from_json, to_json
from importdiag.model.machine import Machine
from importdiag.model.recording import (
    MILLISECOND,
    Blocked,
    Call,
    ImportSpan,
    Measurement,
    Poll,
    ProcessRecording,
    Recording,
    Sample,
    Span,
    ThreadRecording,
    Wake,
)
from importdiag.model.report import CAUSES
from importdiag.model.stack import Address, Frame, Stack
from importdiag.model.target import Target
from importdiag.output.terminal.report import report_lines

END = 1000 * MILLISECOND
times = st.integers(0, 1000).map(lambda ms: ms * MILLISECOND)
stacks = st.builds(
    Stack,
    st.sampled_from([(), (Frame("a.py", 1, "<module>"),), (Frame("b.py", 2, "f"),)]),
    st.sampled_from([(), (Address("/none/libx.so", 16),)]),
)
blocked_calls = st.builds(
    Blocked,
    st.sampled_from(["sleep", "lock", "file", "socket", "child", "pipe", "other"]),
    st.sampled_from([None, "epoll_wait"]),
    stack=stacks,
)
counts = st.integers(-1, 9)
polls = st.lists(
    st.builds(Poll, times, times, times, counts, st.none() | blocked_calls, counts, counts),
    max_size=12,
).map(lambda found: sorted(found, key=lambda poll: poll.time))
thread_ids = st.integers(1, 3)
wakes = st.tuples(thread_ids, st.none() | thread_ids, times, times)


@st.composite
def spans(draw):
    start, end = sorted(draw(st.tuples(times, times)))
    kind = draw(st.sampled_from(["import", "find", "gc", "extension-init", "phase", "site-hook"]))
    name, thread = draw(st.sampled_from(["a", "a.b", "c"])), draw(st.sampled_from([1, 1, 2]))
    return (ImportSpan if kind == "import" else Span)(kind, name, thread, start, end)


@st.composite
def recordings(draw):
    process = ProcessRecording(1, 0, END, main_thread=1, is_python=True, has_probe=True)
    process.spans = draw(st.lists(spans(), max_size=12))
    process.main_start, process.finished = sorted(draw(st.tuples(times, times)))
    process.cpu_clocks[1] = draw(st.lists(st.tuples(times, times), max_size=12))
    process.samples = [Sample(time, draw(stacks)) for time, _ in sorted(process.cpu_clocks[1])]
    process.polls = draw(polls)
    for thread in draw(st.sampled_from([(), (2,), (2, 3)])):
        start, end = sorted(draw(st.tuples(times, times)))
        process.cpu_clocks[thread] = draw(st.lists(st.tuples(times, times), max_size=6))
        process.threads[thread] = ThreadRecording(
            start,
            draw(st.sampled_from([end, None])),
            is_python=draw(st.booleans()),
            creator=draw(thread_ids),
            samples=[Sample(time, draw(stacks)) for time, _ in sorted(process.cpu_clocks[thread])],
            polls=draw(polls),
        )
    for waker, waiter, *ends in draw(st.lists(wakes, max_size=6)):
        process.wakes.append(Wake(waker, waiter, *sorted(ends)))
    # The last is a server that some thread made ready.
    status, code = draw(st.sampled_from([("ok", 0), ("timeout", 0), ("ok", None)]))
    process.calls = [Call("ready", draw(thread_ids), END, "", Stack())] if code is None else []
    return Recording(Target(["a"]), status, code, [process], Machine(), 0)


@given(recordings())
def test_every_moment_is_in_one_row_and_in_one_finding_at_most(recording):
    report = analyse(recording).report
    assert sum(row.ms for row in report.ledger) == pytest.approx(1000, abs=0.05)
    assert all(row.ms > 0 and row.cause in CAUSES for row in report.ledger)
    assert sum(finding.ms for finding in report.findings) <= 1000.05
    assert sum(row.ms for row in report.main.lines) <= 1000.05
    assert all(finding.advice for finding in report.findings)
    assert from_json(to_json(report)) == report
    assert report_lines(report, 80, everything=True)


@given(recordings())
def test_any_recording_gives_the_same_report_once_it_has_been_saved(recording):
    saved = json.dumps(recording_json.to_document(Measurement(recording)))
    opened = recording_json.from_document(json.loads(saved))
    assert analyse(opened.described) == analyse(recording)


@given(
    st.lists(
        st.tuples(st.sampled_from(["running", "queued", "blocked"]), st.integers(1, 20)),
        min_size=1,
        max_size=15,
    )
)
def test_a_simulated_threads_states_are_recovered(script):
    """Polls come every millisecond, and a record at each change, as the kernel would give them."""
    time = cpu = queued = switches = 0
    clock, polls = [(0, 0)], [Poll(0, 0, 0, 1, None)]
    for state, length in script:
        call = Blocked("sleep") if state == "blocked" else None
        for tick in range(length):
            polls.append(Poll(time + tick * MILLISECOND + 500_000, cpu, queued, switches, call))
        time += length * MILLISECOND
        cpu += length * MILLISECOND * (state == "running")
        queued += length * MILLISECOND * (state == "queued")
        switches += state != "running"
        clock.append((time, cpu))
    polls.append(Poll(time, cpu, queued, switches, None))

    stretches = list(thread_states(0, time, clock, polls))
    for state in ("running", "queued", "blocked"):
        found = sum(each.end - each.start for each in stretches if each.state == state)
        assert found == MILLISECOND * sum(length for name, length in script if name == state)


@pytest.mark.parametrize(
    ("kind", "calls", "cause"),
    [
        ("child", [], "unattributed"),
        ("socket", [], "unattributed"),
        ("sleep", [], "unattributed"),
        ("child", ["spawn"], "subprocess"),
        ("file", [], "filesystem"),
    ],
)
def test_a_gap_borrows_a_neighbours_wait_only_if_its_module_could_have_it(kind, calls, cause):
    """`first` is off the CPU for a moment that no poll catches. `second` is then caught waiting."""
    ms = MILLISECOND
    process = ProcessRecording(1, 0, 20 * ms, main_thread=1, is_python=True, has_probe=True)
    process.main_start = 1
    process.spans = [
        ImportSpan("import", "first", 1, 1, 10 * ms),
        ImportSpan("import", "second", 1, 10 * ms, 20 * ms),
    ]
    process.calls = [Call(each, 1, 5 * ms, "true", Stack()) for each in calls]
    process.cpu_clocks[1] = [(0, 0), (10 * ms, 9 * ms), (20 * ms, 9 * ms)]
    process.polls = [Poll(0, 0, 0, 1, None), Poll(15 * ms, 9 * ms, 0, 3, Blocked(kind))]
    recording = Recording(Target(["first"]), "ok", 0, [process], Machine(), 0)
    first, _ = analyse(recording).report.main.imports
    assert {row.cause: row.ms for row in first.ledger} == {"code": 9, cause: 1}


@pytest.mark.parametrize(
    ("sleeps", "bytes_read", "cause"),
    [
        (5, 8192, "filesystem"),
        (5, 4096, "unattributed"),
        (4, 4096, "scheduler"),
        (4, 8192, "scheduler"),
        (-1, -1, "unattributed"),
    ],
)
def test_the_kernels_counters_explain_a_gap_between_two_polls(sleeps, bytes_read, cause):
    """The thread lost the CPU twice, but the run queue does not account for the time."""
    ms = MILLISECOND
    process = ProcessRecording(1, 0, 10 * ms, main_thread=1, is_python=True, has_probe=True)
    process.main_start = 1
    process.spans = [ImportSpan("import", "only", 1, 2 * ms, 8 * ms)]
    process.cpu_clocks[1] = [(0, 0), (2 * ms, 2 * ms), (8 * ms, 7 * ms), (10 * ms, 9 * ms)]
    process.polls = [
        Poll(ms, ms, 0, 7, None, 4, 4096),
        Poll(9 * ms, 8 * ms, 0, 9, None, sleeps, bytes_read),
    ]
    recording = Recording(Target(["only"]), "ok", 0, [process], Machine(), 0)
    (only,) = analyse(recording).report.main.imports
    assert {row.cause: row.ms for row in only.ledger} == {"code": 5, cause: 1}


def test_a_slow_modules_samples_do_not_speak_for_the_quick_ones_before_it():
    ms = MILLISECOND
    process = ProcessRecording(1, 0, 30 * ms, main_thread=1, is_python=True, has_probe=True)
    process.main_start = 1
    process.spans = [ImportSpan("import", f"m{at}", 1, at * ms, (at + 1) * ms) for at in range(15)]
    process.spans.append(ImportSpan("import", "slow", 1, 15 * ms, 30 * ms))
    in_library = Stack(native=(Address("/none/libx.so", 16),))
    process.samples = [Sample(8 * ms, Stack()), *(Sample(at * ms, in_library) for at in (16, 24))]
    process.cpu_clocks[1] = [(at * ms, at * ms) for at in range(31)]
    recording = Recording(Target(["slow"]), "ok", 0, [process], Machine(), 0)
    assert sum(row.ms for row in analyse(recording).report.ledger if row.side == "native") == 15


@pytest.mark.parametrize(("counts", "cause"), [((0, 1), "wait"), ((1, 2), "subprocess")])
def test_a_sleep_whose_counters_were_not_read_is_no_sign_of_polling(counts, cause):
    process = ProcessRecording(1)
    turns = [Blocked("sleep", children=(2,), children_polled=count) for count in counts]
    process.polls = [Poll(time, 0, 0, time, turn) for time, turn in enumerate(turns)]
    assert {wait.cause for wait in explain_waits(process, process.polls).values()} == {cause}
