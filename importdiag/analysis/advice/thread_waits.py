"""The words for a wait for another thread, and for work that was followed into one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, pairwise

from importdiag.analysis.advice.exiting import thread_at_exit
from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, Wording
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import Slice, grouped, heaviest, is_mostly, total_ms
from importdiag.analysis.tree.way import Way
from importdiag.analysis.waits.threads import overlap
from importdiag.model.blocking import describe_blocked
from importdiag.model.stack import Stack
from importdiag.model.units import share

MOST_NAMED = 3
# A thread that was at work for less of a wait than this is not named.
AT_WORK_FROM = 0.1
# The share of a finding from which its waits for the GIL are named.
GIL_NAMED_FROM = 0.2
FOR_THE_GIL = "Start that thread after the imports, or move its work to a process."
FOR_ANY_THREAD = "Do not wait for that thread at start, but when its result is first needed."
# Of the standard library's threads, only a Timer waits on an event straight from run().
TIMER = ("threading.wait", "threading.run")
# By the standard library's function that the program waits in.
ADVICE_BY_WAY_OF_WAITING = {
    "threading.join": "Do not wait for that thread at start; join it when its result is needed.",
    "concurrent.futures._base.result": "It is a pool's task. Ask for its result on first use.",
    "concurrent.futures._base.__exit__": (
        "Leaving a pool's with block waits for all its tasks. Keep the pool, and ask for each "
        "result on first use."
    ),
    "queue.get": "Take from the queue on first use, or have that thread fill it sooner.",
}
# The same, for a wait that never ended.
UNENDED = {
    "queue.join": Wording(
        "for a queue's tasks", "That takes a task_done() for every item. See where one is missed."
    ),
    "threading._wait": Wording("at a barrier", "Too few have come. See which has not."),
    "threading.acquire": Wording("for a semaphore", "See which path never releases it."),
    "asyncio.base_events._run_once": Wording(
        "inside its event loop", "That keeps every task of the loop from running. Await it instead."
    ),
}


def unended_wait(case: Case, stack: Stack) -> Wording | None:
    return next(filter(None, (UNENDED.get(case.function_name(it)) for it in stack.python)), None)


def threads_at_work(case: Case, pieces: Sequence[Slice]) -> list[Slice]:
    """Of each other thread that worked during these waits, a slice of what it mostly did."""
    threads, start, end = case.threads, pieces[0].start, pieces[-1].end
    waiters = {it.thread for piece in pieces for it in (piece, piece.waiter) if it}
    found = []
    for thread in threads.others_alive(pieces[-1].thread, start, end):
        seen = (
            it for it in threads.during(thread, start, end) if it.blocked or it.state == "running"
        )
        work = [piece for piece in seen if not threads.is_parked(piece)]
        is_at_work = overlap(work, start, end) > AT_WORK_FROM * (end - start)
        if is_at_work and thread not in waiters and not threads.keeps_time(thread, start, end):
            by_line = grouped(work, lambda piece: piece.stack.python[:1] or None)
            found.append(max(next(iter(by_line.values()), work), key=lambda piece: piece.length))
    return sorted(found, key=lambda piece: piece.state != "running")


def named(case: Case, found: Sequence[Slice]) -> str:
    def in_words(piece: Slice) -> str:
        wait = None if case.threads.is_gil_wait(piece.blocked) else piece.blocked
        frames = (it for it in piece.stack.python if not standard_module(it.file))
        place = "".join(f" at {case.place(it.file, it.line)}" for it in islice(frames, 1))
        doing = describe_blocked(wait) if wait else "running"
        return f"{case.process.thread_name(piece.thread)}, {doing}{place}"

    more = [f"{len(found) - MOST_NAMED:,} more"] if found[MOST_NAMED:] else []
    return "; ".join([*map(in_words, found[:MOST_NAMED]), *more])


def thread_wording(case: Case, pieces: Sequence[Slice], way: Way) -> Wording:
    """For a wait on a lock that could not be followed into another thread."""
    at_work = threads_at_work(case, pieces)
    if is_mostly(pieces, lambda piece: case.threads.is_gil_wait(piece.blocked)):
        return Wording(f"{way.actor} waits for the GIL, held by another thread", FOR_THE_GIL)
    if is_mostly(pieces, lambda piece: _has_timed_out(case, piece, bool(at_work))):
        if TIMER in pairwise(map(case.function_name, way.stack.python)):
            return Wording(f"{way.actor} waits for a timer", "Shorten the timer, or remove it.")
        advice = "Nothing ended it before its time limit. Remove the wait, or shorten it."
        return Wording(f"{way.actor} waits on a lock or an event", advice)
    untold = f"Which one cannot be told. At work meanwhile: {named(case, at_work)}. "
    if heaviest(pieces, lambda piece: piece.stage) == "shutdown":
        title, advice = thread_at_exit(case, way.stack.python)
        return Wording(title, untold * bool(at_work) + advice)
    is_cut_short = case.stay and pieces[-1].end >= case.timeline[-1].end
    if is_cut_short and (known := unended_wait(case, way.stack)):
        return Wording(f"{way.actor} waits {known.title}", known.remedy)
    if case.process.most_threads == 1 and not case.process.threads:
        advice = "No other thread could release it. Remove the wait, or shorten it."
        return Wording(f"{way.actor} waits on a lock or an event", advice)
    if is_cut_short:
        advice = "Which thread is to end the wait is not known. See why none of the others has."
        if len(at_work) == 1:
            advice = f"Start with the only other thread at work: {named(case, at_work)}."
        return Wording(f"{way.actor} waits for another thread", advice)
    called = (case.function_name(frame) for frame in reversed(way.stack.python))
    advice = next(filter(None, map(ADVICE_BY_WAY_OF_WAITING.get, called)), FOR_ANY_THREAD)
    return Wording(f"{way.actor} waits for another thread", untold * bool(at_work) + advice)


def _has_timed_out(case: Case, piece: Slice, has_candidates: bool) -> bool:
    """The hooks would have seen who released a lock of Python's, and the sampler who worked."""
    blocked, polls = piece.blocked, case.process.polls_of(piece.thread)
    would_be_seen = case.process.has_hooks or (case.process.has_looks and not has_candidates)
    if not (blocked and blocked.has_time_limit and would_be_seen):
        return False
    is_cut_short = case.stay and polls[-1].blocked is blocked
    return not (blocked.stack.is_native or is_cut_short)


def on_the_gil(case: Case, label: Label) -> str:
    """Empty unless much of the time is this thread's wait for another that holds it."""
    held_up = [piece for piece in label.pieces if piece.gil_holder not in (None, piece.thread)]
    if (held_up_ms := total_ms(held_up)) <= GIL_NAMED_FROM * label.ms:
        return ""
    holder = case.process.thread_name(heaviest(held_up, lambda piece: piece.gil_holder) or 0)
    return f"{share(held_up_ms, label.ms)} of it is waiting for the GIL, which {holder} holds."


def for_other_thread(case: Case, label: Label) -> Remedy | None:
    """For another thread's work, where what matters is how that came to hold the program up."""
    pieces = label.pieces
    if not is_mostly(pieces, lambda piece: piece.waiter):
        return None
    if is_mostly(pieces, lambda piece: piece.gil_holder == piece.thread):
        remedy = f"Another thread waits for the GIL meanwhile. {FOR_THE_GIL}"
        return Remedy(remedy, title=f"{label.title}, holding the GIL")
    if is_mostly(pieces, lambda piece: piece.stage == "shutdown" and piece.side != "system"):
        waiting = heaviest(pieces, lambda piece: piece.waiter and piece.waiter.stack.python)
        title, remedy = thread_at_exit(case, waiting or ())
        return Remedy(remedy, title=f"{title}, in which {label.title}")
    return None
