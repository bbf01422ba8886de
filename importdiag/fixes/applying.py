"""Joins changes into one, and writes down how to make a change for good."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from importdiag.fixes.change import Change, Obstacle
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.patching import diff, root_of
from importdiag.fixes.project import Project
from importdiag.fixes.source import Sources
from importdiag.model.target import interpreter_flags


def combinable(changes: Sequence[Change]) -> list[Change]:
    """Of two that set one variable, the first. Edits and paths suit only their own interpreter."""
    chosen: list[Change] = []
    for change in changes:
        taken = {name for each in chosen for name in each.environment}
        if not change.python and taken.isdisjoint(change.environment):
            chosen.append(change)
    return chosen


def combined(changes: Sequence[Change], planner: Planner) -> Change:
    whole = Change(
        f"together: {'; '.join(change.title for change in changes)}",
        sum(change.expected_ms for change in changes),
    )
    parts = [change for change in changes if not change.bindings]
    try:
        # Two deferrals may edit one line, so they are planned again as one.
        if bindings := {binding for change in changes for binding in change.bindings}:
            parts.append(planner.change("", bindings))
        planner.sources.edited([edit for part in parts for edit in part.edits])
    except Obstacle as obstacle:
        whole.obstacle = str(obstacle)
    for part in parts:
        whole.statement = whole.statement or part.statement
        whole.needs_lazy_imports |= part.needs_lazy_imports
        whole.environment |= part.environment
        whole.edits += part.edits
        whole.bindings += part.bindings
        whole.served += part.served
        whole.compiled += part.compiled
        whole.dropped_entries += part.dropped_entries
        whole.skipped_hooks += part.skipped_hooks
    return whole


def apply_text(
    change: Change, arguments: Sequence[str], python: str, sources: Sources, project: Project
) -> str:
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
        patch = diff(change.edits, sources, project)
        text = patch.decode(errors="replace")
        if "\r" in text or text.encode() != patch:
            rows.append("# Pasting would change this patch's line ends or encoding: use --patch.")
        command = shlex.join(["git", "-C", root_of(change.edits, project), "apply"])
        # A terminal would drop the space that marks a blank line of context. git needs none.
        text = re.sub(r"(?m)^ $", "", text)
        rows.append(f"{command} <<'EOF'\n{text}EOF")
    if change.compiled:
        # Each level of -O has a cache of its own.
        level = ["-O"] * interpreter_flags(arguments).count("O")
        rows.append(shlex.join([python, *level, "-m", "compileall", "-q", *change.compiled]))
    if change.python:
        rows.append(shlex.join([change.python, *arguments[1:]]))
    if change.statement:
        rows.append(shlex.join([python, "-c", change.statement]) if rows else change.statement)
    return "\n".join(rows)
