"""A report as it is shown for a process other than the main one."""

from __future__ import annotations

from dataclasses import replace

from importdiag.model.kinds import kind_named
from importdiag.model.paths import is_installed
from importdiag.model.report import Process, Report, RoleKind
from importdiag.model.units import duration, share
from importdiag.output.text import place


def focused_view(report: Report) -> Report:
    return view_of(report, report.focused)


def view_of(report: Report, process: Process) -> Report:
    """It stands in the main process's place. What was measured only of that is left out."""
    if process is report.main:
        return report
    across = [each for each in report.findings if kind_named(each.kind).scope == "all-processes"]
    return replace(
        report,
        wall_ms=process.wall_ms,
        ledger=process.ledger,
        findings=[*process.findings, *across],
        processes=[process, *(each for each in report.processes if each is not process)],
        runs=[],
        first_run=None,
        syscalls=None,
        observer_ms=None,
    )


def on_the_launcher(report: Report, with_place: bool = True) -> str:
    """What follows the command's name."""
    ranks = sum(each.role_kind == RoleKind.RANK for each in report.processes)
    if ranks and report.main.role_number is not None:
        # A launcher such as mpirun is no Python, so the main process is only the first rank.
        return f"ran {1 + ranks:,} ranks"
    if report.focused.start_ms >= report.wall_ms and not report.main.awaited:
        return f"first ran another Python, for {duration(report.wall_ms)}"
    words = f"{'was watched for' if report.window else 'took'} {duration(report.wall_ms)}"
    if awaited := report.main.awaited:
        waited = min(report.wall_ms, sum(child.ms for child in awaited))
        children = "children" if awaited[1:] else "a child"
        words += f", {share(waited, report.wall_ms)} waiting for {children}"
        if with_place and (file := awaited[0].file) and not is_installed(file):
            words += f" at {place(file, awaited[0].line)}"
    return words
