"""Joins changes into one, and writes down how to make a change for good."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from importdiag.fixes.change import Change
from importdiag.fixes.deferral import Deferrals
from importdiag.fixes.source import Sources, why_patch_fails
from importdiag.model.target import interpreter_flags


def combinable(changes: Sequence[Change]) -> list[Change]:
    """Of two that set one variable, the first. Edits and paths suit only their own interpreter."""
    chosen: list[Change] = []
    for change in changes:
        taken = {name for each in chosen for name in each.environment}
        if not change.python and taken.isdisjoint(change.environment):
            chosen.append(change)
    return chosen


def combined(changes: Sequence[Change], deferrals: Deferrals) -> Change:
    whole = Change(
        f"together: {'; '.join(change.title for change in changes)}",
        sum(change.expected_ms for change in changes),
    )
    parts = [change for change in changes if not change.deferred]
    # Two deferrals may edit one line, so they are planned again as one.
    if deferred := [module for change in changes for module in change.deferred]:
        parts.append(deferrals.of(deferred))
    for part in parts:
        whole.obstacle = whole.obstacle or part.obstacle
        whole.statement = whole.statement or part.statement
        whole.environment |= part.environment
        whole.edits += part.edits
        whole.served += part.served
        whole.compiled += part.compiled
        whole.dropped_entries += part.dropped_entries
        whole.skipped_hooks += part.skipped_hooks
    return whole


def apply_text(change: Change, arguments: Sequence[str], python: str, sources: Sources) -> str:
    """Shell commands, or Python where only the target's statement changes."""
    rows = [
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in change.environment.items()
    ]
    rows += [shlex.join(["mv", path, f"{path}.disabled"]) for path in change.skipped_hooks]
    if change.dropped_entries:
        rows.append("# Take these out of the .pth file or the code that puts them on sys.path:")
        rows += [f"#   {entry!r}" for entry in change.dropped_entries]
    if change.edits:
        unfit = {edit.file: why for edit in change.edits if (why := why_patch_fails(edit))}
        rows += [f"# Edit {file!r} by hand: it {why}." for file, why in unfit.items()]
        rows += ["patch -d / -p1 <<'EOF'", *sources.diff(change.edits), "EOF"]
    if change.compiled:
        # Each level of -O has a cache of its own.
        level = ["-O"] * interpreter_flags(arguments).count("O")
        rows.append(shlex.join([python, *level, "-m", "compileall", "-q", *change.compiled]))
    if change.python:
        rows.append(shlex.join([change.python, *arguments[1:]]))
    if change.statement:
        rows.append(shlex.join([python, "-c", change.statement]) if rows else change.statement)
    return "\n".join(rows)
