"""The processes that have a file locked, or that have the other end of a pipe or a socket."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import psutil

from importdiag.capture.host.small_files import read_text, with_patience
from importdiag.capture.watch.blocked_calls import DESCRIPTOR_CALLS, ENDPOINT, KernelCall
from importdiag.capture.watch.family import UNREADABLE
from importdiag.capture.watch.stack_reader import path_at
from importdiag.model.blocking import WRITES
from importdiag.model.recording import Blocked

LOCK_FILE = re.compile(r".*/(.*[._-])?lock|.*\.lck", re.IGNORECASE)
# A row of /proc/locks. That of a process which waits for the lock has an arrow.
HELD = re.compile(r"^\d+: +\w+ +\w+ +\w+ +(\d+) +\w+:\w+:(\d+) ", re.MULTILINE)
LARGEST_TABLE = 1 << 22
MAY_WRITE = 0o200


class ProcessHolders:
    def __init__(self, pid: int, job: Iterable[int]) -> None:
        self._pid, self._job = pid, list(job)
        self._open_in = cache(_open_in)

    def explain(self, blocked: Blocked, call: KernelCall) -> None:
        if blocked.kind == "file-lock":
            blocked.holder = self._holder_of(blocked.subject)
        elif blocked.kind == "sleep":
            self._explain_polling(blocked)
        elif blocked.kind == "socket":
            blocked.peers = tuple(self._connected_to(blocked.subject or ""))
        elif call.name in DESCRIPTOR_CALLS:
            link = path_at(self._pid, call.descriptor) or ""
            blocked.peers = tuple(self._at_other_end(link, is_write=call.name in WRITES))

    def _explain_polling(self, blocked: Blocked) -> None:
        """Without the hooks, all that shows of a loop that tries a lock is the open file."""
        opened = filter(LOCK_FILE.fullmatch, self._open_in(self._pid).values())
        for path in [blocked.last_path] if blocked.last_path else opened:
            if (holder := self._holder_of(path)) and holder != self._pid:
                blocked.last_path, blocked.holder = path, holder

    @cached_property
    def _locked(self) -> dict[int, int]:
        rows = HELD.finditer(read_text("/proc/locks", LARGEST_TABLE))
        return {int(row[2]): int(row[1]) for row in rows}

    def _holder_of(self, path: str | None) -> int | None:
        inodes: list[int] = []

        def look_up() -> None:
            with suppress(OSError, ValueError):
                inodes.append(os.stat(f"/proc/{self._pid}/root{path}").st_ino)

        is_found = path and self._locked and with_patience(look_up) and inodes
        return self._locked.get(inodes[0]) or None if is_found else None

    def _at_other_end(self, link: str, is_write: bool) -> Iterator[int]:
        """A pipe's ends share an inode. Those of a pair of sockets have neighbouring ones."""
        if not (endpoint := ENDPOINT.fullmatch(link)):
            return
        neighbours = [f"socket:[{int(endpoint[2]) + step}]" for step in (-1, 1)]
        for pid in self._job:
            for descriptor, target in self._open_in(pid).items():
                if endpoint[1] == "socket":
                    is_other_end = target in neighbours and pid != self._pid
                else:
                    is_other_end = target == link and _may_write(pid, descriptor) != is_write
                if is_other_end:
                    yield pid
                    break

    def _connected_to(self, peer: str) -> Iterator[int]:
        """Only the job's own, which serve the port that this one has connected to."""
        host, _, port = peer.rpartition(":")
        own = {it.laddr.ip for it in _connections(self._pid) if it.raddr}
        for pid in self._job if host.strip("[]") in own else ():
            if any(str(it.laddr.port) == port for it in _connections(pid) if it.laddr):
                yield pid


def _connections(pid: int) -> list[Any]:
    with suppress(*UNREADABLE):
        return psutil.Process(pid).net_connections("tcp")
    return []


def _open_in(pid: int) -> dict[int, str]:
    with suppress(OSError):
        return {int(it): path_at(pid, int(it)) or "" for it in os.listdir(f"/proc/{pid}/fd")}
    return {}


def _may_write(pid: int, descriptor: int) -> bool:
    with suppress(OSError):
        return bool(os.lstat(f"/proc/{pid}/fd/{descriptor}").st_mode & MAY_WRITE)
    return False
