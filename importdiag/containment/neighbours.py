"""Keeps changed code from the hosts, servers and processes that unchanged code left alone."""

from __future__ import annotations

import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property

import psutil

from importdiag.capture.host.small_files import read_text
from importdiag.capture.watch.family import UNREADABLE
from importdiag.containment.seccomp import HANDOVER, NOT_EQUAL, Call, Rule

RULES = (
    Rule("connect"),
    Rule("sendto", (4, NOT_EQUAL, 0, 0)),
    Rule("sendmsg", (2, NOT_EQUAL, HANDOVER, 0)),
    Rule("sendmmsg"),
    Rule("kill", (1, NOT_EQUAL, 0, 0)),
    Rule("pidfd_send_signal", (1, NOT_EQUAL, 0, 0)),
    # What is queued on a ring passes no filter.
    Rule("io_uring_setup", is_missing=True),
)
# libc asks these for users' names and writes the system's log there, on any program's behalf.
LIBC_SOCKETS = ("/run/nscd/", "/run/systemd/userdb/", "/run/systemd/journal/", "/var/lib/sss/")
LONGEST_ADDRESS = 128
# Where the sockets cannot be listed, only a port that the kernel picks can be the run's own.
FIRST_DYNAMIC_PORT = 49152
LOOK_UP = "look up "


class Neighbours:
    """What serves on this machine before any contained run has begun."""

    def __init__(self) -> None:
        self.ports: Collection[int] = range(FIRST_DYNAMIC_PORT)
        self.sockets: set[str] = set()
        with suppress(*UNREADABLE):
            serving = (psutil.CONN_LISTEN, psutil.CONN_NONE)
            found = psutil.net_connections("all")
            addresses: list[object] = [it.laddr for it in found if it.status in serving]
            self.sockets = {it for it in addresses if isinstance(it, str)}
            self.ports = {it[1] for it in addresses if it and isinstance(it, tuple)}

    @cached_property
    def own_addresses(self) -> set[str]:
        return {each.address for listed in psutil.net_if_addrs().values() for each in listed}


class NeighbourGuard:
    """For one run. `permit` is given each act, such as "connect to 10.0.0.7:5432", and whether it
    is a signal."""

    def __init__(
        self,
        neighbours: Neighbours,
        known: set[str],
        permit: Callable[[str, bool], bool],
        is_scratch: Callable[[str], bool],
    ) -> None:
        self._neighbours, self._known = neighbours, known
        self._permit, self._is_scratch = permit, is_scratch
        self._earlier = set(psutil.pids())

    def answer(self, call: Call) -> None:
        is_signal = call.name in ("kill", "pidfd_send_signal")
        act = self._signal(call) if is_signal else self._connection(call)
        if act and not self._permit(act, is_signal):
            raise OSError(errno.EPERM, act)

    def _signal(self, call: Call) -> str | None:
        pid = call.integer(0)
        if call.name != "kill":
            facts = read_text(f"/proc/{call.thread}/fdinfo/{pid}").partition("\nPid:")[2].split()
            pid = int(facts[0]) if facts else 0
        is_foreign = abs(pid) in self._earlier and -pid != os.getpgid(call.thread)
        return f"send a signal to process {pid}" if is_foreign else None

    def _connection(self, call: Call) -> str | None:
        address, size = call.arguments[4:6] if call.name == "sendto" else call.arguments[1:3]
        if call.name in ("sendmsg", "sendmmsg"):
            address, size = struct.unpack("PI", call.read(address, 12).ljust(12))
        if not address:
            return None
        data = call.read(address, min(size & 0xFFFFFFFF, LONGEST_ADDRESS))
        (family,) = struct.unpack_from("H", data.ljust(2, b"\0"))
        if family == socket.AF_UNIX:
            return self._to_socket(call, data[2:])
        if family not in (socket.AF_INET, socket.AF_INET6):
            return None
        data = data.ljust(24, b"\0")
        host = ipaddress.ip_address(data[4:8] if family == socket.AF_INET else data[8:24])
        host, port = getattr(host, "ipv4_mapped", None) or host, int.from_bytes(data[2:4], "big")
        act = f"connect to {host}:{port}"
        if host.is_loopback or host.is_unspecified or str(host) in self._neighbours.own_addresses:
            return act if port in self._neighbours.ports else None
        return None if act not in self._known and self._has_moved(str(host), port) else act

    def _to_socket(self, call: Call, name: bytes) -> str | None:
        if name.startswith(b"\0"):
            path = os.fsdecode(name).replace("\0", "@")
            return f"connect to {path}" if path in self._neighbours.sockets else None
        path = os.path.realpath(call.absolute(os.fsdecode(name.partition(b"\0")[0])))
        is_foreign = os.path.exists(path) and not self._is_scratch(path)
        return f"connect to {path}" if is_foreign and not path.startswith(LIBC_SOCKETS) else None

    def _has_moved(self, host: str, port: int) -> bool:
        """A name that the unchanged run looked up may give another address each time."""
        if any(act.startswith("connect") and act.endswith(f":{port}") for act in self._known):
            for name in [act.removeprefix(LOOK_UP) for act in self._known if LOOK_UP in act]:
                with suppress(OSError, UnicodeError):
                    if host in (found[4][0] for found in socket.getaddrinfo(name, port)):
                        return True
        return False
