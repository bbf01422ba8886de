"""Which distributions differ between two reports, and what each one's modules gained or lost."""

from __future__ import annotations

from collections.abc import Sequence

from importdiag.diff.comparison import TimeChange, VersionChange
from importdiag.model.report import Report


def version_changes(
    old: Report, new: Report, packages: Sequence[TimeChange]
) -> list[VersionChange]:
    """Python comes first, and then the one whose time changed most."""
    if not (old.environment and new.environment):
        return []
    before, after = (
        {it.name: it for it in side.distributions} for side in (old.environment, new.environment)
    )
    clear = {row.name: row.change_ms for row in packages if not row.is_noise}
    changes = []
    for name in before.keys() | after.keys():
        was, now = before.get(name), after.get(name)
        if not (was and now and was.version == now.version):
            its = {package for it in (was, now) if it for package in it.packages or [name]}
            ms = round(sum(clear.get(package, 0) for package in its), 3) or None
            versions = [it.version if it else None for it in (was, now)]
            changes.append(VersionChange(name, versions[0], versions[1], ms))
    changes.sort(key=lambda it: (-abs(it.change_ms or 0), None in (it.old, it.new), it.name))
    python = VersionChange("Python", old.python.version, new.python.version)
    return [python] * (python.old != python.new) + changes
