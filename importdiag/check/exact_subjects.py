"""Takes out of a report's children and connections whatever depends on timing.

A finding also names what the target was *seen* waiting for, such as the program that a wrapper
script became. That is seen only if the wait is long, so a lock file must not hold it.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Collection, Mapping, Sequence
from copy import copy

from importdiag.check.shell_lines import commands_in
from importdiag.model.recording import Call, Recording
from importdiag.model.report import Finding, Report


def calls_in(recording: Recording) -> dict[int, list[Call]]:
    """Copies, by process. Masking the recording may hide some programs of a shell line."""
    return {process.pid: list(map(copy, process.calls)) for process in recording.processes}


def keep_exact_subjects(report: Report, calls: Mapping[int, Sequence[Call]]) -> None:
    workers = {process.role for process in report.processes[1:] if process.instrumented}
    for process in report.processes:
        findings, made = [*process.findings, *process.minor_findings], calls[process.pid or 0]
        _name_children([each for each in findings if each.kind == "subprocess"], made, workers)
        _name_peers([each for each in findings if each.kind == "network"], made)
        # Looking up an address that is already numeric asks no one.
        process.minor_findings = [
            each for each in process.minor_findings if each.kind != "network" or each.subjects
        ]


def _name_children(
    findings: Sequence[Finding], calls: Sequence[Call], workers: Collection[str]
) -> None:
    """Each command as the target gave it goes to the finding that is nearest to its line."""
    for finding in findings:
        # A fork or a worker has no command of its own.
        finding.subjects = ["python" for name in finding.subjects if name in workers]
    for call in calls:
        if call.kind == "spawn" and call.subject and findings:
            body = call.stack.body
            file, line = (body.file, body.line) if body else (None, None)
            nearest = max(findings, key=lambda each: (each.file == file, each.line == line))
            nearest.subjects += commands_in(call.subject, call.words, call.is_shell_line)


def _name_peers(findings: Sequence[Finding], calls: Sequence[Call]) -> None:
    peers = {it.subject for it in calls if it.kind == "connect"}
    hosts = {it.subject for it in calls if it.kind == "resolve" and not _is_address(it.subject)}
    for finding in findings:
        finding.subjects = [
            name
            for name in finding.subjects
            if name in peers or name in hosts or name.rpartition(":")[0] in hosts
        ]


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return not host
    return True
