"""Names what a line called, from its source and the frames that were seen beneath it."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterable, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.timeline.slices import Slice, heaviest
from importdiag.analysis.tree.nodes import Node, import_made_by
from importdiag.model.imports import package_of
from importdiag.model.stack import Frame

CONSTRUCTORS = ("__init__", "__new__", "__call__", "__init_subclass__")
QUICK_BUILTINS = ("range", "len", "open", "print", "enumerate", "zip", "isinstance", "getattr")
# A function's own frame may lie beneath so many of its decorators' wrappers.
MOST_WRAPPERS = 3


def call_name(
    case: Case,
    line: Node,
    beneath: Sequence[Node],
    pieces: Iterable[Slice] = (),
    may_read_source: bool = True,
) -> str | None:
    """`beneath` is a path down from the line. `pieces` are the line's time, which tells calls apart
    that leave no Python frame."""
    if imported := import_made_by(beneath):
        return imported.module
    facts = case.sources.line(*line.place) if may_read_source else None
    if facts and facts.uses and not facts.calls:
        return next((node.imported.name for node in beneath if node.imported), None)
    frames = [node.frame for node in beneath[: 1 + MOST_WRAPPERS] if node.frame]
    if frames and not frames[0].function.startswith("<"):
        spelled = _as_spelled(case, facts.calls, frames) if facts else None
        return spelled or (_as_defined(case, frames[0]) if may_read_source else None)
    return _of_frameless_call(case, facts.calls, pieces) if facts else None


def _as_spelled(case: Case, calls: Sequence[str], frames: Sequence[Frame]) -> str | None:
    """Of a line's calls, the one that led to these frames."""
    package = package_of(case.modules.of(frames[0].file))
    functions = [frame.function.strip("_") for frame in frames]
    named = [name for name in calls if not hasattr(builtins, name)]
    if package not in sys.stdlib_module_names:
        named = [name for name in named if package_of(name) not in sys.stdlib_module_names]
    classes = [name for name in named if name.rpartition(".")[2][:1].isupper()]
    guesses = (
        *([name] for seen in functions for name in calls if _last_part(name) == seen),
        classes if frames[0].function in CONSTRUCTORS else [],
        [name for name in classes if package_of(name) == package],
        named,
        # The package's functions go by their own names, and what it wraps or compiles does not.
        [name for name in named if "." not in name],
    )
    name = next((names[0] for names in guesses if len(names) == 1), ".")
    return None if name.startswith(".") else name


def _last_part(name: str) -> str:
    return name.rpartition(".")[2].strip("_")


def _as_defined(case: Case, callee: Frame) -> str | None:
    """For a method of some expression, a property or an operator."""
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
