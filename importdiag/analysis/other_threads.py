"""What the other threads were doing while the main one waited on a lock."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.ledger.timeline import Slice
from importdiag.analysis.module_names import standard_module
from importdiag.model.blocking import describe_blocked
from importdiag.model.recording import ThreadState
from importdiag.model.stack import Frame

# A pool's threads spin for a while after their start, with no stack to be seen. A look that finds
# a stack or a blocking call counts for this many of those.
WEIGHT_OF_A_CLEAR_LOOK = 10
MOST_NAMED = 3


def thread_evidence(case: Case, slices: Sequence[Slice]) -> list[str]:
    return [f"A thread was {doing}." for doing in other_threads_doing(case, slices)]


def busiest_thread(slices: Sequence[Slice]) -> tuple[Frame, ...]:
    """The stack that was seen most often in a thread that was not idle."""
    waits = dict.fromkeys(each.blocked for each in slices if each.blocked)
    threads = (thread for wait in waits for thread in wait.other_threads if not _is_idle(thread))
    stacks = Counter(thread.stack.python for thread in threads if thread.stack.python)
    return max(stacks, key=stacks.__getitem__, default=())


def _is_idle(thread: ThreadState) -> bool:
    return thread.blocked is not None and thread.blocked.kind in ("lock", "listening")


def other_threads_doing(case: Case, slices: Sequence[Slice]) -> list[str]:
    """Most often seen first. Threads that wait on a lock or for a client are idle, and left out."""
    seen: Counter[str] = Counter()
    for blocked in dict.fromkeys(each.blocked for each in slices if each.blocked):
        for thread in blocked.other_threads:
            if _is_idle(thread):
                continue
            frames = [frame for frame in thread.stack.python if not standard_module(frame.file)]
            if frames:
                place = f"{frames[0].function} ({os.path.basename(frames[0].file)})"
            elif thread.stack.foreign:
                place = case.recording.machine.symbol(thread.stack.foreign[0])
            else:
                place = f"thread {thread.name!r}"
            weight = WEIGHT_OF_A_CLEAR_LOOK if thread.stack.python or thread.blocked else 1
            state = describe_blocked(thread.blocked) if thread.blocked else "running"
            seen[f"{state} in {place}"] += weight
    return [doing for doing, _ in seen.most_common(MOST_NAMED)]
