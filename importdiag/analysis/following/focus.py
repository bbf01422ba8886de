"""Picks the process that the screen describes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial

from importdiag.analysis.case import Case
from importdiag.analysis.following.children import python_waited_for
from importdiag.analysis.following.threads import overlap
from importdiag.analysis.timeline.slices import MAJORITY, grouped, heaviest, to_ms, total_ms
from importdiag.analysis.tree.own_lines import own_place
from importdiag.model.report import AwaitedChild, Process, RoleKind

# Of a target that was stopped, the child that it had waited on for this long is the one to show.
STUCK_FROM_MS = 1000
# A launcher cannot help these, so they do not count against its waiting.
NOT_ITS_OWN = ("scheduler", "shutdown", "observer")


def awaited_children(case: Case) -> list[AwaitedChild]:
    waits = (piece for piece in case.timeline if piece.cause == "subprocess")
    rows = []
    for child, slices in grouped(waits, lambda piece: python_waited_for(case, piece)).items():
        waited = sum(overlap(piece, child.start, child.end) for piece in slices)
        rows.append(AwaitedChild(child.pid, to_ms(waited)))
        if place := heaviest(slices, partial(own_place, case)):
            rows[-1].file, rows[-1].line = case.reported_path(place[0]), place[1]
    return sorted(rows, key=lambda row: -row.ms)


def focus_of(cases: Mapping[int, Case], processes: Mapping[int, Process], main: int) -> int:
    """A launcher may start another, so the question is asked again of the child."""
    passed = [main]
    while True:
        child = _child_in_focus(cases[passed[-1]], processes[passed[-1]])
        if child is None or child in passed or not processes[child].instrumented:
            return passed[-1]
        passed.append(child)


def _child_in_focus(case: Case, process: Process) -> int | None:
    waited = Counter({row.pid: row.ms for row in process.awaited})
    if not waited:
        return None
    if process.threads:
        last = next((it for it in reversed(case.timeline) if it.blocked), None)
        stuck_on = python_waited_for(case, last) if last and last.cause == "subprocess" else None
        is_alive = stuck_on is not None and stuck_on.end >= case.process.end
        if stuck_on and is_alive and waited[stuck_on.pid] >= STUCK_FROM_MS:
            return stuck_on.pid
    if process.role_kind == RoleKind.RANK:
        return None  # It is the user's program, and no launcher.
    own_ms = total_ms(piece for piece in case.timeline if piece.cause not in NOT_ITS_OWN)
    return process.awaited[0].pid if sum(waited.values()) > MAJORITY * own_ms else None
