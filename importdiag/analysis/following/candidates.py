"""The threads that a wait may have been for, where nothing shows which it was."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from importdiag.analysis.following.threads import Threads, overlap
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import MAJORITY, Slice
from importdiag.analysis.timeline.waits import LOOP_CALLS
from importdiag.model.blocking import describe_blocked
from importdiag.model.paths import basename
from importdiag.model.recording import Blocked, ProcessRecording

JOINING_MODULES = ("threading", "concurrent.futures._base")
JOINING_FUNCTIONS = ("join", "_shutdown", "result", "as_completed")
FRAMES_OF_A_JOIN = 4
# A thread that was at work for less of a wait than this is no candidate.
AT_WORK_FROM = 0.1


class Candidate(NamedTuple):
    thread: int
    # A slice that shows what it mostly did.
    usual: Slice
    running: int


def candidates(threads: Threads, waiter: int, start: int, end: int) -> list[Candidate]:
    """The busiest first. Idle threads are left out, and so are those that only keep time."""
    found = []
    for thread in threads.others_alive(waiter, start, end):
        slices = [it for it in threads.during(thread, start, end) if _is_work(threads, it)]
        if sum(overlap(piece, start, end) for piece in slices) > AT_WORK_FROM * (end - start):
            running = sum(overlap(it, start, end) for it in slices if it.state == "running")
            found.append(Candidate(thread, _usual(slices, start, end), running))
    return sorted(found, key=lambda candidate: -candidate.running)


def _is_work(threads: Threads, piece: Slice) -> bool:
    """A thread that only keeps time, as tqdm's monitor does, waits on an event with a limit."""
    if piece.blocked and piece.blocked.kind == "lock":
        return piece.cause != "wait" or threads.is_gil_wait(piece.blocked)
    is_unknown = piece.cause == "unattributed" or (piece.state == "blocked" and not piece.blocked)
    return not (is_unknown or threads.is_idle(piece))


def _usual(slices: Sequence[Slice], start: int, end: int) -> Slice:
    times: Counter[object] = Counter()
    first: dict[object, Slice] = {}
    # Without the native hooks, no slice has a stack.
    for piece in [it for it in slices if it.stack.python] or slices:
        is_waiting = piece.blocked is not None and piece.blocked.kind != "lock"
        key = is_waiting, piece.stack.body
        times[key] += overlap(piece, start, end)
        if key not in first or (first[key].blocked and not piece.blocked):
            first[key] = piece
    return first[max(times, key=times.__getitem__)]


def on_own_locks(threads: Threads, waiter: int, is_own: Callable[[str], bool]) -> list[Candidate]:
    """Those that own code left waiting for ever on a plain lock, as in a deadlock."""
    last = (piece for it in threads.ids if it != waiter for piece in threads.timeline(it)[-1:])
    return [
        Candidate(piece.thread, piece, 0)
        for piece in last
        if piece.blocked and piece.blocked.kind == "lock" and threads.is_idle(piece)
        if piece.stack.python and is_own(piece.stack.python[0].file)
    ]


def only_candidate(
    threads: Threads, waiter: int, blocked: Blocked, start: int, end: int
) -> int | None:
    """For a wait that never ended. Only a join or a pool's task is surely for some thread."""
    frames = blocked.stack.python[:FRAMES_OF_A_JOIN]
    is_join = any(
        it.function in JOINING_FUNCTIONS and standard_module(it.file) in JOINING_MODULES
        for it in frames
    )
    if not (is_join or blocked.call in LOOP_CALLS):
        return None
    alive = list(filter(threads.is_python, threads.others_alive(waiter, end - 1, end)))
    if is_join and len(alive) == 1:
        return alive[0]
    if is_join and (held_up := awaiting_imports_of(threads.process, waiter)):
        return held_up[0]
    at_work = [it for it in candidates(threads, waiter, start, end) if it.thread in alive]
    if len(at_work) != 1:
        return None
    return at_work[0].thread if is_join or _is_a_loops_task(threads, at_work[0], start) else None


def awaiting_imports_of(process: ProcessRecording, importer: int) -> list[int]:
    """The threads that, in the end, waited for an import which that thread had not finished."""
    waits = {it.thread: it.blocked.module_lock for it in process.threads_at_stop if it.blocked}
    spans = process.spans if any(waits.values()) else ()
    names = {span.name for span in spans if span.thread == importer and not span.ended}
    return [thread for thread, module in waits.items() if thread != importer and module in names]


def _is_a_loops_task(threads: Threads, candidate: Candidate, start: int) -> bool:
    """An event loop names its pool's threads. One that has served many tasks is a server's."""
    name = threads.process.thread_name(candidate.thread)
    slices = threads.during(candidate.thread, start, threads.process.end)
    idle = sum(piece.length for piece in slices if threads.is_idle(piece))
    is_one_task = idle < MAJORITY * sum(piece.length for piece in slices)
    return name.startswith(("asyncio_", "uvloop_")) and is_one_task


def in_words(threads: Threads, candidate: Candidate) -> str:
    piece = candidate.usual
    is_waiting = piece.blocked and not threads.is_gil_wait(piece.blocked)
    doing = describe_blocked(piece.blocked) if piece.blocked and is_waiting else "running"
    frames = (it for it in piece.stack.python if not standard_module(it.file))
    if frame := next((it for it in frames if not it.function.startswith("<")), None):
        doing += f" in {frame.function} at {basename(frame.file)}:{frame.line}"
    return f"{threads.process.thread_name(candidate.thread)}, {doing}"
