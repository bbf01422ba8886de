"""Ends a target and its children. Each is asked, and given time, before it is killed."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from importdiag.capture.watch.family import Family

GRACE_S, PAUSE_S = 3, 0.01


class Stop:
    def __init__(
        self, root: subprocess.Popen[bytes], family: Family, is_urgent: Callable[[], bool]
    ) -> None:
        """`is_urgent` cuts every wait short."""
        self._root, self._family, self._is_urgent = root, family, is_urgent
        self._group = group_of(root.pid)
        family.refresh()

    def after_interrupt(self, has_reached_it: bool, grace_s: float) -> None:
        with suppress(OSError, ValueError):  # Windows cannot send it.
            if not has_reached_it:
                self._root.send_signal(signal.SIGINT)
            self._wait(self._is_root_alive, grace_s)

    def end_all(self, root_first: bool = True) -> None:
        """A server stops its own workers, in its own order, so they are asked only afterwards."""
        with suppress(OSError):
            self._root.terminate()
        if root_first:
            self._wait(self._is_root_alive, GRACE_S)
        attached = [member for member in self._others() if group_of(member.pid) == self._group]
        _terminate(attached)
        # A child that has detached itself is meant to outlive the rest, so it may finish first.
        self._wait(
            lambda: bool(self._others()) or (not root_first and self._is_root_alive()), GRACE_S
        )
        if detached := [member for member in self._others() if member not in attached]:
            _terminate(detached)
            self._wait(lambda: bool(self._others()), GRACE_S)
        self._family.kill()

    def _is_root_alive(self) -> bool:
        self._family.refresh()  # A child that is started now is an orphan a moment later.
        return self._root.poll() is None

    def _others(self) -> list[psutil.Process]:
        return [member for member in self._family.refresh() if member.pid != self._root.pid]

    def _wait(self, is_going_on: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while is_going_on() and time.monotonic() < deadline and not self._is_urgent():
            time.sleep(PAUSE_S)


def group_of(pid: int) -> int | None:
    with suppress(OSError, AttributeError):
        return os.getpgid(pid)
    return None


def _terminate(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
