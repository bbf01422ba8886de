"""Gives each change of the resident set to the import that was running."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from importdiag.analysis.ledger.import_tree import ImportTree
from importdiag.model.recording import ImportSpan, MemoryUse, ProcessRecording
from importdiag.model.units import to_mb


class Growth(NamedTuple):
    memory_mb: float
    private_mb: float | None


def growth_by_import(process: ProcessRecording, imports: ImportTree) -> dict[ImportSpan, Growth]:
    """It lacks the imports whose memory was not read. Threads share one resident set, so what
    another allocates meanwhile is counted too, though never twice."""
    if not process.memory_steps or "unknown-importer" in process.gaps:
        return {}
    resident: Counter[ImportSpan | None] = Counter()
    anonymous: Counter[ImportSpan | None] = Counter()
    for before, after in pairwise(_readings(process, process.end)):
        running = (imports.running_at(it, after.time) for it in (after.thread, process.main_thread))
        span = next(filter(None, running), None)
        resident[span] += after.resident - before.resident
        anonymous[span] += after.anonymous - before.anonymous
    first = process.memory_steps[0]
    return {
        it: Growth(to_mb(resident[it]), to_mb(anonymous[it]) if _tells_files_apart(first) else None)
        for it in imports.spans
        if it.start >= first.time
    }


def private_mb(process: ProcessRecording) -> float | None:
    """Pages of files never count, as any other process can share them. Those that a fork shares
    with its parent count for the parent, so the figures of a job's processes can be added up."""
    if not (readings := _readings(process, process.finished or process.end)):
        return None
    if not _tells_files_apart(readings[-1]):
        return None
    inherited = process.inherited_memory
    if inherited is None and process.was_forked:
        if not process.memory_steps:
            return None
        inherited = readings[0].anonymous
    return round(to_mb(max(0, readings[-1].anonymous - (inherited or 0))), 1)


def _tells_files_apart(use: MemoryUse) -> bool:
    """A sandbox such as gVisor counts every page as anonymous."""
    return use.anonymous < use.resident


def _readings(process: ProcessRecording, until: int) -> list[MemoryUse]:
    """Only the watcher has the last size of a process that was killed."""
    steps = [step for step in process.memory_steps if step.time <= until]
    seen = None if steps and process.finished else process.memory_last_seen
    is_later = seen and not (steps and seen.time < steps[-1].time)
    return [*steps, seen] if seen and is_later else steps
