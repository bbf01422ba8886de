"""The processes that a target has started."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import cache

import psutil

from importdiag.capture.host.capabilities import capabilities
from importdiag.capture.host.small_files import read_text, stat_fields
from importdiag.model.dataclass import dataclass

# psutil parses /proc strictly, and a sandbox such as gVisor may lack any file or field of it.
UNREADABLE = (psutil.Error, OSError, ValueError, LookupError, AttributeError, RuntimeError)
FEW_THREADS, START_FIELD, STATUS_FIELD = 32, 19, 49
# In nanoseconds. It is about twenty times what a thread takes to read.
PAUSE_PER_THREAD = 300_000


@cache
def _proc_lists_children() -> bool:
    return capabilities().has_proc and os.path.exists(f"/proc/self/task/{os.getpid()}/children")


class Children:
    """psutil reads every process on the machine to list them, so /proc is asked first. That lists
    them by the thread that started each, and hundreds of threads take milliseconds to read."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        # The threads that are read between two searches of them all.
        self._likely = {pid}
        self._next_search = 0

    def may_have_been_started_by(self, thread: int) -> None:
        self._likely.add(thread)

    def now(self) -> list[int]:
        with suppress(*UNREADABLE):
            if not _proc_lists_children():
                return [child.pid for child in psutil.Process(self._pid).children()]
            began = time.perf_counter_ns()
            is_search = began >= self._next_search
            threads = os.listdir(f"/proc/{self._pid}/task") if is_search else sorted(self._likely)
            found = {int(it): read_text(f"/proc/{self._pid}/task/{it}/children") for it in threads}
            self._likely = {self._pid, *(thread for thread, listed in found.items() if listed)}
            if is_search and len(found) > FEW_THREADS:
                self._next_search = began + PAUSE_PER_THREAD * len(found)
            return [int(child) for listed in found.values() for child in listed.split()]
        return []


def children_of(pid: int) -> list[int]:
    return Children(pid).now()


def with_descendants(children: list[int]) -> list[int]:
    found = list(children)
    for child in found:  # Grows as it is read.
        found += [each for each in children_of(child) if each not in found]
    return found


def command_of(pid: int) -> list[str]:
    try:
        return psutil.Process(pid).cmdline()
    except UNREADABLE:
        return []


def is_alive(process: psutil.Process) -> bool:
    try:
        # A main thread that has ended is a zombie even while its other threads run.
        is_over = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return process.is_running() and not is_over
    except psutil.Error:
        return False
    except UNREADABLE:
        return psutil.pid_exists(process.pid)


def exit_code_of(pid: int) -> int | None:
    """/proc has it only until the parent has asked for it."""
    with suppress(IndexError, ValueError):
        if (fields := stat_fields(f"/proc/{pid}"))[0] == b"Z":
            return os.waitstatus_to_exitcode(int(fields[STATUS_FIELD]))
    return None


def _start_of(pid: int) -> int:
    """In ticks, or -1 where /proc does not tell."""
    with suppress(IndexError, ValueError):
        return int(stat_fields(f"/proc/{pid}")[START_FIELD])
    return -1


@dataclass
class Sighting:
    parent: int
    first: int
    last: int


class Family:
    """Remembers each descendant, so that one whose parent has died can still be stopped, and an
    unrelated process that is given the same id never is."""

    def __init__(self, root: int = -1) -> None:
        """Without a root, it has only the members that are added."""
        self.root = root
        self.members: dict[int, psutil.Process] = {}
        # Of every member that there has been.
        self.sightings: dict[int, Sighting] = {}
        self._began = _start_of(root)
        if root > 0:
            self.add(root)

    def add(self, pid: int) -> None:
        if pid not in self.members and not self.is_older(pid):
            with suppress(*UNREADABLE):
                self.members[pid] = psutil.Process(pid)

    def is_older(self, pid: int) -> bool:
        """A child in a PID namespace goes by a low number, which here is another process's."""
        return 0 <= _start_of(pid) < self._began

    def note_parent_of(self, pid: int, now: int) -> None:
        """A launcher may have gone by the next refresh."""
        if pid != self.root and pid not in self.sightings:
            with suppress(*UNREADABLE):
                self.sightings[pid] = Sighting(psutil.Process(pid).ppid(), now, now)

    def refresh(self) -> list[psutil.Process]:
        self.members = {pid: each for pid, each in self.members.items() if is_alive(each)}
        unvisited = list(self.members)
        while unvisited:
            parent, now = unvisited.pop(), time.perf_counter_ns()
            for child in children_of(parent):
                self.sightings.setdefault(child, Sighting(parent, now, now)).last = now
                if child not in self.members:
                    self.add(child)
                    unvisited.append(child)
        return [each for each in self.members.values() if is_alive(each)]

    def largest_resident_set(self) -> int:
        sizes = [0]
        for member in self.members.values():
            with suppress(*UNREADABLE):
                sizes.append(member.memory_info().rss)
        return max(sizes)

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
