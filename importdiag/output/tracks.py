"""Lays a process's imports and events out on tracks of properly nested bars."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field

from importdiag.model.dataclass import dataclass
from importdiag.model.report import Process

# A bar that overruns its parent by no more than this is cut to fit: that much is rounding.
ROUNDING_US = 5


@dataclass
class Bar:
    name: str
    cause: str
    start_us: int
    end_us: int
    evidence: dict[str, object] = field(default_factory=dict)
    file: str | None = None
    depth: int = 0


@dataclass
class Track:
    thread_name: str
    # It holds what does not nest within the thread's first track.
    is_overflow: bool = False
    # In order of their starts, each parent before its children.
    bars: list[Bar] = field(default_factory=list)
    _open: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.thread_name}, overlapping" if self.is_overflow else self.thread_name

    def takes(self, bar: Bar) -> bool:
        while self._open and self._open[-1] <= bar.start_us:
            self._open.pop()
        if self._open:
            if bar.end_us > self._open[-1] + ROUNDING_US:
                return False
            bar.end_us = min(bar.end_us, self._open[-1])
        bar.depth = len(self._open)
        self._open.append(bar.end_us)
        self.bars.append(bar)
        return True


def tracks_of(process: Process) -> list[Track]:
    """One for each thread, and another beside it for what overlaps without nesting."""
    by_thread: dict[int | None, list[Bar]] = defaultdict(list)
    for thread, bar in _bars(process):
        if bar.end_us > bar.start_us:
            by_thread[None if thread == process.pid else thread].append(bar)
    tracks = []
    for thread, bars in sorted(by_thread.items(), key=lambda item: item[0] or 0):
        name = "main thread" if thread is None else process.thread_names.get(thread)
        own = [Track(name or f"thread {thread}")]
        for bar in sorted(bars, key=lambda bar: (bar.start_us, -bar.end_us)):
            if not any(track.takes(bar) for track in own):
                own.append(Track(own[0].thread_name, is_overflow=True))
                own[-1].takes(bar)
        tracks += own
    return tracks


def _microseconds(start_ms: float, ms: float) -> tuple[int, int]:
    return max(0, round(1000 * start_ms)), round(1000 * (start_ms + ms))


def _bars(process: Process) -> Iterator[tuple[int | None, Bar]]:
    yield None, Bar(process.role, "process", *_microseconds(process.start_ms, process.wall_ms))
    for row, start_ms in zip(process.imports, _import_starts(process), strict=True):
        evidence: dict[str, object] = {
            "self_ms": row.self_ms,
            "imported_by": f"{row.file}:{row.line}" if row.file else None,
            "error": row.error,
            **{f"{cell.side}_{cell.cause}_ms": cell.ms for cell in row.ledger},
        }
        known = {key: value for key, value in evidence.items() if value is not None}
        yield (
            row.thread,
            Bar(row.name, "import", *_microseconds(start_ms, row.total_ms), known, row.origin),
        )
    for event in process.events:
        times = _microseconds(event.start_ms, event.ms)
        yield event.thread, Bar(event.name, event.cause, *times, dict(event.evidence))


def _import_starts(process: Process) -> list[float]:
    """Rows from a log have no start, so siblings are laid end to end."""
    starts: list[float] = []
    free_at: dict[int | None, float] = {None: process.start_ms}
    for index, row in enumerate(process.imports):
        starts.append(free_at[row.parent_index] if row.start_ms is None else row.start_ms)
        free_at[index] = starts[-1]
        free_at[row.parent_index] = starts[-1] + row.total_ms
    return starts
