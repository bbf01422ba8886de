"""The one test of what is idle, for threads and processes alike."""

from __future__ import annotations

from collections.abc import Collection
from enum import IntEnum
from itertools import takewhile

from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.waits import is_for_the_gil, is_in_event_loop
from importdiag.model.blocking import WRITES
from importdiag.model.machine import Machine
from importdiag.model.recording import Blocked
from importdiag.model.stack import Stack

# Where the workers of a pool or a DataLoader, and multiprocessing's helpers, wait to be asked.
AWAITS_A_TASK = (
    "multiprocessing.queues.get", "multiprocessing.managers.serve_forever",
    "multiprocessing.resource_tracker.main", "multiprocessing.forkserver.main",
    "multiprocessing.pool.worker", "concurrent.futures.thread._worker",
)  # fmt: skip
# These threads only pass on what others do.
RELAYS = (
    *(f"multiprocessing.pool._handle_{what}" for what in ("tasks", "workers", "results")),
    "multiprocessing.queues._feed", "concurrent.futures.process.run",
)  # fmt: skip
# A rank that waits in one of these is waiting for its peers, even where it sleeps.
MEETS_OTHER_RANKS = ("/torch/distributed/distributed_c10d.py", "/torch/distributed/rendezvous.py")


class Activity(IntEnum):
    GONE = 0
    # Waiting to be given something to do.
    IDLE = 1
    # Within a task, but waiting for someone else, as a rank does at a barrier.
    HELD_UP = 2
    AT_WORK = 3


def activity_in(blocked: Blocked | None, machine: Machine) -> Activity:
    if blocked is None or (blocked.kind == "lock" and is_for_the_gil(blocked, machine)):
        return Activity.AT_WORK
    if meets_other_ranks(blocked.stack):
        return Activity.HELD_UP
    if blocked.kind in ("listening", "input") or (
        is_in(blocked.stack, RELAYS) and blocked.call not in WRITES
    ):
        return Activity.IDLE
    if blocked.kind not in ("lock", "socket", "pipe", "other"):
        return Activity.AT_WORK
    is_serving = blocked.kind != "socket" and is_in_event_loop(blocked.stack)
    is_idle = (is_serving or is_in(blocked.stack, AWAITS_A_TASK)) and not blocked.module_lock
    return Activity.IDLE if is_idle else Activity.HELD_UP


def meets_other_ranks(stack: Stack) -> bool:
    return any(frame.file.endswith(MEETS_OTHER_RANKS) for frame in stack.python)


def awaits_its_parent(blocked: Blocked | None) -> bool:
    """As the workers of a pool or a DataLoader do. They all take tasks from such a queue."""
    return blocked is not None and is_in(blocked.stack, ["multiprocessing.queues.get"])


def is_in(stack: Stack, functions: Collection[str]) -> bool:
    """Whether the program's innermost call into the standard library has got to one of them."""
    frames = takewhile(lambda frame: standard_module(frame.file), stack.python)
    return any(f"{standard_module(it.file)}.{it.function}" in functions for it in frames)
