"""Names what a line called, from its source and the frame that was seen beneath it."""

from __future__ import annotations

import builtins
from collections import Counter
from collections.abc import Iterable, Sequence

from importdiag.analysis.case import Case, heaviest
from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.tree.routes import Spot
from importdiag.model.imports import package_of
from importdiag.model.stack import Frame

CONSTRUCTORS = ("__init__", "__new__", "__call__", "__init_subclass__")
QUICK_BUILTINS = ("range", "len", "open", "print", "enumerate", "zip", "isinstance", "getattr")


def usual_spot(spots: dict[Slice, Spot]) -> Spot:
    """Of one line's spots, one with what that line did for most of the time."""

    time_by_spot: Counter[Spot] = Counter()
    for piece, spot in spots.items():
        time_by_spot[spot] += piece.length
    first: dict[object, Spot] = {}
    time_by_activity: Counter[Spot] = Counter()
    for spot, time in time_by_spot.items():
        imported, callee = spot.imported, spot.callee
        activity = imported.name if imported else callee and (callee.file, callee.function)
        time_by_activity[first.setdefault(activity, spot)] += time
    return max(time_by_activity, key=time_by_activity.__getitem__)


def call_name(
    case: Case, spot: Spot, pieces: Iterable[Slice] = (), may_read_source: bool = True
) -> str | None:
    """`pieces` are the line's time. They tell calls apart that leave no Python frame."""
    if spot.imported:
        return spot.imported.name
    facts = case.sources.line(*spot.place) if may_read_source else None
    if facts is None:
        return None
    if facts.uses and not facts.calls and spot.leg.importing:
        return spot.leg.importing.name
    if spot.callee and not spot.callee.function.startswith("<"):
        return _of_python_call(case, facts.calls, spot.callee)
    return _of_frameless_call(case, facts.calls, pieces)


def _of_python_call(case: Case, calls: Sequence[str], callee: Frame) -> str | None:
    module = case.modules.of(callee.file)
    named = [name for name in calls if not hasattr(builtins, name)]
    candidates = (
        *(name for name in calls if name.rpartition(".")[2] == callee.function),
        *(name for name in named if package_of(name) == package_of(module)),
        *(name for name in named if callee.function in CONSTRUCTORS and _is_class(name)),
        *(named if len(named) == 1 else ()),
    )
    if not (name := next(iter(candidates), ".")).startswith("."):
        return name
    # The line does not spell it out: it is a method of some expression, a property or an operator.
    name = case.function_name(callee)
    is_telling = all(map(str.isidentifier, name.split("."))) and callee.function not in CONSTRUCTORS
    return name if is_telling else None


def _of_frameless_call(case: Case, calls: Sequence[str], pieces: Iterable[Slice]) -> str | None:
    """Of several, only one that a system call or a native function is named after."""
    calls = [name for name in calls if name not in QUICK_BUILTINS]
    if len(calls) > 1:
        usual = heaviest(pieces, lambda it: (it.stack.foreign, it.blocked and it.blocked.call))
        foreign, system_call = usual or ((), None)
        symbols = filter(None, map(case.recording.machine.name_of, foreign))
        # Up to Python 3.10, time.sleep is a select.
        seen = " ".join([(system_call or "").replace("select", "select sleep"), *symbols]).lower()
        calls = [name for name in calls if name.rpartition(".")[2].lower() in seen]
    return calls[0] if len(calls) == 1 and not calls[0].startswith(".") else None


def _is_class(name: str) -> bool:
    return name.rpartition(".")[2][:1].isupper()
