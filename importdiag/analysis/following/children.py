"""Tells which child a process was waiting for, and what held that child up."""

from __future__ import annotations

from itertools import takewhile

from importdiag.analysis.case import Case
from importdiag.analysis.following.activity import Activity, activity_at, time_at_work
from importdiag.analysis.following.roles import is_helper, role_of
from importdiag.analysis.following.served import descendants
from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.timeline.waits import waits_for_workers
from importdiag.model.recording import ProcessRecording
from importdiag.model.report import Finding, Mechanism, RoleKind


def child_waited_for(case: Case, piece: Slice) -> ProcessRecording | None:
    """Of several, it is one that is at work and that the parent is going to hear from, and of those
    the one that works longest. A helper outlives it, and counts only when there is no other."""
    if piece.child:
        return case.recording.by_pid[piece.child]
    pids = piece.blocked.children if piece.blocked else ()
    known = filter(None, map(case.recording.by_pid.get, pids))
    children = [_started_for(case, process) for process in known]
    servers = [child for child in children if role_of(child).kind == RoleKind.FORK_SERVER]
    served = (case.recording.by_pid[pid] for server in servers for pid in server.python_children)
    workers = [child for child in children if not is_helper(child)]
    workers += [child for child in served if child.start < piece.end and piece.start < child.end]
    if piece.blocked and waits_for_workers(piece.blocked.stack):
        workers = [child for child in workers if child.is_python] or workers

    def likelihood(child: ProcessRecording) -> tuple[bool, Activity, bool, int, int]:
        activity = activity_at(child, (piece.start + piece.end) // 2)
        will_answer = activity > Activity.IDLE and case.answers.is_to_come(child, piece)
        # Of running ranks that all wait, one that is still importing holds up the others.
        is_importing = child.is_seen_from_outside and child.has_open_spans
        return will_answer, activity, is_importing, time_at_work(child), child.end

    return max(workers or servers or children, key=likelihood, default=None)


def python_waited_for(case: Case, piece: Slice) -> ProcessRecording | None:
    child = child_waited_for(case, piece)
    return _python_of(case, child, piece) if child else None


def _python_of(
    case: Case, child: ProcessRecording, during: Slice | None = None
) -> ProcessRecording | None:
    """The child itself, or the slowest Python that it is a wrapper for."""
    if child.is_python:
        return child
    below = (it for it in descendants(case.recording, child) if it.is_python)
    alive = (it for it in below if not during or (it.start < during.end and during.start < it.end))
    return max(alive, key=lambda it: it.end - it.start, default=None)


def cause_in(case: Case, child: ProcessRecording) -> Finding | None:
    """The top finding of the child, or of the Python that it is a wrapper for."""
    process = _python_of(case, child)
    python = case.others.get(process.pid) if process else None
    findings = python.findings if python else []
    if child.worker or is_helper(child):
        findings = [finding for finding in findings if not _is_idling(finding)]
    # Workers that compete for the CPUs do so because of their work.
    return min(findings, key=lambda finding: finding.kind == "cpu-contention", default=None)


def _is_idling(finding: Finding) -> bool:
    return finding.module == "__main__" and (
        finding.mechanism == Mechanism.IDLE or finding.kind == "subprocess"
    )


def _started_for(case: Case, process: ProcessRecording) -> ProcessRecording:
    """A script's commands hold its pipe too, but it is the script that the program asked for."""
    ancestors = [] if process.worker else case.recording.ancestors_of(process)
    return [process, *takewhile(lambda parent: parent is not case.process, ancestors)][-1]
