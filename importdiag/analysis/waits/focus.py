"""Picks the process that the screen describes: the one that decided when the start ended."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from operator import attrgetter

from importdiag.analysis.case import Case
from importdiag.analysis.timeline.slices import MAJORITY, Slice, grouped, heaviest, to_ms, total_ms
from importdiag.analysis.tree.own_lines import own_place
from importdiag.analysis.waits.stay import Stay
from importdiag.analysis.waits.threads import overlap
from importdiag.model.recording import ProcessRecording
from importdiag.model.report import AwaitedChild, Mechanism, Process, RoleKind

# A launcher cannot help these, so they do not count against its waiting.
NOT_ITS_OWN = ("scheduler", "shutdown", "observer")


def waits_by_child(case: Case) -> dict[ProcessRecording, list[Slice]]:
    """For the Python children, longest first."""
    waits = (piece for piece in case.timeline if piece.child)
    return grouped(waits, lambda it: case.graph.python_of(it.child, it.start, it.end))


def awaited_children(case: Case) -> list[AwaitedChild]:
    rows = []
    for child, slices in waits_by_child(case).items():
        rows.append(AwaitedChild(child.pid, to_ms(overlap(slices, child.start, child.end))))
        if place := heaviest(slices, partial(own_place, case)):
            rows[-1].file, rows[-1].line = case.reported_path(place[0]), place[1]
    return sorted(rows, key=lambda row: -row.ms)


def focus_of(cases: Mapping[int, Case], processes: Mapping[int, Process], main: int) -> int:
    """A launcher may start another, so the question is asked again of the child."""
    passed = [main]
    while True:
        child = _child_in_focus(cases[passed[-1]], processes[passed[-1]])
        if (
            child is None
            or child not in processes
            or child in passed
            or not processes[child].instrumented
        ):
            return passed[-1]
        passed.append(child)


def _child_in_focus(case: Case, process: Process) -> int | None:
    if case.stay and not case.stay.is_moving:
        # A cycle is shown from its first party, which the others are children of.
        chain = case.graph.chains.of(case.threads.party())
        edges = chain.edges[: len(chain.parties) - len(chain.cycle[1:]) - 1]
        edge = next((it for it in edges if it.awaited.pid != process.pid), None)
        if not edge or edge.on != "child":
            return None
        last = case.graph.chains.state(chain.parties[-1]).blocked
        is_in_turn = _is_one_of_a_series(case.stay, edge.awaited.pid) and not (last and last.awaits)
        return None if is_in_turn else edge.awaited.pid
    server = case.graph.ready[0] if case.recording.until_ok and case.graph.ready else None
    if server and server in case.graph.descendants(case.process):
        # What a supervisor does once that has started, as watching files, holds nothing up.
        is_most = server.end - server.start > MAJORITY * (server.end - case.process.start)
        return server.pid if is_most else None
    if process.role_kind == RoleKind.RANK or not process.awaited:
        return None  # A rank is the user's program, and no launcher.
    if any(it.mechanism == Mechanism.ONE_AFTER_ANOTHER for it in process.findings[:1]):
        return None  # It is the parent that makes them take turns.
    own_ms = total_ms(piece for piece in case.timeline if piece.cause not in NOT_ITS_OWN)
    is_launcher = sum(row.ms for row in process.awaited) > MAJORITY * own_ms
    return process.awaited[0].pid if is_launcher else None


def _is_one_of_a_series(stay: Stay, pid: int) -> bool:
    """As under a supervisor: it has had little longer than those before it."""
    waits = grouped(stay.pieces, attrgetter("child"))
    its_ms = total_ms(waits.pop(pid, []))
    return sum(total_ms(its) > its_ms / 2 for its in waits.values()) > 1
