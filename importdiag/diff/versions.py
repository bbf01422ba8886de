"""Which distributions differ between two reports, and what each one's modules gained or lost."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from importdiag.diff.comparison import TimeChange, VersionChange
from importdiag.model.environment import Distribution
from importdiag.model.imports import names_down_to
from importdiag.model.report import Report


def distribution_finder(*reports: Report) -> Callable[[str], str]:
    """It takes a module's name, and gives nothing for one of no distribution's."""
    every = (it for report in reports for it in _distributions_of(report).values())
    owners = {package: it.name for it in every for package in it.packages or [it.name]}

    def find(module: str) -> str:
        return next(filter(None, map(owners.get, names_down_to(module))), "")

    return find


def _distributions_of(report: Report) -> dict[str, Distribution]:
    return {it.name: it for it in report.environment.distributions} if report.environment else {}


def version_changes(old: Report, new: Report, times: Sequence[TimeChange]) -> list[VersionChange]:
    """`times` are by distribution. Python comes first, and then the one that changed most."""
    if not (old.environment and new.environment):
        return []
    before, after = (
        {k: it.version for k, it in _distributions_of(side).items()} for side in (old, new)
    )
    clear = {row.name: row.change_ms for row in times if not row.is_noise}
    changes = [
        VersionChange(name, before.get(name), after.get(name), clear.get(name))
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    changes.sort(key=lambda it: (-abs(it.change_ms or 0), None in (it.old, it.new), it.name))
    python = VersionChange("Python", old.python.version, new.python.version)
    return [python] * (python.old != python.new) + changes
