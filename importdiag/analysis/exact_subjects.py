"""Takes out of a report's children and connections whatever depends on timing.

A finding also names what the target was *seen* waiting for, such as the program that a wrapper
script became. That is seen only if the wait is long, so a lock file must not hold it.
"""

from __future__ import annotations

import ipaddress

from importdiag.model.recording import Recording
from importdiag.model.report import Report
from importdiag.model.units import shortened

LONGEST_SUBJECT = 500


def keep_exact_subjects(report: Report, recording: Recording) -> None:
    calls = [call for process in recording.processes for call in process.calls]
    commands = {shortened(it.subject, LONGEST_SUBJECT) for it in calls if it.kind == "spawn"}
    workers = {process.role for process in report.processes[1:] if process.instrumented}
    peers = {it.subject for it in calls if it.kind == "connect"}
    hosts = {it.subject for it in calls if it.kind == "resolve" and not _is_address(it.subject)}
    for process in report.processes:
        for finding in (*process.findings, *process.minor_findings):
            if finding.kind == "subprocess":
                finding.subjects = [
                    name if name in commands else "python"
                    for name in finding.subjects
                    if name in commands or name in workers
                ]
            elif finding.kind == "network":
                finding.subjects = [
                    name
                    for name in finding.subjects
                    if name in peers or name in hosts or name.rpartition(":")[0] in hosts
                ]
        # Looking up an address that is already numeric asks no one.
        process.minor_findings = [
            each for each in process.minor_findings if each.kind != "network" or each.subjects
        ]


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return not host
    return True
