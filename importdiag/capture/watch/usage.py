"""A process's memory, threads and disk reads, on every platform that psutil knows."""

from __future__ import annotations

import re
import time
from contextlib import suppress

import psutil

from importdiag.capture.host.small_files import read_proc, stat_fields
from importdiag.capture.watch.family import UNREADABLE
from importdiag.model.recording import MemoryUse, ProcessRecording

MAJOR_FAULTS_FIELD, STEADY_BYTES = 9, 2**19
# To tell which pages are shared, the kernel goes through them all. That gets
# this share of our time, for all the processes together.
SHARE_FOR_COUNTING_PAGES = 0.03
PRIVATE_DIRTY = re.compile(rb"^Private_Dirty: +(\d+) kB$", re.MULTILINE)


def _unshared_bytes(handle: psutil.Process) -> int:
    """On Linux, psutil's figure would include the libraries that only this process has loaded."""
    if not psutil.LINUX:
        return handle.memory_full_info().uss
    (kilobytes,) = PRIVATE_DIRTY.findall(read_proc(f"/proc/{handle.pid}/smaps_rollup"))
    return int(kilobytes) * 1024


class UsageReader:
    def __init__(self) -> None:
        self._next_count = 0
        # When each process may be counted again. That is later, so that the others get a turn.
        self._next_turns: dict[int, int] = {}

    def read(
        self, process: ProcessRecording, handle: psutil.Process, is_last: bool = False
    ) -> None:
        """Each figure is read by itself, as any one may be missing."""
        with suppress(*UNREADABLE):
            self._read_memory(process, handle, is_last)
        with suppress(*UNREADABLE):
            process.most_threads = max(process.most_threads, handle.num_threads())
        with suppress(*UNREADABLE):
            process.kernel_cpu = int(handle.cpu_times().system * 1e9)
        # Windows counts reads from the cache too, and macOS has no such count.
        if psutil.LINUX:
            with suppress(*UNREADABLE):
                process.bytes_read = max(process.bytes_read, handle.io_counters().read_bytes)
            with suppress(*UNREADABLE):
                process.major_faults = int(stat_fields(f"/proc/{process.pid}")[MAJOR_FAULTS_FIELD])

    def _read_memory(
        self, process: ProcessRecording, handle: psutil.Process, is_last: bool
    ) -> None:
        sizes, now = handle.memory_info(), time.perf_counter_ns()
        if not sizes.rss:
            return
        process.memory.append((now, sizes.rss))
        needs_count = (process.was_forked or not psutil.LINUX) and not process.finished
        is_due = is_last or now >= max(self._next_count, self._next_turns.get(handle.pid, 0))
        unshared = self._count(handle) if needs_count and is_due else None
        if psutil.LINUX:
            use = process.memory_last_seen = MemoryUse(now, 0, sizes.rss, sizes.rss - sizes.shared)
            # Growth between the two readings would be counted twice.
            if unshared is not None and handle.memory_info().rss <= sizes.rss + STEADY_BYTES:
                process.inherited_memory = max(0, use.anonymous - unshared)
            process.note_private(use)
        elif unshared is not None:
            process.note_unshared(unshared)

    def _count(self, handle: psutil.Process) -> int:
        now, began = time.perf_counter_ns(), time.thread_time_ns()
        unshared = _unshared_bytes(handle)
        pause = int((time.thread_time_ns() - began) / SHARE_FOR_COUNTING_PAGES)
        self._next_count = now + pause
        self._next_turns[handle.pid] = now + pause * (len(self._next_turns) + 1)
        return unshared
