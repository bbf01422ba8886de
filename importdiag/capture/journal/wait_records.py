"""Takes the records of long waits, and of how children end."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable

from importdiag.capture.journal.stacks import StackDecoder
from importdiag.model.recording import Blocked, BlockKind, ProcessRecording

KIND_BY_CALL: dict[str, BlockKind] = {"futex": "lock", "wait4": "child", "read": "pipe"}


class WaitRecords:
    def __init__(self, process: ProcessRecording, decoder: StackDecoder) -> None:
        self.process, self.decoder = process, decoder
        # Each process and signal that it has sent, and its children's exit codes.
        self.signalled: set[tuple[int, int]] = set()
        self.exit_codes: dict[int, int] = {}
        self._long: list[tuple[int, int, Blocked]] = []

    def on_signal(self, time: int, thread: int, pid: int, number: int) -> None:
        self.signalled.add((abs(pid), number))

    def on_child_ended(self, time: int, thread: int, pid: int, exit_code: int) -> None:
        self.exit_codes[pid] = exit_code

    def on_long_wait(
        self, time: int, thread: int, call: str, start: int, python: str, native: str
    ) -> None:
        stack = self.decoder.stack(python, native)
        blocked = Blocked(KIND_BY_CALL.get(call, "other"), call, stack=stack)
        blocked.children = tuple(self.exit_codes)[-1:] if blocked.kind == "child" else ()
        self._long.append((start, time, blocked))

    def add_missed_waits(self, children_at: Callable[[int], list[int]]) -> None:
        """Dozens of workers leave the watcher no CPU for long enough to miss a whole wait."""
        polls = self.process.polls
        for start, end, blocked in self._long:
            first, last = (
                bisect_left(polls, it, key=lambda poll: poll.time) for it in (start, end)
            )
            if last < len(polls) and not any(poll.blocked for poll in polls[first:last]):
                blocked.children = blocked.children or tuple(children_at(start))
                polls.insert(first, polls[first]._replace(time=start, cpu=-1, blocked=blocked))
                # It used no CPU meanwhile, so the clock at its end holds for its start.
                clock = self.process.cpu_clocks[self.process.main_thread]
                clock += [(start, cpu) for time, cpu in clock if time == end][:1]
