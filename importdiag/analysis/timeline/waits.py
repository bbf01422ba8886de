"""Gives each blocking call its cause, using what was seen around it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from importdiag.analysis.module_names import FROZEN
from importdiag.model.blocking import SOCKET_LINK
from importdiag.model.machine import Machine
from importdiag.model.paths import absolute_path
from importdiag.model.recording import Blocked, Poll, ProcessRecording
from importdiag.model.stack import Stack

CAUSE_BY_KIND = {
    "file": "filesystem",
    "page-fault": "filesystem",
    "socket": "network",
    "child": "subprocess",
}
WAITS_FOR_WORKERS = ("/multiprocessing/", "/concurrent/futures/process")
# The calls in which an event loop waits.
LOOP_CALLS = ("poll", "ppoll", "select", "pselect6", "epoll_wait", "epoll_pwait", "epoll_pwait2")
# How many of the innermost frames say what a blocking call is for.
FRAMES_NEAR_A_CALL = 6


class Wait(NamedTuple):
    cause: str
    subject: str | None


def explain_waits(process: ProcessRecording, polls: Sequence[Poll]) -> dict[Blocked, Wait]:
    """`polls` are one thread's."""
    if not (calls := dict.fromkeys(poll.blocked for poll in polls if poll.blocked)):
        return {}
    peers = {call.inode: call.subject for call in process.calls if call.inode}
    waits = {blocked: _by_itself(blocked, peers, process) for blocked in calls}

    # Before 3.12 a thread waits for an event loop's child, and the loop for a word from it.
    spawns = (call.stack for call in process.calls if call.kind == "spawn")
    lines_that_await_children = {stack.body for stack in spawns if is_in_event_loop(stack)}
    for blocked in calls:
        is_idle_loop = blocked.kind == "pipe" and is_in_event_loop(blocked.stack)
        if is_idle_loop and blocked.children and blocked.stack.body in lines_that_await_children:
            waits[blocked] = Wait("subprocess", None)

    loops: dict[object, list[Blocked]] = defaultdict(list)
    for blocked, wait in waits.items():
        if wait == ("wait", None) and blocked.kind != "input":
            loops[blocked.stack.python, blocked.stack.foreign].append(blocked)
    for turns in loops.values():
        if polled := _what_is_polled(turns, peers, process):
            waits.update(dict.fromkeys(turns, polled))
    return waits


def _is_within(stack: Stack, *places: str) -> bool:
    files = (_as_path(frame.file) for frame in stack.python[:FRAMES_NEAR_A_CALL])
    return any(place in file for file in files for place in places)


def _as_path(file: str) -> str:
    frozen = FROZEN.fullmatch(file)
    return f"/{frozen[1].replace('.', '/')}.py" if frozen else file.replace("\\", "/")


def is_in_event_loop(stack: Stack) -> bool:
    return _is_within(stack, "/asyncio/")


def waits_for_workers(stack: Stack) -> bool:
    return _is_within(stack, *WAITS_FOR_WORKERS)


def is_between_processes(stack: Stack) -> bool:
    return _is_within(stack, "/multiprocessing/synchronize.py")


def is_for_the_gil(blocked: Blocked, machine: Machine) -> bool:
    """The GIL is the interpreter's one condition variable. Python's own locks are semaphores."""
    if blocked.is_for_the_gil or blocked.awaits == "gil":
        return True
    stack = blocked.stack
    in_runtime = list(takewhile(lambda address: address.role == "runtime", stack.native))
    callers = stack.native[len(in_runtime) :]
    is_interpreters = bool(in_runtime and callers) and callers[0].role == "interpreter"
    return is_interpreters and "cond_timedwait" in machine.symbol(in_runtime[-1])


def _by_itself(blocked: Blocked, peers: dict[int, str], process: ProcessRecording) -> Wait:
    # A pool of threads waits in the same files, but has no Python children.
    has_workers = any(child in process.python_children for child in blocked.children)
    is_for_workers = waits_for_workers(blocked.stack)
    if blocked.inode and blocked.inode in peers:
        peer = peers[blocked.inode]
        is_own_server = is_for_workers and has_workers and peer.startswith("unix:")
        return Wait("subprocess", None) if is_own_server else Wait("network", peer)
    is_for_command = blocked.children and _is_within(blocked.stack, "/subprocess.py")
    if is_for_command or (is_for_workers and has_workers):
        return Wait("subprocess", blocked.subject)
    return Wait(CAUSE_BY_KIND.get(blocked.kind, "wait"), blocked.subject)


def _what_is_polled(
    turns: list[Blocked], peers: dict[int, str], process: ProcessRecording
) -> Wait | None:
    """A loop that sleeps is waiting for whatever it keeps asking about in between."""
    # The count is 0 for a turn that ended before it could be read.
    if len({turn.children_polled for turn in turns if turn.children} - {0}) > 1:
        return Wait("subprocess", None)
    # The import system looks at these by itself.
    searched = {absolute_path(entry, process.folder) for entry in process.search_path}
    times_asked: dict[str, set[int]] = defaultdict(set)
    for turn in turns:
        if turn.last_path and turn.last_path not in searched:
            times_asked[turn.last_path].add(turn.paths_asked)
    locked = {turn.last_path for turn in turns if turn.holder}
    for path, asked in sorted(times_asked.items(), key=lambda item: -len(item[1])):
        if socket := SOCKET_LINK.fullmatch(path):
            if len(asked) > 1 and (peer := peers.get(int(socket[1]))):
                return Wait("network", peer)
        elif len(asked) > 1 or path in locked:
            return Wait("wait", path)
    return None
