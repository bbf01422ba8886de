"""Works out what a blocked thread is waiting for, from /proc alone."""

from __future__ import annotations

import os
import re
import signal
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import psutil

from importdiag.capture.host.small_files import read_memory
from importdiag.capture.host.syscall_numbers import system_call_name
from importdiag.capture.watch.family import UNREADABLE, Children, command_of, with_descendants
from importdiag.capture.watch.stack_reader import CURRENT_FOLDER, path_at
from importdiag.model.recording import MILLISECOND, Blocked, BlockKind

KIND_BY_CALL: dict[str, BlockKind] = {
    **dict.fromkeys(("nanosleep", "clock_nanosleep", "restart_syscall", "pause"), "sleep"),
    **dict.fromkeys(("rt_sigsuspend", "rt_sigtimedwait"), "sleep"),
    **dict.fromkeys(("futex", "semop", "semtimedop"), "lock"),
    **dict.fromkeys(("sync", "msync", "execve"), "file"),
}
CHILD_CALLS = ("wait4", "waitid", "vfork", "clone", "clone3")
PATH_CALLS = (
    "open", "stat", "lstat", "access", "readlink", "statfs", "chdir", "mkdir", "rmdir", "rename",
    "unlink",
)  # fmt: skip
PATH_AT_CALLS = (
    "openat", "openat2", "newfstatat", "statx", "faccessat", "faccessat2", "readlinkat", "mkdirat",
    "unlinkat", "renameat",
)  # fmt: skip
DESCRIPTOR_CALLS = (
    "read", "readv", "pread64", "write", "writev", "pwrite64", "ioctl", "close", "fstat", "lseek",
    "fsync", "fdatasync", "getdents", "getdents64", "sendfile", "connect", "accept", "accept4",
    "sendto", "sendmsg", "recvfrom", "recvmsg", "recvmmsg",
)  # fmt: skip
# When a thread waits on several descriptors, the first of these kinds is taken as the reason.
MOST_TELLING: Sequence[BlockKind] = (
    "socket", "child", "device", "listening", "input", "file", "sleep", "pipe", "other",
)  # fmt: skip
MAX_DESCRIPTORS = 64
FEW_SIGNALS = 8
ENDPOINT = re.compile(r"(socket|pipe):\[(\d+)\]")


class KernelCall(NamedTuple):
    """A line of /proc/PID/task/TID/syscall. `name` is None for a page fault."""

    name: str | None
    arguments: tuple[int, ...]
    sp: int
    pc: int

    @classmethod
    def parse(cls, text: bytes) -> KernelCall | None:
        """None for a thread that is running."""
        words = text.split()
        if len(words) < 3:
            return None
        *arguments, sp, pc = (int(word, 16) for word in words[1:])
        return cls(system_call_name(int(words[0])) if arguments else None, tuple(arguments), sp, pc)

    @property
    def descriptor(self) -> int:
        return _descriptor(self.arguments[0])


def _descriptor(argument: int) -> int:
    """Only the low half of the register is meaningful, and it is signed."""
    return (argument + 2**31) % 2**32 - 2**31


class BlockedCalls:
    def __init__(self, pid: int, peer_of: Callable[[int], str | None]) -> None:
        """`peer_of` gives what the hooks saw a socket connect to, by its inode."""
        self.pid, self._peer_of, self._children = pid, peer_of, Children(pid)
        self._sockets: dict[int, tuple[BlockKind, str] | None] = {}
        # The sockets that a server here has accepted.
        self._accepted: set[int] = set()
        # What each process has open. A pool's one call may wait on a pipe to each of its workers.
        self._open_in = cache(_open_in)

    def explain(self, call: KernelCall, thread: int) -> Blocked:
        self._children.may_have_been_started_by(thread)
        self._open_in.cache_clear()
        blocked = self._explain(call.name, call.arguments) if call.name else Blocked("page-fault")
        blocked.call = call.name
        if call.name == "futex":
            blocked.has_time_limit = bool(call.arguments[3])
        elif call.name in ("epoll_wait", "epoll_pwait") and _descriptor(call.arguments[3]) >= 0:
            blocked.time_limit = _descriptor(call.arguments[3]) * MILLISECOND
        return blocked

    def _explain(self, name: str, arguments: tuple[int, ...]) -> Blocked:
        first = _descriptor(arguments[0])
        if name == "rt_sigtimedwait" and self._is_for_child_signal(arguments[0]):
            return self._on_children(self._children.now()[::-1])
        if name in KIND_BY_CALL:
            return Blocked(KIND_BY_CALL[name], children=tuple(self._children.now()))
        if name in CHILD_CALLS:
            wanted = {"wait4": first, "waitid": _descriptor(arguments[1])}.get(name)
            children = self._children.now()
            return self._on_children([wanted] if wanted in children else children[::-1])
        if name in PATH_CALLS:
            return self._on_path(path_at(self.pid, CURRENT_FOLDER, self._string(arguments[0])))
        if name in PATH_AT_CALLS:
            return self._on_path(path_at(self.pid, first, self._string(arguments[1])))
        if name in ("flock", "fcntl"):
            return Blocked("file-lock", subject=path_at(self.pid, first))
        if name in DESCRIPTOR_CALLS:
            return self._on_descriptor(first)
        if name == "getrandom":
            return Blocked("device", subject="the kernel's entropy pool")
        if name == "mmap" and _descriptor(arguments[4]) >= 0:
            return self._on_descriptor(_descriptor(arguments[4]))
        descriptors = self._polled_descriptors(name, arguments)
        if descriptors is None:
            return Blocked("other")
        if not descriptors:
            return self._explain("nanosleep", arguments)
        reasons = list(map(self._on_descriptor, descriptors[:MAX_DESCRIPTORS]))
        if any(reason.kind == "listening" for reason in reasons):
            reasons = [reason for reason in reasons if reason.inode not in self._accepted]
        return min(reasons, key=lambda reason: MOST_TELLING.index(reason.kind))

    def _is_for_child_signal(self, address: int) -> bool:
        wanted = int.from_bytes(read_memory(self.pid, address, 8), "little")
        is_selective = wanted.bit_count() <= FEW_SIGNALS
        return is_selective and bool(wanted >> (signal.SIGCHLD - 1) & 1 and self._children.now())

    def _string(self, address: int) -> str:
        return os.fsdecode(read_memory(self.pid, address, 1024).partition(b"\0")[0])

    def _details(self, descriptor: int, key: str) -> list[int]:
        with suppress(*UNREADABLE), open(f"/proc/{self.pid}/fdinfo/{descriptor}") as file:
            return [int(line.split()[1]) for line in file if line.startswith(key)]
        return []

    def _polled_descriptors(self, name: str, arguments: tuple[int, ...]) -> list[int] | None:
        if name in ("poll", "ppoll"):
            table = read_memory(self.pid, arguments[0], 8 * min(arguments[1], MAX_DESCRIPTORS))
            return [row[0] for row in struct.iter_unpack("ihh", table[: len(table) // 8 * 8])]
        if name in ("select", "pselect6"):
            count = min(_descriptor(arguments[0]), 1024)
            bits = 0
            for address in filter(None, arguments[1:3]):
                bits |= int.from_bytes(read_memory(self.pid, address, (count + 7) // 8), "little")
            return [descriptor for descriptor in range(count) if bits >> descriptor & 1]
        if name.startswith("epoll_"):
            return self._details(_descriptor(arguments[0]), "tfd:")
        return None

    def _on_children(self, children: Sequence[int]) -> Blocked:
        command = " ".join(command_of(children[0])) if children else ""
        if command == " ".join(command_of(self.pid)):
            command = ""  # Until a child has called exec, it shows its parent's command.
        return Blocked("child", subject=command or None, children=tuple(children))

    def _on_path(self, path: str | None) -> Blocked:
        if path and re.match(r"/dev/(pts/|tty)", path):
            return Blocked("input", subject=path)
        is_device = path and re.match(r"/(dev|proc|sys)/(?!shm/)", path)
        return Blocked("device" if is_device else "file", subject=path)

    def _on_descriptor(self, descriptor: int) -> Blocked:
        target = path_at(self.pid, descriptor) or ""
        if target.endswith("/ptmx") and (children := self._children.now()):
            return self._on_children(children[::-1])
        if target.startswith("/"):
            return self._on_path(target)
        if "pidfd" in target:
            return self._on_children(self._details(descriptor, "Pid:"))
        if "timerfd" in target:
            return Blocked("sleep")
        if not (endpoint := ENDPOINT.fullmatch(target)):
            return Blocked("other", subject=target.removeprefix("anon_inode:").strip("[]") or None)
        inode = int(endpoint[2])
        if endpoint[1] == "socket" and (peer := self._socket(inode)):
            return Blocked(peer[0], subject=peer[1], inode=inode)
        if holders := self._holders_of_other_end(endpoint[1], inode):
            return self._on_children(holders)
        kind: BlockKind = "input" if descriptor == 0 else "pipe"
        return Blocked(kind, inode=inode, children=tuple(self._children.now()))

    def _holders_of_other_end(self, kind: str, inode: int) -> list[int]:
        """A pipe's ends share an inode. Those of a pair of sockets have neighbouring ones."""
        if kind == "pipe":
            ends = [f"pipe:[{inode}]"]
        else:
            ends = [f"socket:[{inode - 1}]", f"socket:[{inode + 1}]"]
        children = with_descendants(self._children.now())
        holders = [pid for pid in children if any(self._open_in(pid)[end] for end in ends)]
        if not holders or kind == "pipe":
            return [] if holders and self._may_be_between_threads(ends[0]) else holders
        # With both ends here, a child has only inherited them.
        return [] if any(self._open_in(self.pid)[end] for end in ends) else holders

    def _may_be_between_threads(self, pipe: str) -> bool:
        with suppress(OSError):
            return (
                len(os.listdir(f"/proc/{self.pid}/task")) > 1 and self._open_in(self.pid)[pipe] > 1
            )
        return False

    def _socket(self, inode: int) -> tuple[BlockKind, str] | None:
        """The kernel's tables take 10 ms or more to read, so all that they say is kept."""
        if inode not in self._sockets and (peer := self._peer_of(inode)):
            self._sockets[inode] = None if peer.startswith("unix:") else ("socket", peer)
        if inode not in self._sockets:
            self._sockets[inode] = None
            with suppress(*UNREADABLE):
                connections = psutil.Process(self.pid).net_connections("inet")
                ports = {each.laddr[1:] for each in connections if each.status == "LISTEN"}
                for each in connections:
                    link = ENDPOINT.fullmatch(path_at(self.pid, each.fd) or "")
                    if link and (address := each.raddr or each.laddr):
                        host = f"[{address.ip}]" if ":" in address.ip else address.ip
                        kind: BlockKind = "listening" if each.status == "LISTEN" else "socket"
                        self._sockets[int(link[2])] = kind, f"{host}:{address.port}"
                        if each.raddr and each.laddr[1:] in ports:
                            self._accepted.add(int(link[2]))
        return self._sockets[inode]


def _open_in(pid: int) -> Counter[str | None]:
    with suppress(OSError):
        return Counter(path_at(pid, int(each)) for each in os.listdir(f"/proc/{pid}/fd"))
    return Counter()
