"""The words for a wait on a lock, which depend on what the other thread is."""

from __future__ import annotations

from collections.abc import Sequence

from importdiag.analysis.advice.exiting import thread_at_exit
from importdiag.analysis.blame import Site
from importdiag.analysis.case import Case, Wording, heaviest
from importdiag.analysis.ledger.timeline import MAJORITY, Slice, total_ms
from importdiag.analysis.ledger.waits import is_for_the_gil
from importdiag.analysis.other_threads import other_threads_doing

FOR_ANY_THREAD = "Do not wait for that thread at start, but when its result is first needed."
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


def thread_wording(case: Case, slices: Sequence[Slice], site: Site) -> Wording:
    doing = other_threads_doing(case, slices)
    other = ", ".join(["another thread", *doing[:1]])
    for_the_gil = (each for each in slices if is_for_the_gil(each.stack, case.recording.machine))
    if total_ms(for_the_gil) > MAJORITY * total_ms(slices):
        advice = "Start that thread after the imports, or move its work to a process."
        return Wording(f"{site.actor} waits for the GIL, held by {other}", advice)
    if heaviest(slices, lambda each: each.stage) == "shutdown":
        return thread_at_exit(case, site.stack.python, other)
    if case.process.most_threads == 1 and not doing:
        advice = "No other thread could release it. Remove the wait, or shorten it."
        return Wording(f"{site.actor} waits on a lock or an event", advice)
    called = (case.function_name(frame) for frame in reversed(site.stack.python))
    advice = next(filter(None, map(ADVICE_BY_WAY_OF_WAITING.get, called)), FOR_ANY_THREAD)
    return Wording(f"{site.actor} waits for {other}", advice)
