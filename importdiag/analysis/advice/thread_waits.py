"""The words for a wait for another thread, and for work that was followed into one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from importdiag.analysis.advice.exiting import thread_at_exit
from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.following.candidates import Candidate, candidates, in_words, on_own_locks
from importdiag.analysis.labels.label import Label, Wording
from importdiag.analysis.timeline.slices import Slice, heaviest, is_mostly, total_ms
from importdiag.analysis.tree.way import Way
from importdiag.model.units import share

MOST_NAMED = 3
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


def threads_at_work(case: Case, pieces: Sequence[Slice]) -> list[Candidate]:
    """Other than those that were themselves waiting for these slices' thread."""
    thread = heaviest(pieces, lambda piece: piece.thread) or case.process.main_thread
    waiters = {piece.waiter.thread for piece in pieces if piece.waiter}
    found = candidates(case.threads, thread, pieces[0].start, pieces[-1].end)
    return [candidate for candidate in found if candidate.thread not in waiters]


def named(case: Case, found: Sequence[Candidate]) -> str:
    more = [f"{len(found) - MOST_NAMED:,} more"] if found[MOST_NAMED:] else []
    first = (in_words(case.threads, candidate) for candidate in found[:MOST_NAMED])
    return "; ".join([*first, *more])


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
    if case.process.most_threads == 1 and not case.process.threads:
        advice = "No other thread could release it. Remove the wait, or shorten it."
        return Wording(f"{way.actor} waits on a lock or an event", advice)
    if case.process.threads_at_stop and pieces[-1].end >= case.timeline[-1].end:
        return Wording(f"{way.actor} waits for another thread", _for_a_hang(case, pieces, at_work))
    called = (case.function_name(frame) for frame in reversed(way.stack.python))
    advice = next(filter(None, map(ADVICE_BY_WAY_OF_WAITING.get, called)), FOR_ANY_THREAD)
    return Wording(f"{way.actor} waits for another thread", untold * bool(at_work) + advice)


def _for_a_hang(case: Case, pieces: Sequence[Slice], at_work: Sequence[Candidate]) -> str:
    threads, since = case.process.threads, pieces[0].start
    ended = [number for number, thread in threads.items() if (thread.finished or 0) > since]
    names = ", ".join(map(case.process.thread_name, ended[-MOST_NAMED:]))
    living = [candidate for candidate in at_work if candidate.thread not in ended]
    stuck = on_own_locks(case.threads, pieces[-1].thread, case.own.has)
    sentences = [
        "Which one cannot be told.",
        f"Waiting for a lock too: {named(case, stuck)}." * bool(stuck),
        f"Ended meanwhile, perhaps by an error: {names}." * bool(ended),
        f"Still at work: {named(case, living)}." * bool(living),
        "See which of them should end the wait." if stuck or ended or living else "All are idle.",
    ]
    return " ".join(filter(None, sentences))


def _has_timed_out(case: Case, piece: Slice, has_candidates: bool) -> bool:
    """The hooks would have seen who released a lock of Python's, and the sampler who worked."""
    blocked, polls = piece.blocked, case.process.polls_of(piece.thread)
    would_be_seen = case.process.has_hooks or (case.process.has_looks and not has_candidates)
    if not (blocked and blocked.has_time_limit and would_be_seen):
        return False
    is_cut_short = case.process.threads_at_stop and polls[-1].blocked is blocked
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
