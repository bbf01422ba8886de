"""One thread's looks, as samples and as waits."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from importdiag.capture.journal.look_records import Stay
from importdiag.capture.looks.clocks import rebuilt
from importdiag.capture.looks.waiting_calls import LOOK_UPS, WaitingCalls
from importdiag.capture.looks.watched_waits import (
    polls_filled_in,
    polls_in_silences,
    polls_with_lines,
)
from importdiag.capture.looks.whereabouts import Whereabouts
from importdiag.model.recording import Blocked, Poll, Sample, Span
from importdiag.model.stack import Stack

# A thread that used less of some time than this was waiting.
IDLE_SHARE = 0.3
# It takes this many ticks of a coarse clock to tell.
TICKS_TO_TELL = 3


class ThreadLooks:
    def __init__(self, where: Whereabouts, calls: WaitingCalls, tick: int) -> None:
        """`tick` is how coarse the CPU clocks are."""
        self._where, self._calls, self._tick = where, calls, tick
        self._process, self._thread, self._rounds = where.process, where.thread, where.rounds
        self._readings = sorted(self._process.cpu_clocks[self._thread])
        looked = {stay.start for stay in where.stays}
        self._has_own_clock = any(time in looked for time, _ in self._readings)
        self._samples: list[Sample] = []
        self._polls: list[Poll] = []
        self._waiting: set[int] = set()

    def merge(self, watcher_saw_calls: bool) -> None:
        process, where = self._process, self._where
        for stay in where.stays:
            if not stay.is_in_the_probe:
                self._take(stay)
        process.spans += where.library_loads()
        samples, polls = process.samples_of(self._thread), process.polls_of(self._thread)
        if not process.has_stacks:
            samples[:] = self._with_native_parts(samples)
        if watcher_saw_calls and polls:
            polls[:] = polls_with_lines(polls, where, self._calls)
            if self._thread != process.main_thread:
                read = sorted({*self._waiting, *(time for time, _ in self._readings)})
                polls[:] = polls_filled_in(polls, read)
        else:
            polls[:] = sorted(
                [*self._polls, *polls_in_silences(polls, where)], key=lambda it: it.time
            )
        looks = [*(it.time for it in self._samples), *self._waiting]
        clock = self._readings
        if self._has_own_clock:
            clock = sorted({*clock, *((time, self._own_cpu(time)) for time in looks)})
        if self._tick or not self._has_own_clock:
            clock = rebuilt(clock, looks, self._waiting, self._tick)
        process.cpu_clocks[self._thread] = clock

    def _own_cpu(self, time: int) -> int:
        """The sampler writes a reading whenever it has changed."""
        return self._readings[bisect_right(self._readings, time, key=lambda it: it[0]) - 1][1]

    def _cpu(self, position: int) -> int:
        time, process_cpu = self._rounds[position]
        return self._own_cpu(time) if self._has_own_clock else process_cpu

    def _was_idle(self, stay: Stay, position: int) -> bool | None:
        """None if the stay was too short for the clock to tell."""
        first = last = position
        while True:
            first, last = max(stay.rounds[0], first - 1), min(stay.rounds[-1], last + 1)
            length = self._rounds[last].time - self._rounds[first].time
            if length > TICKS_TO_TELL * self._tick:
                return self._cpu(last) - self._cpu(first) < IDLE_SHARE * length
            if last - first + 1 == len(stay.rounds):
                return None

    def _take(self, stay: Stay) -> None:
        middle = self._rounds[stay.rounds[len(stay.rounds) // 2]].time
        blocked, is_sure = self._calls.guess(stay, self._thread, middle)
        positions: Sequence[int] = stay.rounds
        is_unmoving = not self._has_own_clock or self._cpu(positions[0]) == self._cpu(positions[-1])
        if is_sure and is_unmoving and self._thread != self._process.main_thread:
            positions = sorted({positions[0], positions[-1]})  # Hundreds of threads may be idle.
        for position in positions:
            time, was_idle = self._rounds[position].time, self._was_idle(stay, position)
            was_busy = self._has_own_clock and was_idle is False
            if was_idle or (is_sure and not was_busy):
                self._waiting.add(time)
                self._polls.append(Poll(time, -1, -1, -1, blocked))
                if position == positions[0] and self._calls.is_polling(stay, blocked):
                    # Its turns look like one, but there are at least two.
                    blocked = replace(blocked)
                continue
            self._samples.append(Sample(time, stay.stack))
            # This names only such time off the CPU as the clock shows.
            reason = None if was_busy else self._reason_to_be_away(stay, position, blocked)
            self._polls.append(Poll(time - 1, -1, -1, -1, reason))
        if blocked.call in LOOK_UPS and blocked.subject and not self._process.has_hooks:
            start, end = (self._rounds[stay.rounds[at]].time for at in (0, -1))
            self._process.spans.append(Span("resolve", blocked.subject, self._thread, start, end))

    def _reason_to_be_away(self, stay: Stay, position: int, blocked: Blocked) -> Blocked | None:
        is_brief = blocked.kind in ("other", "file") or len(stay.rounds) == 1
        if is_brief and self._where.has_a_rival(position):
            return Blocked("lock", stack=stay.stack, has_time_limit=True, is_for_the_gil=True)
        # A loop that computes is found at one instruction again and again too.
        is_still = len(stay.rounds) > 1 and blocked.kind != "other"
        return blocked if is_still or blocked.kind == "file" else None

    def _with_native_parts(self, native: list[Sample]) -> list[Sample]:
        """The hooks may have taken samples with no Python stack. Each look takes the latest."""
        where, samples = self._where, []
        latest = {where.position_after(sample.time): sample for sample in native}
        for look in self._samples:
            other = latest.get(where.position_after(look.time), look)
            stack = look.stack if other is look else Stack(look.stack.python, other.stack.native)
            samples.append(replace(other, time=look.time, stack=stack))
        for sample in (sample for sample in native if where.is_in_silence(sample.time)):
            samples.append(
                replace(sample, stack=where.with_line_of_silence(sample.stack, sample.time))
            )
        return sorted(samples, key=lambda sample: sample.time)
