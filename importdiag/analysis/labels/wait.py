"""Sleeps, locks, other threads and devices."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from importdiag.analysis.advice.thread_waits import named, thread_wording, threads_at_work
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, Wording, way_to_call
from importdiag.analysis.timeline.slices import Slice, grouped, heaviest, total_ms
from importdiag.analysis.timeline.waits import is_between_processes, is_in_event_loop
from importdiag.analysis.timeline.walks import system_call_of
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.owners import innermost_line
from importdiag.analysis.tree.way import spread_of, way_of
from importdiag.analysis.waits.activity import awaits_its_parent
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.model.blocking import WRITES, describe_blocked
from importdiag.model.imports import package_of
from importdiag.model.recording import Call
from importdiag.model.report import FixIn, Mechanism

IDLE_CALLS = ("read", "futex", "acquire", "poll", "ppoll", "epoll_wait", "epoll_pwait")
MECHANISM_BY_CALL: dict[str | None, str] = {
    **dict.fromkeys(WRITES, Mechanism.FULL_PIPE),
    **dict.fromkeys(IDLE_CALLS, Mechanism.IDLE),
}


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    for (kind, _), alike in grouped(pieces, _what_is_awaited).items():
        for group in _by_place(case, kind, alike):
            # Any program stops for a lock now and then. That is no finding, however small.
            if kind in ("sleep", "file-lock") or case.is_worth_showing(group):
                yield _describe(_Wait(case, kind, group))

    # A sleep that was too short to be caught from outside.
    sleeps = (way_to_call(case, call) for call in case.process.calls if call.kind == "sleep")
    own_timeline = case.threads.timeline(case.process.main_thread)
    for way in {way.span: way for way in sleeps}.values():
        if not any(piece.owner is way.span and piece.blocked for piece in own_timeline):
            yield Label("wait", [], way, *sleep_wording(way.actor))


def _what_is_awaited(piece: Slice) -> tuple[str, str | None]:
    kind = piece.blocked.kind if piece.blocked else "device" if piece.sample else "other"
    # A driver has several device files, and one start-up goes through them all.
    return kind, None if kind == "device" else piece.subject


def _by_place(case: Case, kind: str, pieces: list[Slice]) -> list[list[Slice]]:
    """The same wait in many places is one group, if each is short or none has most of the time."""
    # Each plain sleep has its own fix, and waits that are known only by their lines may have.
    has_own_fix = kind == "sleep" or (kind == "other" and case.process.has_looks)

    def place(piece: Slice) -> object:
        is_by_line = has_own_fix and not piece.subject and piece.stack.python
        line = innermost_line(case.tree.sampled(piece)) if is_by_line else None
        return piece.owner, line and line.place

    groups = list(grouped(pieces, place).values())
    large = [] if spread_of([*map(total_ms, groups)]) else [*filter(case.is_worth_showing, groups)]
    apart = {piece for group in large for piece in group}
    rest = [piece for piece in pieces if piece not in apart]
    return [*large, rest] if case.is_worth_showing(rest) else groups


class _Wait:
    """What is known of one group of waits, whatever they were for."""

    def __init__(self, case: Case, kind: str, pieces: list[Slice]) -> None:
        self.case, self.kind, self.pieces = case, kind, pieces
        self.way = way_of(case.tree, pieces)
        self.actor = self.way.actor
        self.subject = heaviest(pieces, lambda piece: piece.subject)
        self.blocked = heaviest(pieces, lambda piece: piece.blocked)
        waits = (piece.blocked for piece in pieces if piece.blocked)
        last = [
            it.blocked
            for it in case.process.threads_at_stop
            if it.blocked and it.thread == pieces[-1].thread
        ]
        self.holder = next(
            (it.holder for it in (*waits, *last) if it.holder and it.kind == kind), None
        )
        self.call = heaviest(pieces, system_call_of)
        # The watcher looks every few milliseconds and misses shorter waits, so there may be more.
        self.turns = len({piece.blocked for piece in pieces if piece.blocked})
        self.line = innermost_line(self.way.end) if self.way.stack.python else None

    def label(
        self, title: str, remedy: str, fix_in: FixIn | None = None, line: Node | None = None
    ) -> Label:
        is_named = self.subject or self.kind == "sleep"
        return Label(
            "wait",
            self.pieces,
            self.way,
            title,
            remedy,
            subject=self.subject or self.call,
            mechanism=None if is_named else MECHANISM_BY_CALL.get(self.call),
            count=self.turns or None,
            evidence=[f"In {self.call}."] if self.call else [],
            fix_in=fix_in,
            line=line,
            # An idle event loop's stack shows who runs the loop, and not who awaits.
            has_no_line=is_in_event_loop(self.way.stack) and not self.way.end.own_line,
            knows_of_exit=self.kind == "lock" and not self.subject,
        )


def _describe(wait: _Wait) -> Label:
    case = wait.case
    (thread,) = heaviest(wait.pieces, lambda piece: (piece.overslept,)) or (None,)
    if thread is not None:
        title = f"{wait.actor} sleeps on after thread {case.process.thread_name(thread)} is done"
        advice = "Wait on a join, an event or a future, which end at once."
        return wait.label(title, f"It only looks now and then. {advice}", line=wait.line)
    is_helper = case.graph.roles[case.process.pid].kind in HELPER_KINDS and not wait.way.span
    if is_helper or (case.process.worker and awaits_its_parent(wait.blocked)):
        title = f"the {'worker' if case.process.worker else 'helper'} is idle, waiting for a task"
        label = wait.label(title, "The time goes in another process.")
        return replace(label, has_no_line=True, mechanism=Mechanism.NO_TASK)
    if case.is_at_rest and case.process.is_seen_from_outside:
        return replace(_for_rest(wait), has_no_line=True)
    if wait.kind == "sleep" and wait.holder:
        return _for_file_lock(wait)
    if wait.subject and wait.kind in ("sleep", "lock"):
        advice = "It keeps checking that path. Delete it if it is a stale lock, or supply it."
        return wait.label(f"{wait.actor} waits for {wait.subject}", advice, "environment")
    return BY_KIND.get(wait.kind, _for_data)(wait)


def sleep_wording(actor: str, is_repeated: bool = False) -> Wording:
    title = f"{actor} sleeps again and again" if is_repeated else f"{actor} sleeps"
    return Wording(title, "Remove the sleep, or move it to first use.")


def call_wording(actor: str, call: str | None) -> Wording:
    """For a wait of which only the system call is known, if that."""
    where = f" in {call}" if call else ", on something that was not seen"
    return Wording(f"{actor} is blocked{where}", "The evidence is too thin to say why.")


def _for_sleep(wait: _Wait) -> Label:
    case, way, connections = wait.case, wait.way, _repeated_connections(wait)
    failures = Counter(call.subject for call in connections if call.has_connected is False)
    successes = sum(bool(call.has_connected) for call in connections)
    for peer, count in failures.most_common(1):
        # A name with two addresses fails on the first each time that it succeeds on the second.
        if successes <= 1 or count > successes:
            title = f"{wait.actor} sleeps between attempts to reach {peer}"
            advice = "Start that service first, or make the connection on first use."
            return replace(wait.label(title, advice, "environment"), subject=peer)
    is_repeated = wait.turns > 1 and not way.spread_over
    # A dependency may sleep in a call that the module makes.
    sleeper = wait.line.code.owner if wait.line and not way.spread_over else None
    if not sleeper or sleeper == package_of(way.module) or way.native_caller:
        sleeper = wait.actor
    label = wait.label(*sleep_wording(sleeper, is_repeated), line=wait.line)
    evidence = [f"Between the sleeps it connects to {call.subject}." for call in connections[:1]]
    if is_repeated and (at_work := threads_at_work(case, wait.pieces)):
        evidence.append(f"At work meanwhile: {named(case, at_work)}.")
    return replace(label, evidence=[*label.evidence, *evidence])


def _repeated_connections(wait: _Wait) -> list[Call]:
    """Those to peers that were tried more than once, between the sleeps or by their line."""
    thread = heaviest(wait.pieces, lambda piece: piece.thread)
    calls = [c for c in wait.case.process.calls if c.kind == "connect" and c.thread == thread]
    tries = Counter(call.subject for call in calls)
    # The first attempt comes before the first sleep.
    first = max((call.time for call in calls if call.time <= wait.pieces[0].start), default=0)
    return [
        call
        for call in calls
        if tries[call.subject] > 1
        if first <= call.time < wait.pieces[-1].end or call.stack.body == wait.way.stack.body
    ]


def _for_file_lock(wait: _Wait) -> Label:
    title = f"{wait.actor} waits for the lock on {wait.subject or 'a file'}"
    if not wait.subject:
        advice = "Find the process that holds the lock which this line asks for."
        return wait.label(title, advice, "environment")
    if (holder := wait.holder) == wait.case.process.pid:
        return wait.label(title, "The process holds it itself, through another descriptor.")
    command = shlex.join(["fuser", "-v", wait.subject])
    advice = "Find the process that holds it, while it does"
    if holder:
        command = f"ps -fp {holder}"
        advice = f"Process {holder} holds it. Let that finish, or end it. To see it"
    return replace(wait.label(title, f"{advice}: {command}", "environment"), command=command)


def _for_lock(wait: _Wait) -> Label:
    if is_between_processes(wait.way.stack):
        title = f"{wait.actor} waits for a lock that another process is to release"
        return wait.label(title, "See what the other processes of the job are doing.")
    # Where Python itself waits, the line to look at is the thread's.
    at_work = [] if wait.line else threads_at_work(wait.case, wait.pieces)
    frames = at_work[0].stack.python if len(at_work) == 1 else ()
    line = wait.case.owners.asking_line(wait.case.tree.node_at(None, frames))
    return wait.label(*thread_wording(wait.case, wait.pieces, wait.way), line=line)


def _for_device(wait: _Wait) -> Label:
    advice = "Open the device on first use."
    if "nvidia" in (wait.subject or ""):
        advice += (
            " Persistence mode (as root: nvidia-smi -pm 1) keeps the driver ready between programs."
        )
    return wait.label(f"{wait.actor} waits for the device {wait.subject or 'driver'}", advice)


def _for_client(wait: _Wait) -> Label:
    advice = "Start-up was over by then. Stop there with --until-ok or --until-port."
    if wait.case.recording.until_ok:
        advice = "No work of the server's ended this. Look for a task's timer, or a slow command."
    if wait.case.recording.unanswered:
        advice = "It is up, but the command of --until-ok fails. Check the command's address."
    elif at_work := threads_at_work(wait.case, wait.pieces):
        advice = f"Other threads were at work meanwhile: {named(wait.case, at_work)}."
        if not wait.case.process.is_seen_from_outside:
            advice += (
                " To follow one, have it print something when it is done, and give that to --until."
            )
    elif wait.way.span:
        advice = "Run the server or its event loop after the import, not in it."
    return wait.label(f"{wait.actor} is idle, listening on {wait.subject or 'a socket'}", advice)


def _for_rest(wait: _Wait) -> Label:
    blocked = wait.case.graph.chains.state(wait.case.threads.party()).blocked
    doing = describe_blocked(replace(blocked, call=None)) if blocked else "waiting"
    advice = "It is in no import and no thread is at work, so its start seems to be over."
    return wait.label(f"the program is idle, {doing}", advice, "project")


def _for_signal(wait: _Wait) -> Label:
    advice = "Find who sent it. SIGCONT resumes it."
    return wait.label(f"{wait.actor} is stopped by a signal", advice)


def _for_data(wait: _Wait) -> Label:
    is_a_loop = is_in_event_loop(wait.way.stack) or (wait.call or "").startswith("epoll_")
    if wait.kind == "pipe" and is_a_loop and not wait.subject:
        advice = "Remove the sleep or the time-out, or run the loop on first use."
        return wait.label(f"{wait.actor} waits in an event loop, for a timer or a thread", advice)
    if wait.blocked is None or wait.kind == "other":
        return _for_something_else(wait)
    advice = "Nothing has written to it. See who should, at its other end."
    if wait.kind == "input":
        advice = "Nothing has written to it. If the program reads standard input, give it some."
    elif wait.call in WRITES:
        advice = "The pipe is full. Have its reader read sooner, or write less."
    return wait.label(f"{wait.actor} is {describe_blocked(wait.blocked)}", advice)


def _for_something_else(wait: _Wait) -> Label:
    if wait.subject:
        advice = "Find what should send it, or shorten the time limit."
        return wait.label(f"{wait.actor} waits for an event from {wait.subject}", advice)
    title, advice = call_wording(wait.actor, wait.call)
    is_linux = wait.case.recording.machine.platform == "linux"
    return wait.label(title, advice + " --syscalls on shows the calls." * is_linux)


# By what the watcher found the thread blocked on.
BY_KIND = {
    "sleep": _for_sleep,
    "file-lock": _for_file_lock,
    "lock": _for_lock,
    "device": _for_device,
    "listening": _for_client,
    "stopped": _for_signal,
}
