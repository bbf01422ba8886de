"""Where the target was when a timeout or Ctrl-C stopped it, or where a running one stays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile, groupby, pairwise, takewhile

from importdiag.analysis.case import Case
from importdiag.analysis.following.activity import is_idle_worker
from importdiag.analysis.following.candidates import awaiting_imports_of
from importdiag.analysis.following.rest import at_rest, is_idle_helper
from importdiag.analysis.following.roles import is_helper
from importdiag.analysis.labels.label import Label
from importdiag.analysis.libraries import library_of
from importdiag.analysis.timeline.slices import Slice, heaviest, total_ms
from importdiag.analysis.timeline.waits import is_between_processes, is_for_the_gil
from importdiag.analysis.tree.way import way_at, way_of
from importdiag.model.blocking import describe_blocked
from importdiag.model.paths import basename
from importdiag.model.recording import Blocked, ThreadState
from importdiag.model.report import Mechanism, Thread
from importdiag.model.stack import Address, Frame, Stack

DEADLOCKED_AFTER_MS = 500
# A loop is taken to be still going if its line was seen within this many of its longest turns.
TURNS_OF_GRACE = 2
# A running process that moved on later in the time for which it was watched is not stuck.
STUCK_FROM_SHARE = 0.8


def stuck_slices(case: Case) -> list[Slice]:
    """The end of the timeline, for as long as it has been on one line or in one loop."""
    if not case.timeline:
        return []
    if case.process.is_seen_from_outside:
        stuck = _last_stay(case) if case.process.threads_at_stop and not _is_idle(case) else []
        is_stuck = total_ms(stuck) > STUCK_FROM_SHARE * total_ms(case.timeline)
        return _from_the_deadlock(case, stuck) if is_stuck else []
    has_exited = case.process.end < case.recording.processes[0].end
    was_stopped = case.recording.status in ("timeout", "interrupted") and not has_exited
    if not was_stopped or is_idle_helper(case, case.timeline[-1]):
        return []
    return _from_the_deadlock(case, _last_stay(case))


def _from_the_deadlock(case: Case, stuck: list[Slice]) -> list[Slice]:
    """A function may work for long before it deadlocks, all on one line of the module's body."""
    if not (stuck and _is_deadlocked(case, stuck)):
        return stuck
    return list(dropwhile(lambda piece: piece.blocked is not stuck[-1].blocked, stuck))


def _is_idle(case: Case) -> bool:
    """A helper of multiprocessing's, a worker with no task or a server waits as it should."""
    blocked = case.process.threads_at_stop[0].blocked
    return is_idle_worker(case.process, blocked) or is_helper(case.process) or at_rest(case)


def _last_stay(case: Case) -> list[Slice]:
    last = case.timeline[-1]

    def is_in_same_body(piece: Slice) -> bool:
        is_retried = piece.owner is not None and piece.owner.error is not None
        return piece.stage == last.stage and (piece.owner is last.owner or is_retried)

    tail = list(takewhile(is_in_same_body, reversed(case.timeline)))[::-1]
    seen = [piece for piece in tail if piece.owner is last.owner and _was_seen_on_its_line(piece)]
    stays = [list(run) for _, run in groupby(seen, key=lambda piece: piece.stack.body)]
    moved_on = [piece.end for piece in tail if piece.owner is not last.owner]
    start = max([0, *moved_on[-1:], *(stay[-1].end for stay in stays[-2:-1])])
    by_line: dict[Frame | None, list[list[Slice]]] = defaultdict(list)
    for stay in stays:
        by_line[stay[0].stack.body].append(stay)
    for on_line in by_line.values():
        turns = [later[0].start - earlier[0].start for earlier, later in pairwise(on_line)]
        if turns and last.end - on_line[-1][0].start <= TURNS_OF_GRACE * max(turns):
            start = min(start, on_line[0][0].start)
    return [piece for piece in tail if piece.start >= start]


def _was_seen_on_its_line(piece: Slice) -> bool:
    """Other slices borrow the stack of a later sample."""
    is_sampled = piece.sample is not None and piece.sample.time == piece.end
    return piece.stack.body is not None and (is_sampled or piece.blocked is not None)


def describe(case: Case, stuck: list[Slice], cause: Label | None) -> Label:
    span, stack = stuck[-1].owner, way_of(case.tree, stuck).stack
    if not stack.python and case.process.threads_at_stop:
        frames = case.process.threads_at_stop[0].stack.python
        body = next((at for at, frame in enumerate(frames) if frame.is_body), len(frames))
        stack = Stack(frames[: body + 1], stack.native)
    way = way_at(case.tree, span, stack)
    (blocked,) = heaviest(stuck, lambda piece: (piece.blocked,)) or (None,)
    state = describe_blocked(blocked) if blocked else "running"
    where = f"importing {way.module}" if way.span else "in the program"
    lead, title = "stopped while ", f"stopped while {where}, {state}"
    remedy = "It was still at work. Run it again with a longer --timeout to see the whole start."
    if case.process.is_seen_from_outside:
        lead, title = "", f"still {where}, {state}"
        remedy = "Watch it again, or for a longer --timeout, to see whether it moves on."
    label = Label("hang", stuck, way, title, remedy, knows_of_exit=True, is_stuck=True)

    if held_up := _held_up_by_the_import(case):
        module, asker = held_up.module_lock, held_up.stack.python[0]
        label.title = f"the import of {module} waits for a thread that imports {module} too"
        label.subject = module
        label.remedy = (
            f"That is a deadlock: {case.place(asker.file, asker.line)} cannot go on until the "
            "import has ended. Wait for the thread after the import, or import nothing there."
        )
    elif _is_deadlocked(case, stuck):
        loading = next(filter(None, map(library_of, reversed(stuck))), None)
        place = f"a constructor of {basename(loading)}" if loading else way.actor
        label.title = f"{place} waits on a lock that no thread is going to release"
        label.subject, label.mechanism = "futex", Mechanism.IDLE
        label.remedy = "This looks like a deadlock. Whoever mends it needs the threads' stacks."
        if loading:
            label.remedy += (
                " A constructor holds the loader's lock, so it must not wait for threads."
            )
    elif cause:
        inner = cause.way or way
        stack = Stack(stack.python or inner.stack.python, inner.stack.native or stack.native)
        return replace(
            cause,
            pieces=stuck,
            way=replace(inner, span=span, stack=stack),
            title=lead + cause.title,
            evidence=[f"The time is of the kind {cause.kind}.", *cause.evidence],
            child_kind=None,
            is_stuck=True,
        )
    return label


def _held_up_by_the_import(case: Case) -> Blocked | None:
    """Another thread's wait for one of the main thread's imports, while that waits on a lock."""
    waits = {thread.thread: thread.blocked for thread in case.process.threads_at_stop}
    main = waits.get(case.process.main_thread)
    if not main or main.kind != "lock" or main.has_time_limit:
        return None
    held_up = map(waits.get, awaiting_imports_of(case.process, case.process.main_thread))
    return next((blocked for blocked in held_up if blocked and blocked.stack.python), None)


def _is_deadlocked(case: Case, stuck: list[Slice]) -> bool:
    """Every thread waits on a lock, and the main thread has been in that one call throughout."""
    threads, last = case.process.threads_at_stop, stuck[-1]
    if not (threads and last.blocked) or last.cause == "subprocess":
        return False
    in_last = total_ms(piece for piece in stuck if piece.blocked is last.blocked)
    all_wait = all(_waits_for_ever(case, thread) for thread in threads)
    return all_wait and in_last > DEADLOCKED_AFTER_MS


def _waits_for_ever(case: Case, thread: ThreadState) -> bool:
    """A wait for the GIL has a time limit, but is only begun again."""
    blocked = thread.blocked
    if not (blocked and blocked.kind == "lock") or is_between_processes(thread.stack):
        return False
    return not blocked.has_time_limit or is_for_the_gil(blocked, case.recording.machine)


def thread_rows(case: Case) -> list[Thread]:
    rows = []
    for thread in case.process.threads_at_stop:
        # A stack that faulthandler wrote comes with no thread id, and so with no state.
        state = "running" if thread.thread else "unknown"
        state = describe_blocked(thread.blocked) if thread.blocked else state
        native = [_frame_name(case, address) for address in _telling_frames(thread.stack)]
        recorded = case.process.threads.get(thread.thread)
        name = (recorded and recorded.name) or thread.name
        rows.append(Thread(thread.thread, name, state, list(thread.stack.python), native))
    return rows


def _telling_frames(stack: Stack) -> Iterator[Address]:
    """Of a run of frames in the interpreter or a runtime, the one that was called is enough."""
    for role, run in groupby(stack.native, key=lambda address: address.role):
        addresses = list(run)
        yield from addresses if role == "library" else addresses[-1:]


def _frame_name(case: Case, address: Address) -> str:
    machine = case.recording.machine
    name = machine.name_of(address)
    return f"{name} ({basename(address.library)})" if name else machine.symbol(address)
