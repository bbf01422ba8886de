"""Joins changes into one, and writes down how to make a change for good."""

from __future__ import annotations

import re
from collections.abc import Sequence

from importdiag.capture.host.shell import users_shell
from importdiag.fixes.change import Change, Obstacle
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.patching import diff, root_of
from importdiag.fixes.project import Project
from importdiag.fixes.source import Sources
from importdiag.model.shell import (
    Shell,
    adding_to_variable,
    command_line,
    comment,
    renaming,
    setting_variable,
)


def combinable(changes: Sequence[Change], planner: Planner) -> list[Change]:
    """Of two that set one variable, or change one line or the statement, the first. Edits and
    paths suit only their own interpreter."""
    chosen: list[Change] = []
    for change in changes:
        taken = {name for each in chosen for name in each.environment}
        taken -= {name for each in chosen for name in each.additions if name in change.additions}
        is_rival = change.statement and any(each.statement for each in chosen)
        is_apart = not (change.python or is_rival) and taken.isdisjoint(change.environment)
        if is_apart and not (chosen and combined([*chosen, change], planner).obstacle):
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
            asking = [binding for change in changes for binding in change.asking]
            parts.append(planner.change("", bindings, asking))
        planner.sources.edited([edit for part in parts for edit in part.edits])
    except Obstacle as obstacle:
        whole.obstacle = str(obstacle)
    conditions = dict.fromkeys(change.condition for change in (*changes, *parts))
    whole.condition = " ".join(filter(None, conditions)) or None
    for part in parts:
        whole.statement = whole.statement or part.statement
        whole.needs_lazy_imports |= part.needs_lazy_imports
        for name, value in part.environment.items():
            if name in whole.additions and name in part.additions:
                value = f"{whole.environment[name]}{part.additions[name]}"
            whole.environment[name] = value
        for name, addition in part.additions.items():
            whole.additions[name] = whole.additions.get(name, "") + addition
        whole.edits += part.edits
        whole.bindings += part.bindings
        whole.asking += part.asking
        whole.served += part.served
        whole.compiled += part.compiled
        whole.dropped_entries += part.dropped_entries
        whole.skipped_hooks += part.skipped_hooks
        whole.hidden += part.hidden
        whole.uninstalling += part.uninstalling
        whole.listings += part.listings
    return whole


def apply_text(
    change: Change, arguments: Sequence[str], python: str, sources: Sources, project: Project
) -> str:
    """Shell commands, or Python where only the target's statement changes."""
    shell = users_shell()
    rows = [_setting(name, change, shell) for name in change.environment]
    rows += [renaming(path, f"{path}.disabled", shell) for path in change.skipped_hooks]
    if change.dropped_entries:
        lead = "Take these out of the .pth file or the code that puts them on sys.path:"
        entries = (f"  {entry!r}" for entry in change.dropped_entries)
        rows += [comment(text, shell) for text in (lead, *entries)]
    if change.edits:
        patch, root = diff(change.edits, sources, project), root_of(change.edits, project)
        rows += _applying_patch(patch, command_line(["git", "-C", root, "apply"], shell), shell)
    rows += [*change.uninstalling, *change.compiled]
    if change.python:
        rows.append(command_line([change.python, *arguments[1:]], shell))
    if statement := change.statement:
        rows.append(command_line([python, "-c", statement], shell) if rows else statement)
    return "\n".join(rows)


def _setting(name: str, change: Change, shell: Shell) -> str:
    """What a list holds already is the user's, and may be secret."""
    value, addition = change.environment[name], change.additions.get(name)
    # cmd leaves %NAME% as it stands if there is no such variable.
    if addition is None or (shell == "cmd" and addition.endswith(value or "")):
        return setting_variable(name, value, shell)
    return adding_to_variable(name, addition, shell)


def _applying_patch(patch: bytes, command: str, shell: Shell) -> list[str]:
    text = patch.decode(errors="replace")
    if shell != "sh":
        # Neither shell of Windows hands a text on byte for byte, so the patch is only shown.
        lead = f"Save this with --patch FILE, and run: {command} FILE"
        return [comment(row, shell) for row in (lead, *text.splitlines())]
    is_altered = "\r" in text or text.encode() != patch
    warning = "# Pasting would change this patch's line ends or encoding: use --patch."
    # A terminal would drop the space that marks a blank line of context. git needs none.
    text = re.sub(r"(?m)^ $", "", text)
    return [*[warning] * is_altered, f"{command} <<'EOF'\n{text}EOF"]
