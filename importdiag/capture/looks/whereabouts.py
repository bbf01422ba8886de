"""Says where the sampler found one thread at about some time."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from importdiag.capture.journal.look_records import Round, Stay
from importdiag.model.recording import MILLISECOND, ProcessRecording, Span
from importdiag.model.stack import Stack

# With no look for this long, and for this many usual intervals, some call held the GIL.
SILENCE, INTERVALS_IN_A_SILENCE = 60 * MILLISECOND, 4
# About the time between two looks.
NEAR = 15 * MILLISECOND


class Whereabouts:
    """A position is that of a round of looks."""

    def __init__(
        self,
        process: ProcessRecording,
        thread: int,
        stays: Sequence[Stay],
        rounds: Sequence[Round],
        computing: Mapping[int, set[int]],
    ) -> None:
        """`computing` has, by position, the threads that were surely running Python code."""
        self.process, self.thread, self.stays, self.rounds = process, thread, stays, rounds
        self._computing = computing
        self._loads = [it for it in process.calls if (it.kind, it.thread) == ("dlopen", thread)]

    def stay_at(self, position: int) -> Stay | None:
        at = bisect_right(self.stays, position, key=lambda stay: stay.rounds[0]) - 1
        return self.stays[at] if at >= 0 and position in self.stays[at].rounds else None

    def position_after(self, time: int) -> int:
        return bisect_left(self.rounds, time, key=lambda it: it.time)

    def has_a_rival(self, position: int) -> bool:
        """For the GIL."""
        return any(thread != self.thread for thread in self._computing.get(position, ()))

    def is_in_silence(self, time: int) -> bool:
        at = self.position_after(time)
        earlier = [it.time for it in self.rounds[max(0, at - 4) : at]] or [self.process.start]
        usual = min((b - a for a, b in pairwise(earlier)), default=0)
        after = self.rounds[at].time if at < len(self.rounds) else self.process.end
        return after - earlier[-1] > max(SILENCE, INTERVALS_IN_A_SILENCE * usual)

    def with_line_of_silence(self, stack: Stack, time: int) -> Stack:
        """The next look finds the thread just after its call. With none, a load may have hung."""
        position = self.position_after(time)
        if position == len(self.rounds):
            since = self.rounds[-1].time - NEAR
            return next((it.stack for it in self._loads[-1:] if it.time > since), stack)
        stay = self.stay_at(position) if position else None
        return Stack(stay.stack.python, stack.native) if stay else stack

    def library_loads(self) -> Iterator[Span]:
        """ctypes announces a load, which lasts for as long as the looks find the thread there."""
        for call, following in pairwise([*self._loads, None]):
            assert call
            position = self.position_after(call.time)
            while (stay := self.stay_at(position)) and stay.is_in_the_probe:
                position += 1
            if stay and stay.stack.python[:1] == call.stack.python[:1]:
                end = self.rounds[stay.rounds[-1]].time
            elif position == len(self.rounds) and not self.process.finished:
                end = self.process.end
            else:
                continue
            if following is None or end < following.time:
                yield Span("extension-load", call.subject, self.thread, call.time, end)
