"""Gives each change of the resident set to the import that was running."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from importdiag.analysis.timeline.import_tree import ImportTree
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
    for before, after in pairwise(_readings(process)):
        span = imports.running_at(after.thread, after.time)
        span = span or imports.running_at(process.main_thread, after.time)
        resident[span] += after.resident - before.resident
        anonymous[span] += after.anonymous - before.anonymous
    first = process.memory_steps[0]
    tells_apart = first.tells_files_apart
    return {
        span: Growth(to_mb(resident[span]), to_mb(anonymous[span]) if tells_apart else None)
        for span in imports.spans
        if span.start >= first.time
    }


def _readings(process: ProcessRecording) -> list[MemoryUse]:
    """Only the watcher has the last size of a process that was killed."""
    steps = [step for step in process.memory_steps if step.time <= process.end]
    seen = None if process.finished else process.memory_last_seen
    return [*steps, seen] if seen and steps and seen.time > steps[-1].time else steps
