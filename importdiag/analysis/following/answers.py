"""Which children a process hears from. One that it never hears from is not what it waits for."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

from importdiag.analysis.timeline.slices import Slice
from importdiag.model.recording import MILLISECOND, Blocked, ProcessRecording

# A shorter wait may be for a child that was only told to stop.
SHORTEST_WAIT = 30 * MILLISECOND
# The end of a wait is known this closely.
BEFORE_THE_END, AFTER_THE_END = 25 * MILLISECOND, 10 * MILLISECOND


class Answers:
    def __init__(self, timeline: Sequence[Slice]) -> None:
        waits: dict[Blocked, list[Slice]] = {}
        for piece in timeline:
            if piece.blocked and _ends_with_an_answer(piece):
                waits.setdefault(piece.blocked, []).append(piece)
        long = (its for its in waits.values() if its[-1].end - its[0].start >= SHORTEST_WAIT)
        self._ends = sorted((its[-1].end for its in long), reverse=True)
        self._last_from = cache(self._find_last_from)

    def is_to_come(self, child: ProcessRecording, wait: Slice) -> bool:
        """Whether that child ends this wait or a later one, by a message or by its exit."""
        return _ends_with_an_answer(wait) and wait.end <= self._last_from(child)

    def _find_last_from(self, child: ProcessRecording) -> int:
        # One that never finished was killed, as a daemon is when the parent exits.
        own_exit = [child.end] if child.finished else []
        signs = sorted([*(message.time for message in child.messages), *own_exit])
        for end in self._ends:
            at = bisect_left(signs, end - BEFORE_THE_END)
            if at < len(signs) and signs[at] <= end + AFTER_THE_END:
                return end
        return 0


def _ends_with_an_answer(piece: Slice) -> bool:
    return piece.cause == "subprocess" and not (piece.blocked and piece.blocked.kind == "sleep")
