"""Advice on work that has no known cheap form: whether it was done once or many times."""

from __future__ import annotations

from importdiag.analysis.advice.fix_lines import Fix, count_callers
from importdiag.analysis.case import Case

ON_FIRST_USE = "Do this work on first use, or cache its result."
MANY_CALLERS = 3
# How many callers are searched for a loop.
MOST_CALLERS_READ = 3


def repetition_advice(case: Case, fix: Fix | None) -> str:
    if fix is None:
        return ON_FIRST_USE
    once = "Do it once and keep the result, or do each on first use."
    if (callers := count_callers(fix)) >= MANY_CALLERS:
        return f"It runs many times, for at least {callers:,} callers. {once}"
    spot = fix.spot
    frames = spot.leg.frames[spot.depth :][:MOST_CALLERS_READ]
    facts = [case.sources.line(frame.file, frame.line) for frame in frames]
    # A loop that calls nothing is the work itself, and no sign that it is repeated.
    is_call = spot.callee is not None or any(piece.stack.is_native for piece in fix.spots)
    if any(each and each.is_in_loop for each in facts[0 if is_call else 1 :]):
        return f"It runs many times, in a loop. {once}"
    if None in facts or callers > 1:
        return ON_FIRST_USE
    return "It was seen once. Do it on first use, or work it out beforehand and store the result."
