"""The processes that a target has started."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import cache

import psutil

from importdiag.capture.host.capabilities import capabilities


@cache
def _proc_lists_children() -> bool:
    return capabilities().has_proc and os.path.exists("/proc/thread-self/children")


def children_of(pid: int) -> list[int]:
    """psutil reads every process on the machine to answer this, so /proc is asked first."""
    children: list[int] = []
    with suppress(OSError, psutil.Error):
        if not _proc_lists_children():
            return [child.pid for child in psutil.Process(pid).children()]
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as file:
                children += map(int, file.read().split())
    return children


def descendants_of(pid: int) -> list[int]:
    found = children_of(pid)
    for child in found:  # Grows as it is read.
        found += [each for each in children_of(child) if each not in found]
    return found


def command_of(pid: int) -> list[str]:
    try:
        return psutil.Process(pid).cmdline()
    except psutil.Error:
        return []


def is_alive(process: psutil.Process) -> bool:
    try:
        # A main thread that has ended is a zombie even while its other threads run.
        is_over = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return process.is_running() and not is_over
    except psutil.Error:
        return False


class Family:
    """Remembers each descendant, so that one whose parent has died can still be stopped, and an
    unrelated process that is given the same id never is."""

    def __init__(self, root: int) -> None:
        self.root = root
        self.members: dict[int, psutil.Process] = {}
        self.add(root)

    def add(self, pid: int) -> None:
        if pid not in self.members:
            with suppress(psutil.Error):
                self.members[pid] = psutil.Process(pid)

    def refresh(self) -> list[psutil.Process]:
        self.members = {pid: each for pid, each in self.members.items() if is_alive(each)}
        unvisited = list(self.members)
        while unvisited:
            for child in children_of(unvisited.pop()):
                if child not in self.members:
                    self.add(child)
                    unvisited.append(child)
        return [each for each in self.members.values() if is_alive(each)]

    def kill(self) -> None:
        """Repeats, because a member may have forked since it was listed."""
        for _ in range(20):
            if not (alive := self.refresh()):
                return
            for process in alive:
                with suppress(psutil.Error):
                    process.kill()
            # psutil.wait_procs would reap the target, and its exit status would be lost.
            time.sleep(0.02)
