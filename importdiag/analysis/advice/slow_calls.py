"""Well-known slow calls, each with a cheap form. benchmarks/slow_calls.py checks that it is one."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import field
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.timeline.slices import Slice, total_ms
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.way import Way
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


def slow_call_in(case: Case, node: Node) -> tuple[SlowCall, Node] | None:
    """With the line that makes the call, or the import. A library's use of itself is not one."""
    packages, path = {each.imports: each for each in slow_calls() if each.imports}, node.path_from()
    for line, callee in pairwise(path):
        if not line.is_editable or line.code.package == callee.code.package:
            continue
        if callee.imported and callee.imported.name in packages:
            return packages[callee.imported.name], line
        is_here = callee.frame and callee.span is node.span
        if callee.frame and is_here and (known := _entered_by(case.function_name(callee.frame))):
            return known, line
    return None


def cheap_form(case: Case, way: Way, pieces: Sequence[Slice]) -> Remedy | None:
    """None if most of the time is in no such call, or the call is in its cheap form already."""
    if not (found := slow_call_in(case, way.end)):
        return None
    known, line = found
    callee = way.end.path_from(line)[0]
    if not any(node.scope == callee.scope for node in way.nodes):
        return None
    if pattern := known.inside:
        inside = (
            piece
            for piece in pieces
            if any(re.match(pattern, case.function_name(frame)) for frame in piece.stack.python)
        )
        if total_ms(inside) < LEAST_SHARE_INSIDE * total_ms(pieces):
            return None
    attempts = [span for span in case.imports.spans if span.name == known.extension]
    is_lacking = bool(attempts) and all(span.error for span in attempts)
    lack = f" That needs a build with {known.extension}, which this one lacks." * is_lacking
    return Remedy(known.advice + lack, line)
