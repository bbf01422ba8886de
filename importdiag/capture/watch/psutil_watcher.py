"""Watches a process where there is no /proc. All that can be seen is whether it uses any CPU time.

Asking for single threads takes root on macOS, and a list of every thread of the system on Windows.
"""

from __future__ import annotations

import time
from collections import deque

import psutil

from importdiag.model.recording import MILLISECOND, Blocked, Poll, ProcessRecording, ThreadState

# A process that used under this share of this long is waiting. That is three ticks on Windows.
IDLE_SHARE, WINDOW = 0.25, 48 * MILLISECOND


class PsutilWatcher:
    sees_calls = False

    def __init__(self, process: ProcessRecording, handle: psutil.Process) -> None:
        self.last_blocked = 0
        self._polls, self._handle = process.polls, handle
        self._recent: deque[tuple[int, float]] = deque()
        self._blocked: Blocked | None = None

    def poll(self) -> None:
        try:
            used = self._handle.cpu_times()
        except (psutil.Error, OSError):
            return
        now, cpu = time.perf_counter_ns(), (used.user + used.system) * 1e9
        self._recent.append((now, cpu))
        while len(self._recent) > 1 and now - self._recent[1][0] >= WINDOW:
            self._recent.popleft()
        since, cpu_before = self._recent[0]
        if now - since >= WINDOW and cpu - cpu_before < IDLE_SHARE * (now - since):
            self._blocked, self.last_blocked = self._blocked or Blocked("other"), now
        else:
            self._blocked = None
        self._polls.append(Poll(now, -1, -1, -1, self._blocked))

    def poll_every_thread(self) -> None:
        self.poll()

    def poll_at_exit(self, end: int) -> None:
        """Nothing can be read of a process that has exited."""

    def is_still_in_its_call(self) -> bool:
        return False

    def thread_states(self) -> list[ThreadState]:
        return []
