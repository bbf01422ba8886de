"""Tells which child a process was waiting for, and what held that child up."""

from __future__ import annotations

from importdiag.analysis.case import Case
from importdiag.analysis.ledger.timeline import Slice
from importdiag.analysis.roles import HELPER_KINDS, role_of
from importdiag.model.recording import ProcessRecording
from importdiag.model.report import Finding, Mechanism, RoleKind


def child_waited_for(case: Case, each: Slice) -> ProcessRecording | None:
    """Of several, the one that ends last holds the parent up. A helper outlives it, and counts only
    when there is no other."""
    pids = each.blocked.children if each.blocked else ()
    known = filter(None, map(case.recording.by_pid.get, pids))
    children = [_started_for(case, process) for process in known]
    servers = [child for child in children if role_of(child).kind == RoleKind.FORK_SERVER]
    served = (case.recording.by_pid[pid] for server in servers for pid in server.python_children)
    workers = [child for child in children if role_of(child).kind not in HELPER_KINDS]
    workers += [child for child in served if child.start < each.end and each.start < child.end]
    return max(workers or servers or children, key=lambda child: child.end, default=None)


def cause_in(case: Case, child: ProcessRecording) -> Finding | None:
    """The top finding of the child, or of the slowest Python that it is a wrapper for."""
    pythons = (each for each in case.recording.processes if each.pid in case.others)
    below = (case.others[each.pid] for each in pythons if child in _line_of_descent(case, each))
    python = case.others.get(child.pid) or max(below, key=lambda each: each.wall_ms, default=None)
    findings = python.findings if python else []
    if child.worker or role_of(child).kind in HELPER_KINDS:
        findings = [each for each in findings if not _is_idling(each)]
    return next(iter(findings), None)


def _is_idling(finding: Finding) -> bool:
    return finding.module == "__main__" and (
        finding.mechanism == Mechanism.IDLE or finding.kind == "subprocess"
    )


def _line_of_descent(case: Case, process: ProcessRecording) -> list[ProcessRecording]:
    """The process, then its parents as far as our own child."""
    line = [process]
    while (parent := case.recording.by_pid.get(line[-1].parent_pid)) and parent not in line:
        if parent is case.process:
            break
        line.append(parent)
    return line


def _started_for(case: Case, process: ProcessRecording) -> ProcessRecording:
    """A script's commands hold its pipe too, but it is the script that the program asked for."""
    return process if process.worker else _line_of_descent(case, process)[-1]
