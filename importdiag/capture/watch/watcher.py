"""Watches one Python process from outside: is its main thread running, queued or blocked?"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from importdiag.capture.host.mounts import NamedPipes
from importdiag.capture.host.small_files import read_proc
from importdiag.capture.journal.process_records import ProcessRecords
from importdiag.capture.watch.blocked_calls import BlockedCalls, KernelCall
from importdiag.capture.watch.stack_reader import StackReader
from importdiag.model.recording import MILLISECOND, Blocked, Poll, ThreadState

# A wait on a lock that lasts this long is worth asking the other threads about.
LONG_LOCK_WAIT = 10 * MILLISECOND
# Fewer short waits on a lock than this cannot add up to a finding.
FEW_LOCK_WAITS = 4
MAX_OTHER_THREADS = 16
SLEEPS = re.compile(rb"\nvoluntary_ctxt_switches:\s*(\d+)\n")
BYTES_READ = re.compile(rb"\nread_bytes:\s*(\d+)\n")


def _state_letter(stat: bytes) -> bytes:
    return stat.rpartition(b")")[2][1:2]


def _count(pattern: re.Pattern[bytes], path: str) -> int:
    found = pattern.search(read_proc(path))
    return int(found[1]) if found else -1


class Watcher:
    def __init__(
        self,
        records: ProcessRecords,
        reader: StackReader,
        pipes: NamedPipes,
        catch_up: Callable[[], None],
    ) -> None:
        """`catch_up` reads the journal, which says where the stacks and libraries are."""
        self.records = records
        self.process = records.process
        self.blocked: Blocked | None = None
        self.blocked_since = self.last_blocked = 0
        self.sees_calls = False
        self._reader, self._pipes = reader, pipes
        self._catch_up = catch_up
        self._calls = BlockedCalls(self.process.pid)
        self._task = f"/proc/{self.process.pid}/task/{self.process.pid}"
        self._episode: tuple[bytes, int] | None = None
        self._next_look_at_others = self._lock_waits = 0
        self._latest_by_pc: dict[int, Blocked] = {}

    def poll(self) -> None:
        text = read_proc(f"{self._task}/syscall")
        now = time.perf_counter_ns()
        counters = self._counters(now)
        self.sees_calls |= bool(text)
        if not text:  # The kernel lacks that file, or ptrace is restricted.
            state = _state_letter(read_proc(f"{self._task}/stat"))
            if not state:
                return
            text = state if state in (b"S", b"D") else b"running"

        if text.startswith(b"running"):
            self.blocked = self._episode = None
        elif (text, counters.switches) != self._episode:
            self._episode, self.blocked_since = (text, counters.switches), now
            self._next_look_at_others = now + LONG_LOCK_WAIT
            self.blocked = self._explain(text)
            if self.blocked and self.blocked.kind == "lock":
                self._lock_waits += 1
                # No wait for the GIL is long, but many add up. Ever fewer of them are looked into.
                if self._lock_waits >= FEW_LOCK_WAITS and self._lock_waits.bit_count() == 1:
                    self.blocked.other_threads += self._other_threads()
        elif self.blocked and self.blocked.kind == "lock" and now >= self._next_look_at_others:
            self._next_look_at_others = now + (now - self.blocked_since) // 2
            self.blocked.other_threads += self._other_threads()
        self.last_blocked = now if self.blocked else self.last_blocked
        self.process.polls.append(counters._replace(blocked=self.blocked))

    def poll_at_exit(self, end: int) -> None:
        """The counters of a process that has exited stay readable until it is reaped."""
        counters = self._counters(end)
        if counters.cpu >= 0:
            self.process.polls.append(counters)

    def _counters(self, now: int) -> Poll:
        match read_proc(f"{self._task}/schedstat").split():
            case [cpu, queued, switches] if int(switches):
                waits = self._sleeps_and_bytes_read(int(switches))
                return Poll(now, int(cpu), int(queued), int(switches), None, *waits)
        return Poll(now, -1, -1, -1, None)

    def _sleeps_and_bytes_read(self, switches: int) -> tuple[int, int]:
        """They cost more to read, and explain nothing unless a wait has ended since."""
        polls = self.process.polls
        if polls and polls[-1].switches == switches:
            return polls[-1].sleeps, polls[-1].bytes_read
        bytes_read = _count(BYTES_READ, f"{self._task}/io")
        # The total is read less often, and the rules must not see a disk wait with no disk read.
        self.process.bytes_read = max(self.process.bytes_read, bytes_read)
        return _count(SLEEPS, f"{self._task}/status"), bytes_read

    def _explain(self, text: bytes) -> Blocked | None:
        call = KernelCall.parse(text)
        if call is None:
            return Blocked("file" if text == b"D" else "other")
        if not call.pc or call.name in ("exit", "exit_group"):
            return None
        if self.records.map_address is None:
            self._catch_up()
        blocked = self._explain_call(call, self._task)
        reading = self._reader.read(self.records, self.process.pid, call.pc, call.sp)
        if read_proc(f"{self._task}/syscall") != text:
            # It moved on while it was being read, so the stack may be that of other work.
            blocked.stack = self._latest_by_pc.get(call.pc, blocked).stack
            return blocked
        blocked.stack, blocked.last_path, blocked.paths_asked, blocked.children_polled = reading
        if blocked.kind in ("page-fault", "other"):
            state = _state_letter(read_proc(f"{self._task}/stat"))
            if state in (b"T", b"t"):  # The second is for a tracer.
                blocked.kind, blocked.call = "stopped" if state == b"T" else "other", None
        self._latest_by_pc[call.pc] = blocked
        return blocked

    def _explain_call(self, call: KernelCall, task: str) -> Blocked:
        blocked = self._calls.explain(call)
        # A wait for a local disk cannot be interrupted, and one for a named pipe can.
        if (
            blocked.kind == "file"
            and _state_letter(read_proc(f"{task}/stat")) == b"S"
            and (blocked.subject or "") in self._pipes
        ):
            blocked.kind = "pipe"
        return blocked

    def thread_ids(self) -> list[int]:
        with suppress(OSError):
            return sorted(map(int, os.listdir(f"/proc/{self.process.pid}/task")))
        return []

    def thread_state(self, thread: int, whole_stack: bool = False) -> ThreadState:
        task = f"/proc/{self.process.pid}/task/{thread}"
        call = KernelCall.parse(read_proc(f"{task}/syscall"))
        pc, sp = (call.pc, call.sp) if call else (0, 0)
        stack = self._reader.read(self.records, thread, pc, sp, whole_stack).stack
        blocked = self._explain_call(call, task) if call else None
        if blocked:
            blocked.stack = stack
        return ThreadState(thread, os.fsdecode(read_proc(f"{task}/comm")).strip(), stack, blocked)

    def _other_threads(self) -> list[ThreadState]:
        newest = [each for each in self.thread_ids() if each != self.process.pid]
        return [self.thread_state(thread) for thread in newest[-MAX_OTHER_THREADS:]]


def read_usage(records: ProcessRecords, handle: psutil.Process) -> None:
    """Memory, threads and disk reads. This works on every platform that psutil does."""
    process = records.process
    with suppress(psutil.Error, OSError):
        if resident := handle.memory_info().rss:
            process.memory.append((time.perf_counter_ns(), resident))
        process.most_threads = max(process.most_threads, handle.num_threads())
        process.kernel_cpu = int(handle.cpu_times().system * 1e9)
        if hasattr(handle, "io_counters"):
            process.bytes_read = max(process.bytes_read, handle.io_counters().read_bytes)
    if fields := read_proc(f"/proc/{process.pid}/stat").rpartition(b")")[2].split():
        process.major_faults = int(fields[9])
