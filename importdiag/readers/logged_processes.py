"""Names the processes of a log, and picks the one that the screen describes."""

from __future__ import annotations

from collections.abc import Sequence

from importdiag.model.report import Process, RoleKind
from importdiag.model.units import shortened
from importdiag.readers.collectors.prefixes import Label

LONGEST_LABEL = 80


def name_processes(processes: Sequence[Process], labels: Sequence[Label]) -> None:
    """The first is the main one. A label that all of them have tells nothing, and is left out."""
    distinct = set(labels)
    worded = [set(label) for label in distinct if label]
    shared = set.intersection(*worded) if worded else set()
    for number, (process, label) in enumerate(zip(processes, labels, strict=True), 1):
        process.label = _text_of(label, shared) if label and len(distinct) > 1 else None
        if number == 1:
            process.role = ", ".join(filter(None, ["main", process.label]))
        else:
            process.role = process.label or f"process {number}"
        process.role_kind = RoleKind.MAIN if number == 1 else RoleKind.OTHER
        # The first process was not judged by the rules for a run; the others need only be listed.
        process.instrumented = number > 1


def _text_of(label: Label, shared: set[str]) -> str:
    """The words that tell it from the others. A bare number gets the name before it."""
    own = [word for word in label if word not in shared] or list(label)
    if all(map(str.isdigit, own)):
        before = label[: label.index(own[0])]
        own = [*(word for word in before[-1:] if not word.isdigit()), *own]
    return shortened(" ".join(dict.fromkeys(own)), LONGEST_LABEL)


def focus_among(processes: Sequence[Process]) -> int:
    """A launcher does little, and its workers do the rest."""
    slowest = max(range(len(processes)), key=lambda at: processes[at].wall_ms)
    return slowest if processes[0].wall_ms < processes[slowest].wall_ms / 2 else 0
