"""Takes the records of threads: their lives, their names and who wakes whom."""

from __future__ import annotations

from collections import defaultdict

from importdiag.capture.journal.stacks import StackDecoder
from importdiag.model.recording import (
    GreenSleep,
    Message,
    Poll,
    ProcessRecording,
    ThreadRecording,
    Wake,
)


class ThreadRecords:
    def __init__(self, process: ProcessRecording, decoder: StackDecoder) -> None:
        self.process = process
        self.decoder = decoder
        # By thread, where the hooks keep what it last asked about.
        self.asked_addresses: dict[int, int] = {}
        # By thread, the counts that it read for itself.
        self._own_polls: dict[int, list[Poll]] = defaultdict(list)

    def merge_own_polls(self) -> None:
        """Only once the watcher has finished with the lists."""
        for thread, own in self._own_polls.items():
            polls = self.process.polls_of(thread)
            polls += (poll for poll in own if poll.time >= self.process.start)
            polls.sort(key=lambda poll: poll.time)

    def python_thread(self, thread: int, time: int) -> ThreadRecording | None:
        """None for the main thread. The watcher may have seen another one first."""
        if thread == self.process.main_thread:
            return None
        other = self.process.threads.setdefault(thread, ThreadRecording(time))
        other.name = other.name if other.is_python else None
        other.start, other.is_python = min(other.start, time), True
        return other

    def on_thread(self, time: int, thread: int, creator: int, asked_address: int) -> None:
        self.asked_addresses[thread] = asked_address
        if other := self.python_thread(thread, time):
            other.creator = creator or None

    def on_thread_name(self, time: int, thread: int, name: str) -> None:
        if other := self.python_thread(thread, time):
            other.name = name

    def on_thread_finished(self, time: int, thread: int, name: str) -> None:
        """It may have been renamed since it started."""
        if other := self.python_thread(thread, time):
            other.name, other.finished = name, time

    def on_thread_failed(self, time: int, thread: int, kind: str, place: str) -> None:
        if other := self.python_thread(thread, time):
            other.error = self.decoder.error(kind, "", place)

    def on_thread_end(self, time: int, thread: int) -> None:
        self.asked_addresses.pop(thread, None)
        if other := self.python_thread(thread, time):
            other.end = time

    def on_waited(self, time: int, thread: int, start: int, start_cpu: int, waker: int) -> None:
        self.process.cpu_clocks[thread].append((start, start_cpu))
        if waker and waker != thread:
            self.process.wakes.append(Wake(waker, thread, start, time))

    def on_counts(
        self, time: int, thread: int, schedstat: str, sleeps: int, bytes_read: int
    ) -> None:
        match schedstat.split():
            case [cpu, queued, switches] if int(switches):
                counts = int(cpu), int(queued), int(switches)
                self._own_polls[thread].append(Poll(time, *counts, None, sleeps, bytes_read))

    def on_nudged(self, time: int, thread: int, start: int) -> None:
        self.process.wakes.append(Wake(thread, None, start, time))

    def on_message(self, time: int, thread: int) -> None:
        self.process.messages.append(Message(time, thread))

    def on_green_sleep(self, time: int, thread: int, length: int, python: str) -> None:
        stack = self.decoder.stack(python, "")
        self.process.green_sleeps.append(GreenSleep(thread, time, time + length, stack))
