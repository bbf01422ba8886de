"""Advice on CPU time that has no known cheap form, from how often and when it was asked for.

Samples cannot count calls. They can show several callers, and the source can show a loop.
"""

from __future__ import annotations

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.hot_spots import MANY_CALLERS
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import is_mostly
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.way import Way

LATER = "Do it on first use, or work it out beforehand and store the result."
EACH_LATER = "Do each on first use, or work the result out once and store it."
LESS_OFTEN = "If that repeats work, keep the result or do it less often."


def for_computing(case: Case, label: Label, line: Node | None) -> Remedy:
    way = label.way
    if way is None or label.kind not in ("python-hotspot", "native-call"):
        return Remedy("")
    if label.subject == "dataclasses":
        return Remedy("Each class compiles its methods. Define rarely used ones on first use.")
    if label.subject == "re" and not is_mostly(
        label.pieces, lambda piece: any(it.function == "_compile" for it in piece.stack.python)
    ):
        text = "The time goes in matching, not compiling."
        return Remedy(f"{text} If one match is slow, check the pattern for backtracking.")
    how_often = _how_often(case, way, line) if line else None
    if line and line.span:
        later = "Compile the patterns on first use." if label.subject == "re" else LATER
        if how_often:
            later = later if label.subject == "re" else EACH_LATER
            return Remedy(f"It runs during the import, {how_often}. {later}")
        modules = f" of each of {way.spread_over:,} modules" if way.spread_over else ""
        return Remedy(f"It runs during the import{modules}. {later}")
    if how_often:
        return Remedy(f"It runs {how_often}. {LESS_OFTEN}")
    if way.span:
        return Remedy(f"It runs during the import. {LATER}")
    if line and line.is_recursive:
        return Remedy(f"{line.function}() calls itself. If the arguments repeat, cache its result.")
    if line and case.loops_around(line):
        return Remedy("It runs in a loop. Take fewer turns, or do less in each.", cannot_wait=True)
    return Remedy("No cheaper form of this work is known.", cannot_wait=True)


def _how_often(case: Case, way: Way, line: Node) -> str | None:
    if (callers := way.callers.get(line.place, 0)) >= MANY_CALLERS:
        return f"for at least {callers:,} callers"
    loops = case.loops_around(line)
    if loops[1:] and loops[0] is line:
        return f"in a loop inside another at {case.place(*loops[1].place)}"
    # A loop that calls nothing is the work itself, and no sign that it is repeated.
    if loops[:1] == [line]:
        return "in a loop" if line is not way.end or way.stack.is_native else None
    return f"in the loop at {case.place(*loops[0].place)}" if loops else None
