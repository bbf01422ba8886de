"""One thread's looks, as samples and as waits."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from importdiag.capture.journal.look_records import Round, Stay
from importdiag.capture.looks.clocks import rebuilt
from importdiag.capture.looks.waiting_calls import LOOK_UPS, WaitingCalls
from importdiag.model.recording import MILLISECOND, Blocked, Poll, ProcessRecording, Sample, Span
from importdiag.model.stack import Stack

# A thread that used less of some time than this was waiting.
IDLE_SHARE = 0.3
# It takes this many ticks of a coarse clock to tell.
TICKS_TO_TELL = 3
# With no look for this long, some call held the GIL. The next look finds the thread just after it.
SILENCE = 60 * MILLISECOND
# A wait that no look fell in takes the line of one this near, if that is in the same kind of call.
NEAR = 15 * MILLISECOND


@dataclass
class Setting:
    """What the threads of one process share."""

    process: ProcessRecording
    rounds: Sequence[Round]
    calls: WaitingCalls
    # How coarse the CPU clocks are.
    tick: int
    # By round, how many threads had moved since the round before.
    movers: Counter[int]


class ThreadLooks:
    def __init__(self, setting: Setting, thread: int, stays: Sequence[Stay]) -> None:
        self._setting, self._thread, self._stays = setting, thread, stays
        self._process, self._rounds = setting.process, setting.rounds
        self._readings = sorted(self._process.cpu_clocks[thread])
        looked = {stay.start for stay in stays}
        self._has_own_clock = any(time in looked for time, _ in self._readings)
        calls = (call for call in self._process.calls if call.thread == thread)
        self._loads = [call for call in calls if call.kind == "dlopen"]
        self._samples: list[Sample] = []
        self._polls: list[Poll] = []
        self._waiting: set[int] = set()

    def merge(self, watcher_saw_calls: bool) -> None:
        watched = self._process.polls_of(self._thread)
        for stay in self._stays:
            if not stay.is_in_the_probe:
                self._take(stay)
        self._time_library_loads()
        if not self._process.has_stacks:
            self._merge_samples(self._process.samples_of(self._thread))
        if watcher_saw_calls and watched:
            self._name_lines_of(watched)
        else:
            self._merge_polls(watched)
        looks = [*(it.time for it in self._samples), *self._waiting]
        if self._has_own_clock:
            self._readings = sorted({*self._readings, *((it, self._own_cpu(it)) for it in looks)})
        if self._setting.tick or not self._has_own_clock:
            self._readings = rebuilt(self._readings, looks, self._waiting, self._setting.tick)
        self._process.cpu_clocks[self._thread] = self._readings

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
            if length > TICKS_TO_TELL * self._setting.tick:
                return self._cpu(last) - self._cpu(first) < IDLE_SHARE * length
            if last - first + 1 == len(stay.rounds):
                return None

    def _take(self, stay: Stay) -> None:
        middle = self._rounds[stay.rounds[len(stay.rounds) // 2]].time
        blocked, is_sure = self._setting.calls.guess(stay, self._thread, middle)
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
                if position == positions[0] and self._setting.calls.is_polling(stay, blocked):
                    blocked = replace(
                        blocked
                    )  # Its turns look like one, and there are two or more.
                continue
            self._samples.append(Sample(time, stay.stack))
            # This names only such time off the CPU as the clock shows.
            reason = None if was_busy else self._reason_to_be_away(stay, position, blocked)
            self._polls.append(Poll(time - 1, -1, -1, -1, reason))
        if blocked.call in LOOK_UPS and blocked.subject and not self._process.has_hooks:
            start, end = (self._rounds[stay.rounds[at]].time for at in (0, -1))
            self._process.spans.append(Span("resolve", blocked.subject, self._thread, start, end))

    def _reason_to_be_away(self, stay: Stay, position: int, blocked: Blocked) -> Blocked | None:
        has_moved = position == stay.rounds[0]
        is_contended = self._setting.movers[position] > has_moved
        if is_contended and (blocked.kind == "other" or len(stay.rounds) == 1):
            return Blocked("lock", stack=stay.stack, has_time_limit=True, is_for_the_gil=True)
        # A loop that computes is found at one instruction again and again too.
        is_still = len(stay.rounds) > 1 and blocked.kind != "other"
        return blocked if is_still or blocked.kind == "file" else None

    def _stay_at(self, position: int) -> Stay | None:
        at = bisect_right(self._stays, position, key=lambda stay: stay.rounds[0]) - 1
        return self._stays[at] if at >= 0 and position in self._stays[at].rounds else None

    def _next_round(self, time: int) -> int:
        return bisect_left(self._rounds, time, key=lambda it: it.time)

    def _is_in_silence(self, time: int) -> bool:
        at = self._next_round(time)
        before = self._rounds[at - 1].time if at else self._process.start
        after = self._rounds[at].time if at < len(self._rounds) else self._process.end
        return after - before > SILENCE

    def _with_next_line(self, stack: Stack, time: int) -> Stack:
        """For a time in a silence. If that never ended, the call that began it may be known."""
        position = self._next_round(time)
        if position == len(self._rounds):
            since = self._rounds[-1].time - NEAR
            return next((it.stack for it in self._loads[-1:] if it.time > since), stack)
        stay = self._stay_at(position) if position else None
        return Stack(stay.stack.python, stack.native) if stay else stack

    def _time_library_loads(self) -> None:
        """ctypes announces a load, which lasts for as long as the looks find the thread there."""
        for call in self._loads:
            position = self._next_round(call.time)
            while (stay := self._stay_at(position)) and stay.is_in_the_probe:
                position += 1
            if stay and stay.stack.python[:1] == call.stack.python[:1]:
                end = self._rounds[stay.rounds[-1]].time
            elif position == len(self._rounds) and not self._process.finished:
                end = self._process.end
            else:
                continue
            following = (it.time for it in self._loads if it.time > call.time)
            if end < next(following, end + 1):
                span = Span("extension-load", call.subject, self._thread, call.time, end)
                self._process.spans.append(span)

    def _merge_samples(self, native: list[Sample]) -> None:
        """The hooks may have taken samples with no Python stack. Each look takes the latest."""
        latest = {self._next_round(sample.time): sample for sample in native}
        for position, sample in enumerate(self._samples):
            if other := latest.get(self._next_round(sample.time)):
                stack = Stack(sample.stack.python, other.stack.native)
                self._samples[position] = replace(other, time=sample.time, stack=stack)
        unseen = [sample for sample in native if self._is_in_silence(sample.time)]
        for sample in unseen:
            sample.stack = self._with_next_line(sample.stack, sample.time)
        native[:] = sorted([*self._samples, *unseen], key=lambda sample: sample.time)

    def _merge_polls(self, watched: list[Poll]) -> None:
        """A watcher that cannot see calls still knows of a wait that held the GIL."""
        unseen = [poll for poll in watched if self._is_in_silence(poll.time)]
        began = {poll.blocked: poll.time for poll in reversed(unseen)}
        ended = {poll.blocked: poll.time for poll in unseen}
        unseen = [it for it in unseen if ended[it.blocked] - began[it.blocked] > SILENCE]
        for poll in unseen:
            if poll.blocked:
                poll.blocked.stack = self._with_next_line(poll.blocked.stack, poll.time)
        watched[:] = sorted([*self._polls, *unseen], key=lambda poll: poll.time)

    def _name_lines_of(self, watched: list[Poll]) -> None:
        times: dict[Blocked, list[int]] = defaultdict(list)
        for poll in watched:
            if poll.blocked:
                times[poll.blocked].append(poll.time)
        handovers = set()
        for blocked, (*earlier, last) in times.items():
            stay = next(self._stays_during(blocked, min(earlier, default=last), last), None)
            if stay:
                blocked.stack = Stack(stay.stack.python, blocked.stack.native)
            elif self._is_in_silence(last):
                blocked.stack = self._with_next_line(blocked.stack, last)
            if blocked.kind != "lock" or not blocked.has_time_limit or blocked.stack.is_native:
                continue
            if stay and len(stay.rounds) > 1 and self._setting.calls.is_on_a_lock(stay):
                continue
            position = self._next_round(last)
            has_moved = bool((now := self._stay_at(position)) and now.rounds[0] == position)
            if self._setting.movers[position] > has_moved or (earlier and self._process.threads):
                blocked.is_for_the_gil = True
            elif not (stay and len(stay.rounds) > 2):
                handovers.add(blocked)  # It was the sampler that had the GIL.
        watched[:] = [
            it._replace(blocked=None) if it.blocked in handovers else it for it in watched
        ]

    def _stays_during(self, blocked: Blocked, start: int, end: int) -> Iterator[Stay]:
        first, after = self._next_round(start), self._next_round(end + 1)
        if first < after:
            yield from filter(None, [self._stay_at((first + after) // 2)])
        for position in (after, first - 1):
            stay = self._stay_at(position)
            if stay and start - NEAR < (time := self._rounds[position].time) < end + NEAR:
                kind = self._setting.calls.guess(stay, self._thread, time).blocked.kind
                if kind == blocked.kind:
                    yield stay
