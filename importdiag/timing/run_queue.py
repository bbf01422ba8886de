"""How long other jobs kept a run's main thread from a CPU. What the run did to itself is its own
cost, and stays in its time."""

from __future__ import annotations

import math
import os
import sys
from contextlib import suppress
from typing import NamedTuple

from importdiag.capture.host.capabilities import capabilities
from importdiag.capture.host.cpus import cpu_quota
from importdiag.capture.host.small_files import read_text
from importdiag.capture.watch.family import UNREADABLE, Family


class QueueTime(NamedTuple):
    ms: float = 0.0
    # The most of it that the run's other threads and children can have caused.
    own_ms: float = math.inf

    def excused_ms(self, within_ms: float = math.inf) -> float:
        """`within_ms` is the wait in the part of the run that is timed."""
        return max(0.0, min(self.ms, within_ms) - self.own_ms)


class RunQueue:
    """Make it just before the run."""

    def __init__(self) -> None:
        runnable = "".join(read_text("/proc/loadavg").split()[3:4]).partition("/")[0]
        # This thread is one. With no other, even a child that nobody reaps cannot hide its share.
        self._is_shared = runnable.isdecimal() and int(runnable) > 1
        self._reaped_ms = _reaped_cpu_ms()
        self._ran_ms = self._queued_ms = 0.0
        self._cpus = 1.0

    def read_at_exit(self, pid: int) -> None:
        """Waits for the exit, as the figures are gone once the process is reaped."""
        if sys.platform == "linux" and capabilities().has_proc and self._is_shared:
            with suppress(OSError, ValueError):  # Stopping it has reaped it.
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
                self._read(pid)

    def _read(self, pid: int) -> None:
        ran, queued, _ = map(int, read_text(f"/proc/{pid}/schedstat").split())
        self._cpus = len(os.sched_getaffinity(pid))
        self._ran_ms, self._queued_ms = ran / 1e6, queued / 1e6

    def time_so_far(self, pid: int, family: Family, queued_before_ms: float) -> QueueTime:
        """Of a server that is ready, and still runs."""
        with suppress(*UNREADABLE):
            if sys.platform == "linux" and self._is_shared:
                self._read(pid)
                living_s = sum(sum(it.cpu_times()[:4]) for it in family.refresh())
                return self._time(1000 * living_s, queued_before_ms)
        return QueueTime()

    def time(self, queued_before_ms: float) -> QueueTime:
        return self._time(_reaped_cpu_ms() - self._reaped_ms, queued_before_ms)

    def _time(self, cpu_ms: float, queued_before_ms: float) -> QueueTime:
        """The rest of the run keeps its main thread waiting only while it fills every CPU."""
        others_ms = max(0.0, cpu_ms - self._ran_ms)
        cpus = max(1.0, min(self._cpus, cpu_quota() or math.inf))
        return QueueTime(max(0.0, self._queued_ms - queued_before_ms), others_ms / cpus)


def _reaped_cpu_ms() -> float:
    if sys.platform == "win32":
        return 0.0
    import resource

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)
