"""Picks the few lines of a way that a reader needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile

from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.way import Way
from importdiag.model.report import Step

MOST_STEPS = 5

# Names what a line calls, given the path beneath it and its time.
CallNamer = Callable[[Node, Sequence[Node], Sequence[Slice]], "str | None"]


def steps_of(
    way: Way,
    pieces: Sequence[Slice],
    name_call: CallNamer,
    essential: Sequence[Node] = (),
    below: Node | None = None,
    has_end: bool = True,
) -> list[Step]:
    """`essential` lines are kept whatever their share. Then come the reader's own line, the last,
    and those where one package hands on to another."""
    lines = [node for node in (way.beneath(below) if below else way.nodes) if node.is_editable]
    # Where a function's time is spread over its lines, the way has ended at its caller.
    while lines and not lines[-1].is_in_body and not (has_end and way.has_most(lines[-1])):
        lines.pop()
    fans_out = [line for line in lines if line.is_in_body and not way.has_most(line)]
    is_fan_telling = way.spread_over or lines[-1:] == fans_out[-1:]
    lines = [it for it in lines if it not in fans_out or (it is fans_out[-1] and is_fan_telling)]
    own = [line for line in lines if line.code.is_own][-1:]
    handing_on = [line for line, after in pairwise(lines) if line.code.owner != after.code.owner]
    entering = [after for line, after in pairwise(lines) if line.code.owner != after.code.owner]
    importing = [line for line in lines if line.is_in_body]
    ranked = (*essential, *own, *lines[-1:], *handing_on[::-1], *importing[::-1], *entering)
    chosen: dict[object, Node] = {}
    for line in ranked:
        if len(chosen) < MOST_STEPS:
            chosen.setdefault(line.place, line)

    steps = []
    for line in sorted(chosen.values(), key=lambda node: node.depth):
        file, number = line.place
        is_one_line = way.has_most(line) or line in essential
        # Naming a call means parsing its file, but an import has its name.
        is_import = any(node.imported and node.parent is line for node in way.nodes)
        is_named = is_one_line and (
            line in (*essential, *own, *lines[-1:]) or (is_import and below)
        )
        call = (
            name_call(line, _usual_path(way, line, line in essential), pieces) if is_named else None
        )
        is_whole_module = line.is_in_body and not is_one_line
        if is_whole_module and any(other.place[0] == file for other in essential):
            continue
        steps.append(Step(file, 0 if is_whole_module else number, line.function, call))
    return steps


def _usual_path(way: Way, line: Node, is_essential: bool) -> list[Node]:
    """Empty if the line does several things, none of which has most of the time."""
    children = list(line.children.values())
    path = way.end.path_from(line) if line in way.end.outwards() else children[-1:]
    # `import a.b` imports a first, but `from . import a, b` has no one name.
    has_one_name = bool(children) and children[-1].module.startswith(children[0].module)
    usual = list(takewhile(way.nodes.__contains__, path))
    return usual or path[: is_essential and has_one_name]
