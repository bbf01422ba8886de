"""Gives each blocking call its cause, using what was seen around it."""

from __future__ import annotations

import os
from collections import defaultdict
from typing import NamedTuple

from importdiag.model.recording import Blocked, ProcessRecording
from importdiag.model.stack import Stack

CAUSE_BY_KIND = {
    "file": "filesystem",
    "page-fault": "filesystem",
    "socket": "network",
    "child": "subprocess",
}
WAITS_FOR_WORKERS = ("/multiprocessing/", "/concurrent/futures/process", "/subprocess.py")


class Wait(NamedTuple):
    cause: str
    subject: str | None


def explain_waits(process: ProcessRecording) -> dict[Blocked, Wait]:
    peers = {call.inode: call.subject for call in process.calls if call.kind == "connect"}
    calls = dict.fromkeys(poll.blocked for poll in process.polls if poll.blocked)
    waits = {blocked: _by_itself(blocked, peers) for blocked in calls}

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
        if polled := _what_is_polled(turns):
            waits.update(dict.fromkeys(turns, polled))
    return waits


def is_in_event_loop(stack: Stack) -> bool:
    return any("/asyncio/" in frame.file.replace("\\", "/") for frame in stack.python[:6])


def _by_itself(blocked: Blocked, peers: dict[int, str]) -> Wait:
    if blocked.inode and blocked.inode in peers:
        return Wait("network", blocked.subject or peers[blocked.inode])
    files = (frame.file.replace("\\", "/") for frame in blocked.stack.python[:6])
    is_workers_wait = any(part in file for file in files for part in WAITS_FOR_WORKERS)
    if is_workers_wait and blocked.children:
        return Wait("subprocess", blocked.subject)
    return Wait(CAUSE_BY_KIND.get(blocked.kind, "wait"), blocked.subject)


def _what_is_polled(turns: list[Blocked]) -> Wait | None:
    """A loop that sleeps is waiting for whatever it keeps asking about in between."""
    if len({turn.children_polled for turn in turns if turn.children}) > 1:
        return Wait("subprocess", None)
    times_asked: dict[str, set[int]] = defaultdict(set)
    for turn in turns:
        if turn.last_path:
            times_asked[turn.last_path].add(turn.paths_asked)
    for path, asked in sorted(times_asked.items(), key=lambda item: -len(item[1])):
        # A single turn may be all that there was time for.
        if len(asked) > 1 or os.path.basename(path).endswith(("lock", ".lck", ".pid")):
            return Wait("wait", path)
    return None
