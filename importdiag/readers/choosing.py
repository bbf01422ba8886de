"""Finds the process that `--process` names."""

from __future__ import annotations

from importdiag.model.errors import UsageError
from importdiag.model.report import Process, Report, RoleKind
from importdiag.model.units import counted
from importdiag.readers.job import node_of

MOST_LISTED = 20


def _plain(role: str) -> str:
    return "".join(role.lower().replace("-", "").replace("_", "").split())


def processes_named(report: Report, name: str) -> list[Process]:
    """By its whole role or its id, or else by the last part of its role."""
    processes = report.processes
    wanted = _plain(name).removesuffix(_plain(f"of {node_of(report)}"))
    rank = [report.main] if report.rank is not None and wanted == f"rank{report.rank}" else []
    whole = [each for each in processes if wanted in (_plain(each.role), str(each.pid))]
    whole = whole or [report.main] * (wanted == RoleKind.MAIN)
    by_its_end = [it for it in processes if _plain(it.role).endswith(f",{wanted}")]
    # Compose puts the project's name before a service's.
    by_label = [it for it in processes if wanted and _plain(it.label or "").endswith(wanted)]
    return whole or rank or by_its_end or by_label


def set_focus(report: Report, name: str) -> None:
    found = processes_named(report, name)
    if len(found) == 1:
        report.focus = found[0].pid
        report.focus_index = next(at for at, it in enumerate(report.processes) if it is found[0])
        if report.job:
            report.job.chosen = name
        return
    choices = [
        f"{it.role!r}" + (f" (pid {it.pid})" if it.pid else "") for it in found or report.processes
    ]
    ranks = report.job.ranks if report.job and not found else []
    roles = {each.role for each in report.processes}
    choices += dict.fromkeys(repr(rank.name) for rank in ranks if rank.name not in roles)
    more = f" and {len(choices) - MOST_LISTED:,} more" if choices[MOST_LISTED:] else ""
    problem = f"fits {counted(len(found), 'process', 'processes')}" if found else "fits no process"
    raise UsageError(
        f"--process {name!r} {problem}. Choose from: {', '.join(choices[:MOST_LISTED])}{more}"
    )
