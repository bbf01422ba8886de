"""Names what a line called, from its source and the frame that was seen beneath it."""

from __future__ import annotations

import builtins
from collections.abc import Sequence

from importdiag.analysis.case import Case, heaviest
from importdiag.analysis.ledger.timeline import Slice
from importdiag.analysis.lines.routes import Spot
from importdiag.model.imports import package_of
from importdiag.model.source_facts import LineFacts
from importdiag.model.stack import Frame

CONSTRUCTORS = ("__init__", "__new__", "__call__", "__init_subclass__")


def usual_spot(spots: dict[Slice, Spot]) -> Spot:
    """Of one line's spots, one with what that line did for most of the time."""

    def activity(piece: Slice) -> tuple[object, ...]:
        spot = spots[piece]
        if spot.imported:
            return ("import", spot.imported.name)
        return (spot.callee.file, spot.callee.function) if spot.callee else ()

    most = heaviest(spots, activity)
    return next(spot for piece, spot in spots.items() if activity(piece) == most)


def call_name(case: Case, spot: Spot, may_read_source: bool = True) -> str | None:
    if spot.imported:
        return spot.imported.name
    facts = case.sources.line(*spot.place) if may_read_source else None
    if facts is None:
        return None
    if facts.uses and not facts.calls and spot.leg.importing:
        return spot.leg.importing.name
    return _among(case, facts, spot.callee)


def _among(case: Case, facts: LineFacts, callee: Frame | None) -> str | None:
    # A built-in such as `len` or `open` is seldom the costly one of several.
    calls: Sequence[str] = sorted(facts.calls, key=lambda name: hasattr(builtins, name))
    if callee is None or callee.function.startswith("<"):
        return next((name for name in calls if not name.startswith(".")), None)
    module = case.modules.of(callee.file)
    named = [name for name in calls if not hasattr(builtins, name)]
    candidates = (
        *(name for name in calls if name.rpartition(".")[2] == callee.function),
        *(name for name in named if package_of(name) == package_of(module)),
        *(name for name in named if callee.function in CONSTRUCTORS and _is_class(name)),
        *named[:1],
    )
    # With no call on the line, it was a property, an operator or a loop over a generator.
    name = next(iter(candidates), ".")
    is_function = callee.function.isidentifier() and all(map(str.isidentifier, module.split(".")))
    return (
        name if not name.startswith(".") else f"{module}.{callee.function}" if is_function else None
    )


def _is_class(name: str) -> bool:
    return name.rpartition(".")[2][:1].isupper()
