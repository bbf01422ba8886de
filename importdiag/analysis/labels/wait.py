"""Sleeps, locks, other threads and devices."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from importdiag.analysis.advice.thread_waits import named, thread_wording, threads_at_work
from importdiag.analysis.case import Case
from importdiag.analysis.following.activity import is_waiting_for_a_task
from importdiag.analysis.following.rest import at_rest, is_idle_helper
from importdiag.analysis.labels.label import Label, Wording, way_to_call
from importdiag.analysis.timeline.slices import (
    Slice,
    grouped,
    heaviest,
    total_ms,
)
from importdiag.analysis.timeline.waits import is_between_processes, is_in_event_loop
from importdiag.analysis.timeline.walks import system_call_of
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.owners import innermost_line
from importdiag.analysis.tree.way import Way, spread_of, way_of
from importdiag.model.blocking import describe_blocked
from importdiag.model.imports import package_of
from importdiag.model.recording import Call, ImportSpan
from importdiag.model.report import FixIn, Mechanism

PIPE_WRITES = ("write", "writev", "sendto", "sendmsg")
IDLE_CALLS = ("read", "futex", "acquire", "poll", "ppoll", "epoll_wait", "epoll_pwait")
MECHANISM_BY_CALL: dict[str | None, str] = {
    **dict.fromkeys(PIPE_WRITES, Mechanism.FULL_PIPE),
    **dict.fromkeys(IDLE_CALLS, Mechanism.IDLE),
}


class _Wait(NamedTuple):
    case: Case
    slices: list[Slice]
    way: Way
    subject: str | None
    call: str | None
    # The watcher looks every few milliseconds and misses shorter waits, so this is a lower bound.
    turns: int

    @property
    def actor(self) -> str:
        return self.way.actor

    @property
    def line(self) -> Node | None:
        """The one that waits."""
        return innermost_line(self.way.end) if self.way.stack.python else None


class _Verdict(NamedTuple):
    title: str
    advice: str
    # Set where it is not the thing that the thread was blocked on.
    subject: str | None = None
    evidence: Sequence[str] = ()
    line: Node | None = None
    fix_in: FixIn | None = None
    command: str | None = None


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    def reason(each: Slice) -> tuple[str, str | None, ImportSpan | None, object]:
        kind = each.blocked.kind if each.blocked else "device" if each.sample else "other"
        # Each plain sleep has its own fix, and waits that are known only by their lines may have.
        has_own_fix = kind == "sleep" or (kind == "other" and case.process.has_looks)
        is_by_line = has_own_fix and not each.subject and each.stack.python
        node = innermost_line(case.tree.sampled(each)) if is_by_line else None
        line = node.place if node else None
        # A driver has several device files, and one start-up goes through them all.
        return kind, None if kind == "device" else each.subject, each.owner, line

    groups = grouped(pieces, reason)
    # The same wait in many places is one finding, if each is short or none has most of the time.
    alike = grouped(pieces, lambda each: reason(each)[:2])
    spread = {
        key
        for key, its in alike.items()
        if spread_of([*map(total_ms, grouped(its, reason).values())])
    }
    small = [
        each
        for key, its in groups.items()
        if key[:2] in spread or not case.is_worth_showing(its)
        for each in its
    ]
    small.sort(key=lambda each: each.start)
    for slices in grouped(small, lambda each: reason(each)[:2]).values():
        if case.is_worth_showing(slices):
            for each in slices:
                groups.pop(reason(each), None)
            groups[reason(slices[0])] = slices
    for (kind, *_), slices in groups.items():
        # Any program stops for a lock now and then. That is no finding, however small.
        if kind in ("sleep", "file-lock") or case.is_worth_showing(slices):
            yield _describe(case, kind, slices)

    # A sleep that was too short to be caught from outside.
    sleeps = (way_to_call(case, call) for call in case.process.calls if call.kind == "sleep")
    own_timeline = case.threads.timeline(case.process.main_thread)
    for way in {way.span: way for way in sleeps}.values():
        if not any(each.owner is way.span and each.blocked for each in own_timeline):
            title, advice = sleep_wording(way.actor)
            yield Label("wait", [], way, title=title, remedy=advice)


def _describe(case: Case, kind: str, slices: list[Slice]) -> Label:
    wait = _Wait(
        case,
        slices,
        way_of(case.tree, slices),
        subject=heaviest(slices, lambda each: each.subject),
        call=heaviest(slices, system_call_of),
        turns=len({each.blocked for each in slices if each.blocked}),
    )
    blocked = heaviest(slices, lambda each: each.blocked)
    has_no_task = bool(case.process.worker and blocked and is_waiting_for_a_task(blocked))
    has_no_task = has_no_task or is_idle_helper(case, slices[-1])
    is_at_rest = not has_no_task and at_rest(case)
    judge = (
        _for_a_task if has_no_task else _for_rest if is_at_rest else VERDICTS.get(kind, _for_data)
    )
    verdict = _for_the_next_look(wait) or judge(wait)
    subject = verdict.subject or wait.subject
    label = Label(
        "wait",
        slices,
        wait.way,
        subject=subject or wait.call,
        mechanism=None if subject or kind == "sleep" else MECHANISM_BY_CALL.get(wait.call),
        count=wait.turns or None,
        title=verdict.title,
        remedy=verdict.advice,
        evidence=[*([f"In {wait.call}."] if wait.call else []), *verdict.evidence],
    )
    label.fix_in, label.command = verdict.fix_in, verdict.command
    # An idle event loop's stack shows who runs the loop, and not who awaits.
    is_someone_elses_loop = is_in_event_loop(wait.way.stack) and not wait.way.end.own_line
    label.has_no_line = is_someone_elses_loop or has_no_task or is_at_rest
    label.line, label.knows_of_exit = verdict.line, kind == "lock" and not wait.subject
    return label


def sleep_wording(actor: str, is_repeated: bool = False) -> Wording:
    title = f"{actor} sleeps again and again" if is_repeated else f"{actor} sleeps"
    return Wording(title, "Remove the sleep, or move it to first use.")


def call_wording(actor: str, call: str | None) -> Wording:
    """For a wait of which only the system call is known, if that."""
    where = f" in {call}" if call else ", on something that was not seen"
    return Wording(f"{actor} is blocked{where}", "The evidence is too thin to say why.")


def _for_the_next_look(wait: _Wait) -> _Verdict | None:
    (thread,) = heaviest(wait.slices, lambda each: (each.overslept,)) or (None,)
    if thread is None:
        return None
    return _Verdict(
        f"{wait.actor} sleeps on after thread {wait.case.process.thread_name(thread)} is done",
        "It only looks now and then. Wait on a join, an event or a future, which end at once.",
        line=wait.line,
    )


def _for_time(wait: _Wait) -> _Verdict:
    if wait.subject:
        return _for_path(wait)
    connections = _repeated_connections(wait.case, wait.way, wait.slices)
    failures = Counter(call.subject for call in connections if call.has_connected is False)
    successes = sum(bool(call.has_connected) for call in connections)
    for peer, count in failures.most_common(1):
        # A name with two addresses fails on the first each time that it succeeds on the second.
        if successes <= 1 or count > successes:
            return _Verdict(
                f"{wait.actor} sleeps between attempts to reach {peer}",
                "Start that service first, or make the connection on first use.",
                subject=peer,
                fix_in="environment",
            )
    is_repeated = wait.turns > 1 and not wait.way.spread_over
    at_work = threads_at_work(wait.case, wait.slices) if is_repeated else []
    # A dependency may sleep in a call that the module makes.
    sleeper = wait.line.code.owner if wait.line and not wait.way.spread_over else None
    is_another = sleeper and sleeper != package_of(wait.way.module) and not wait.way.native_caller
    return _Verdict(
        *sleep_wording(sleeper if sleeper and is_another else wait.actor, is_repeated),
        evidence=[
            *(f"Between the sleeps it connects to {call.subject}." for call in connections[:1]),
            *([f"At work meanwhile: {named(wait.case, at_work)}."] if at_work else []),
        ],
        line=wait.line,
    )


def _for_path(wait: _Wait) -> _Verdict:
    return _Verdict(
        f"{wait.actor} waits for {wait.subject}",
        "It keeps checking that path. Delete it if it is a stale lock, or supply it.",
        fix_in="environment",
    )


def _for_file_lock(wait: _Wait) -> _Verdict:
    if not wait.subject:
        advice = "Find the process that holds the lock which this line asks for."
        return _Verdict(f"{wait.actor} waits for the lock on a file", advice, fix_in="environment")
    title = f"{wait.actor} waits for the lock on {wait.subject}"
    if holder := heaviest(wait.slices, lambda each: each.blocked and each.blocked.holder):
        if holder == wait.case.process.pid:
            return _Verdict(title, "The process holds it itself, through another descriptor.")
        command = f"ps -fp {holder}"
        advice = f"Process {holder} holds it. Let that finish, or end it. To see it: {command}"
        return _Verdict(title, advice, fix_in="environment", command=command)
    command = shlex.join(["fuser", "-v", wait.subject])
    return _Verdict(
        title,
        f"Find the process that holds it, while it does: {command}",
        fix_in="environment",
        command=command,
    )


def _for_lock(wait: _Wait) -> _Verdict:
    if wait.subject:
        return _for_path(wait)
    if is_between_processes(wait.way.stack):
        advice = "See what the other processes of the job are doing."
        return _Verdict(f"{wait.actor} waits for a lock that another process is to release", advice)
    # Where Python itself waits, the line to look at is the thread's.
    at_work = [] if wait.line else threads_at_work(wait.case, wait.slices)
    frames = at_work[0].usual.stack.python if len(at_work) == 1 else ()
    line = wait.case.owners.asking_line(wait.case.tree.node_at(None, frames))
    return _Verdict(*thread_wording(wait.case, wait.slices, wait.way), line=line)


def _for_device(wait: _Wait) -> _Verdict:
    advice = "Open the device on first use."
    if "nvidia" in (wait.subject or ""):
        advice += (
            " Persistence mode (as root: nvidia-smi -pm 1) keeps the driver ready between programs."
        )
    return _Verdict(f"{wait.actor} waits for the device {wait.subject or 'driver'}", advice)


def _for_client(wait: _Wait) -> _Verdict:
    advice = "Start-up was over by then. End the measurement there with --until-port."
    if at_work := threads_at_work(wait.case, wait.slices):
        advice = f"Other threads were at work meanwhile: {named(wait.case, at_work)}."
        if not wait.case.process.is_seen_from_outside:
            advice += (
                " To follow one, have it print something when it is done, and give that to --until."
            )
    elif wait.way.span:
        advice = "Run the server or its event loop after the import, not in it."
    return _Verdict(f"{wait.actor} is idle, listening on {wait.subject or 'a socket'}", advice)


def _for_a_task(wait: _Wait) -> _Verdict:
    who = "worker" if wait.case.process.worker else "helper"
    return _Verdict(f"the {who} is idle, waiting for a task", "The time goes in another process.")


def _for_rest(wait: _Wait) -> _Verdict:
    blocked = wait.case.process.threads_at_stop[0].blocked
    doing = describe_blocked(replace(blocked, call=None)) if blocked else "waiting"
    advice = "It is in no import and no thread is at work, so its start seems to be over."
    return _Verdict(f"the program is idle, {doing}", advice, fix_in="project")


def _for_signal(wait: _Wait) -> _Verdict:
    return _Verdict(f"{wait.actor} is stopped by a signal", "Find who sent it. SIGCONT resumes it.")


def _for_pipe(wait: _Wait) -> _Verdict:
    is_a_loop = is_in_event_loop(wait.way.stack) or (wait.call or "").startswith("epoll_")
    if wait.subject or not is_a_loop:
        return _for_data(wait)
    return _Verdict(
        f"{wait.actor} waits in an event loop, for a timer or a thread",
        "Remove the sleep or the time-out, or run the loop on first use.",
    )


def _for_data(wait: _Wait) -> _Verdict:
    blocked = heaviest(wait.slices, lambda each: each.blocked)
    if blocked is None:
        return _for_something_else(wait)
    advice = "Nothing has written to it. If the program reads standard input, give it some."
    if wait.call in PIPE_WRITES:
        advice = "The pipe is full. Have its reader read sooner, or write less."
    return _Verdict(f"{wait.actor} is {describe_blocked(blocked)}", advice)


def _for_something_else(wait: _Wait) -> _Verdict:
    if wait.subject:
        return _Verdict(
            f"{wait.actor} waits for an event from {wait.subject}",
            "Find what should send it, or shorten the time limit.",
        )
    title, advice = call_wording(wait.actor, wait.call)
    is_linux = wait.case.recording.machine.platform == "linux"
    return _Verdict(title, advice + " --syscalls on shows the calls." * is_linux)


# By what the watcher found the thread blocked on.
VERDICTS: dict[str, Callable[[_Wait], _Verdict]] = {
    "sleep": _for_time,
    "file-lock": _for_file_lock,
    "lock": _for_lock,
    "device": _for_device,
    "listening": _for_client,
    "stopped": _for_signal,
    "pipe": _for_pipe,
    "other": _for_something_else,
}


def _repeated_connections(case: Case, way: Way, slices: Sequence[Slice]) -> list[Call]:
    """Those to peers that were tried more than once, between the sleeps or by their line."""
    thread = heaviest(slices, lambda each: each.thread)
    calls = [c for c in case.process.calls if c.kind == "connect" and c.thread == thread]
    tries = Counter(call.subject for call in calls)
    # The first attempt comes before the first sleep.
    first = max((call.time for call in calls if call.time <= slices[0].start), default=0)
    return [
        call
        for call in calls
        if tries[call.subject] > 1
        if first <= call.time < slices[-1].end or call.stack.body == way.stack.body
    ]
