"""What /proc says of a process that importdiag did not start."""

from __future__ import annotations

import os
import re
import shutil
import time
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import psutil

from importdiag.capture.host.small_files import read_text, stat_fields, with_patience
from importdiag.capture.watch.family import UNREADABLE
from importdiag.model.paths import is_python_program

# Positions among the fields of `stat` that follow the name.
STATE, PARENT, FLAGS, KERNEL_TIME, THREADS, START_TIME = 0, 1, 6, 12, 17, 19
FORKED_WITHOUT_EXEC, KERNEL_THREAD = 0x40, 0x200000


class ProcessFacts(NamedTuple):
    # The process that it is a thread of, which is itself unless a thread's id was given.
    leader: int
    parent: int
    user: int
    # When it was started, on the clock of `perf_counter_ns`.
    started: int
    was_forked: bool
    is_zombie: bool
    is_kernel_thread: bool


def _status(path: str, name: str) -> list[int]:
    row = re.search(rf"^{name}:([\d\t ]+)$", read_text(f"{path}/status"), re.MULTILINE)
    return list(map(int, row[1].split())) if row else []


def facts_of(pid: int) -> ProcessFacts | None:
    path = f"/proc/{pid}"
    fields, leader, users = stat_fields(path), _status(path, "Tgid"), _status(path, "Uid")
    if len(fields) <= START_TIME or not (leader and users):
        return None
    # The count of ticks is rounded down, and a file written just before must not seem newer.
    since_boot = (int(fields[START_TIME]) + 1) * 10**9 // os.sysconf("SC_CLK_TCK")
    age = max(0, time.clock_gettime_ns(time.CLOCK_BOOTTIME) - since_boot)
    return ProcessFacts(
        leader[0],
        int(fields[PARENT]),
        users[0],
        time.perf_counter_ns() - age,
        was_forked=bool(int(fields[FLAGS]) & FORKED_WITHOUT_EXEC),
        is_zombie=fields[STATE] == b"Z" and int(fields[THREADS]) <= 1,
        is_kernel_thread=bool(int(fields[FLAGS]) & KERNEL_THREAD),
    )


def inner_id(pid: int, thread: int) -> int:
    """The id that a thread has inside its own container."""
    return (_status(f"/proc/{pid}/task/{thread}", "NSpid") or [thread])[-1]


def kernel_ticks(pid: int, thread: int) -> int:
    fields = stat_fields(f"/proc/{pid}/task/{thread}")
    return int(fields[KERNEL_TIME]) if len(fields) > KERNEL_TIME else 0


def link_of(pid: int, name: str) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/{name}")
    return ""


def root_of(pid: int) -> str:
    """What to put before its paths to reach its files. Empty if they are ours too."""
    with suppress(OSError):
        if not os.path.samestat(os.stat(f"/proc/{pid}/root"), os.stat("/")):
            return f"/proc/{pid}/root"
    is_apart = link_of(pid, "ns/mnt") != link_of(os.getpid(), "ns/mnt")
    return f"/proc/{pid}/root" if is_apart else ""


def variables_of(pid: int) -> dict[str, str]:
    """Those that it was started with."""
    with suppress(*UNREADABLE):
        return psutil.Process(pid).environ()
    return {}


def interpreter_of(pid: int, command: list[str], variables: dict[str, str]) -> str:
    """The kernel follows links, which would lose a virtual environment's name."""
    word = "".join(command[:1])
    return _as_named(link_of(pid, "exe"), word, link_of(pid, "cwd"), variables.get("PATH"))


@lru_cache(maxsize=64)
def _as_named(program: str, word: str, folder: str, search_path: str | None) -> str:
    """The process may be stuck on the very mount that this looks at."""
    found = [program]

    def look() -> None:
        in_folder = os.path.normpath(os.path.join(folder, word))
        named = in_folder if "/" in word else shutil.which(word, path=search_path)
        found.extend([named] if named and os.path.realpath(named) == program else [])

    if is_python_program(word):
        with_patience(look)
    return found[-1]
