"""Well-known slow calls, each with a cheap form. benchmarks/slow_calls.py checks that it is one."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import field
from functools import cache, lru_cache
from pathlib import Path

from importdiag.analysis.case import Case
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import Slice, total_ms
from importdiag.analysis.tree.routes import Leg, Spot
from importdiag.model.dataclass import dataclass
from importdiag.model.json_forms.codec import decode

# The cheap form is advised if it would replace this share of the time.
LEAST_SHARE_INSIDE = 0.25


@dataclass(frozen=True)
class Rewrite:
    """An expression and its cheap form. A and B stand for any, and N for a number from 0 up."""

    slow: str
    cheap: str


@dataclass(frozen=True)
class SlowCall:
    name: str
    # A pattern for the function, with its module, by which the library is entered.
    calls: str
    advice: str
    source: str
    # The benchmark: two expressions of the same value.
    setup: str
    slow: str
    cheap: str
    is_once_per_process: bool = False
    # A package whose import is slow for the same reason.
    imports: str | None = None
    # A pattern for the modules or functions that the cheap form avoids, if the call has other work.
    inside: str | None = None
    # The extension module that the cheap form needs.
    extension: str | None = None
    # The edits that `whatif` can make by itself, and the module that they need.
    rewrites: list[Rewrite] = field(default_factory=list, compare=False)
    rewrites_need: str | None = None
    # What a person must check, unless the edits cannot change what a program does.
    condition: str | None = None


@cache
def slow_calls() -> list[SlowCall]:
    return decode(list[SlowCall], json.loads(Path(__file__).with_suffix(".json").read_bytes()))


@lru_cache(maxsize=8192)
def _entered_by(function: str) -> SlowCall | None:
    return next((each for each in slow_calls() if re.fullmatch(each.calls, function)), None)


def slow_call_in(case: Case, innermost: Leg) -> tuple[SlowCall, Spot] | None:
    """With the line that makes the call, or the import. A library's use of itself is not one."""
    packages = {each.imports: each for each in slow_calls() if each.imports}
    package_of, frames = case.routes.package_of, innermost.frames
    for leg in reversed(list(innermost.outwards())):
        span = leg.importing
        if span and span.name in packages and span.asked_by and span.asked_by[0] in leg.frames:
            return packages[span.name], Spot(leg, leg.frames.index(span.asked_by[0]))
    for depth in range(len(frames) - 1, 0, -1):
        caller, callee = frames[depth], frames[depth - 1]
        known = _entered_by(case.function_name(callee))
        if known and not standard_module(caller.file) and package_of(caller) != package_of(callee):
            return known, Spot(innermost, depth)
    return None


def cheap_form(case: Case, known: SlowCall, pieces: Sequence[Slice]) -> str | None:
    """None if the call is in its cheap form already."""
    if pattern := known.inside:
        inside = (
            piece
            for piece in pieces
            if any(re.match(pattern, case.function_name(frame)) for frame in piece.stack.python)
        )
        if total_ms(inside) < LEAST_SHARE_INSIDE * total_ms(pieces):
            return None
    attempts = [span for span in case.imports.spans if span.name == known.extension]
    if attempts and all(span.error for span in attempts):
        return f"{known.advice} That needs a build with {known.extension}, which this one lacks."
    return known.advice
