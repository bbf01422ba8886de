"""Watches one thread from outside: is it running, queued or blocked?"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Set

from importdiag.capture.host.mounts import NamedPipes
from importdiag.capture.host.small_files import read_proc, stat_fields
from importdiag.capture.watch.blocked_calls import BlockedCalls, KernelCall
from importdiag.capture.watch.family import Family
from importdiag.capture.watch.stack_reader import ThreadReading, ThreadStacks
from importdiag.model.dataclass import dataclass
from importdiag.model.recording import Blocked, Poll, ProcessRecording, ThreadState

CALL = re.compile(rb"(running|-?\d+( 0x[0-9a-f]+)+)\n")
COUNTERS = re.compile(rb"(\d+) (\d+) ([1-9]\d*)\n")
SLEEPS = re.compile(rb"\nvoluntary_ctxt_switches:\s*(\d+)\n")
BYTES_READ = re.compile(rb"\nread_bytes:\s*(\d+)\n")
TRIES_FOR_A_CALL, PAUSE_FOR_A_CALL_S = 20, 0.002
# A thread has stood still if it ran for less than this share of its last few polls.
STILL_BELOW, RECENT_POLLS = 0.05, 8


@dataclass
class Instruments:
    """What the watchers of one process's threads share."""

    process: ProcessRecording
    stacks: ThreadStacks
    pipes: NamedPipes
    calls: BlockedCalls
    family: Family
    # The threads of the probe's sampler.
    own_threads: Set[int] = frozenset()


def _count(pattern: re.Pattern[bytes], path: str) -> int:
    found = pattern.search(read_proc(path))
    return int(found[1]) if found else -1


def _add_reading(blocked: Blocked, reading: ThreadReading) -> None:
    blocked.stack, blocked.last_path, blocked.paths_asked, blocked.children_polled = reading[:4]
    if blocked.kind == "sleep" and reading.only_child in blocked.children:
        blocked.children = (reading.only_child,)


class ThreadWatcher:
    def __init__(self, instruments: Instruments, thread: int, polls: list[Poll]) -> None:
        self.thread, self.polls = thread, polls
        self.blocked: Blocked | None = None
        self.call: KernelCall | None = None
        # When it was last found running or in a new call, and when last blocked.
        self.last_moved = self.last_blocked = 0
        self.sees_calls = False
        self._instruments, self._process = instruments, instruments.process
        self._task = f"/proc/{self._process.pid}/task/{thread}"
        self._episode: tuple[bytes, int] | None = None
        # By place in the native stack. One instruction serves every kind of lock.
        self._latest: dict[tuple[int, int], Blocked] = {}

    def poll(self) -> bool:
        """False if the thread has gone."""
        text = self._call_text()
        now = time.perf_counter_ns()
        counters = self.counters(now)
        self.sees_calls |= bool(text)
        if not text:  # The kernel lacks that file, or ptrace is restricted.
            if not (state := self._state_letter()):
                return False
            text = state if state in (b"S", b"D") else b"running"

        if text.startswith(b"running"):
            self.blocked, self._episode, self.last_moved = None, None, now
            self._instruments.stacks.note_running(self.thread, now)
        elif (text, counters.switches) != self._episode and not self._just_woke(text, counters):
            self._episode, self.last_moved = (text, counters.switches), now
            self.blocked = self._explain(text)
        self.last_blocked = now if self.blocked else self.last_blocked
        self.polls.append(counters._replace(blocked=self.blocked))
        return True

    def _just_woke(self, text: bytes, counters: Poll) -> bool:
        """Waking between our two readings makes the end of a call look like a second call."""
        return (text, counters.switches - 1) == self._episode and self._call_text() != text

    def _call_text(self) -> bytes:
        text = read_proc(f"{self._task}/syscall")
        return text if CALL.fullmatch(text) else b""

    def waits_on_a_lock(self) -> bool:
        call = KernelCall.parse(self._call_text())
        return call is not None and call.name == "futex"

    def is_still_in_its_call(self) -> bool:
        now = (read_proc(f"{self._task}/syscall"), self.counters(0).switches)
        return self.blocked is not None and now == self._episode

    def counters(self, now: int) -> Poll:
        if found := COUNTERS.fullmatch(read_proc(f"{self._task}/schedstat")):
            cpu, queued, switches = map(int, found.groups())
            return Poll(now, cpu, queued, switches, None, *self._sleeps_and_bytes_read(switches))
        return Poll(now, -1, -1, -1, None)

    def _sleeps_and_bytes_read(self, switches: int) -> tuple[int, int]:
        """They cost more to read, and explain nothing unless a wait has ended since."""
        if self.polls and self.polls[-1].switches == switches:
            return self.polls[-1].sleeps, self.polls[-1].bytes_read
        bytes_read = _count(BYTES_READ, f"{self._task}/io")
        # The total is read less often, and the rules must not see a disk wait with no disk read.
        self._process.bytes_read = max(self._process.bytes_read, bytes_read)
        return _count(SLEEPS, f"{self._task}/status"), bytes_read

    def _state_letter(self) -> bytes:
        return b"".join(stat_fields(self._task)[:1])

    def _explain(self, text: bytes) -> Blocked | None:
        call = self.call = KernelCall.parse(text)
        if call is None:
            return Blocked("file" if text == b"D" else "other")
        if not call.pc or call.name in ("exit", "exit_group"):
            return None
        blocked = self._explain_call(call)
        reading = self._instruments.stacks.read(self.thread, call.pc, call.sp)
        if read_proc(f"{self._task}/syscall") != text:
            # It moved on while it was being read, so the stack may be that of other work.
            blocked.stack = self._latest.get((call.pc, call.sp), blocked).stack
            return blocked
        _add_reading(blocked, reading)
        self._latest[call.pc, call.sp] = blocked
        return blocked

    def _explain_call(self, call: KernelCall) -> Blocked:
        blocked = self._instruments.calls.explain(call, self.thread)
        state = self._state_letter()
        # A thread that was stopped still shows the call that it was in. "t" is for a tracer.
        if state == b"T":
            return Blocked("stopped")
        if state == b"t" and blocked.kind in ("page-fault", "other"):
            return Blocked("other")
        # A wait for a local disk cannot be interrupted, and one for a named pipe can.
        if (
            blocked.kind == "file"
            and state == b"S"
            and (blocked.subject or "") in self._instruments.pipes
        ):
            blocked.kind = "pipe"
        return blocked

    def kernel_name(self) -> str:
        return os.fsdecode(read_proc(f"{self._task}/comm")).strip()

    def _next_call(self, deadline: int) -> KernelCall | None:
        """One that waits for the GIL wakes every few milliseconds, and may then queue for a CPU."""
        polls = self._process.polls_of(self.thread)[-RECENT_POLLS:]
        was_still = any(it.blocked for it in polls) and (
            polls[-1].cpu - polls[0].cpu < STILL_BELOW * (polls[-1].time - polls[0].time)
        )
        for _ in range(TRIES_FOR_A_CALL):
            if call := KernelCall.parse(self._call_text()):
                return call
            if was_still and time.perf_counter_ns() < deadline:
                time.sleep(PAUSE_FOR_A_CALL_S)
        return None

    def state(self, deadline: int) -> ThreadState:
        """With the whole of its Python stack. Until `deadline`, it may be given time to block."""
        call = self.call = self._next_call(deadline)
        pc, sp = (call.pc, call.sp) if call else (0, 0)
        reading = self._instruments.stacks.read(self.thread, pc, sp, whole=True)
        blocked = self.blocked = self._explain_call(call) if call else None
        if blocked:
            _add_reading(blocked, reading)
        return ThreadState(self.thread, self.kernel_name(), reading.stack, blocked)
