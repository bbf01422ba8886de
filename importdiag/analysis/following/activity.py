"""How busy another process was at some moment, by its main thread's polls."""

from __future__ import annotations

from bisect import bisect_right
from enum import IntEnum
from itertools import pairwise, takewhile
from weakref import WeakKeyDictionary

from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.waits import is_in_event_loop
from importdiag.model.recording import Blocked, ProcessRecording

# It is asked for again with each slice of the parent's.
_times_at_work: WeakKeyDictionary[ProcessRecording, int] = WeakKeyDictionary()


class Activity(IntEnum):
    GONE = 0
    # Waiting to be given a task.
    IDLE = 1
    # Within a task, but waiting for someone else, as a rank does at a barrier.
    HELD_UP = 2
    AT_WORK = 3


def activity_at(process: ProcessRecording, time: int) -> Activity:
    if time > process.end:
        return Activity.GONE
    at = bisect_right(process.polls, time, key=lambda poll: poll.time)
    return activity_in(process.polls[at - 1].blocked if at else None)


def time_at_work(process: ProcessRecording) -> int:
    if process not in _times_at_work:
        gaps = pairwise(process.polls)
        away = sum(b.time - a.time for a, b in gaps if activity_in(a.blocked) < Activity.AT_WORK)
        _times_at_work[process] = process.end - process.start - away
    return _times_at_work[process]


def activity_in(blocked: Blocked | None) -> Activity:
    if blocked is None or blocked.kind not in ("lock", "socket", "listening", "pipe", "other"):
        return Activity.AT_WORK
    is_serving = blocked.kind != "socket" and is_in_event_loop(blocked.stack)
    is_serving = is_serving or is_in(blocked, "multiprocessing.managers", "serve_forever")
    if is_serving or blocked.kind == "listening" or is_waiting_for_a_task(blocked):
        return Activity.IDLE
    return Activity.HELD_UP


def is_idle_worker(process: ProcessRecording, blocked: Blocked | None) -> bool:
    return bool(process.worker and blocked and is_waiting_for_a_task(blocked))


def is_waiting_for_a_task(blocked: Blocked) -> bool:
    """As the workers of a pool or a DataLoader do. They all take tasks from such a queue."""
    return is_in(blocked, "multiprocessing.queues", "get")


def is_in(blocked: Blocked, module: str, function: str) -> bool:
    frames = takewhile(lambda frame: standard_module(frame.file), blocked.stack.python)
    return any(it.function == function and standard_module(it.file) == module for it in frames)
