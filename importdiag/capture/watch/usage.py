"""A process's memory, threads and disk reads, on every platform that psutil knows."""

from __future__ import annotations

import time
from contextlib import suppress

import psutil

from importdiag.capture.host.small_files import read_proc
from importdiag.capture.watch.family import UNREADABLE
from importdiag.model.recording import ProcessRecording

MAJOR_FAULTS_FIELD = 9


def read_usage(process: ProcessRecording, handle: psutil.Process) -> None:
    """Each figure is read by itself, as any one may be missing."""
    with suppress(*UNREADABLE):
        if resident := handle.memory_info().rss:
            process.memory.append((time.perf_counter_ns(), resident))
    with suppress(*UNREADABLE):
        process.most_threads = max(process.most_threads, handle.num_threads())
    with suppress(*UNREADABLE):
        process.kernel_cpu = int(handle.cpu_times().system * 1e9)
    # Windows counts reads from the cache too, and macOS has no such count.
    if psutil.LINUX:
        with suppress(*UNREADABLE):
            process.bytes_read = max(process.bytes_read, handle.io_counters().read_bytes)
        with suppress(*UNREADABLE):
            fields = read_proc(f"/proc/{process.pid}/stat").rpartition(b")")[2].split()
            process.major_faults = int(fields[MAJOR_FAULTS_FIELD])
