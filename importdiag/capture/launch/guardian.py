"""Ends a target that no terminal would, should importdiag be killed.

No handler runs on SIGKILL, but the kernel closes our pipes. A shell waits for that. It covers the
target's children too, which PR_SET_PDEATHSIG would not, and needs no code between fork and exec.
Windows does the same for the processes in a job, when our handle of that is closed.
"""

from __future__ import annotations

import logging
import os
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from importdiag.capture.launch.signals import OWN_SESSION, has_terminal

log = logging.getLogger(__name__)

# It ignores what a target sends to its own process group. The id may be a process's or a group's.
SCRIPT = """
trap '' HUP INT QUIT TERM USR1 USR2 ALRM
read id || exit
read nothing
kill -s TERM -- -$id $id -$$; sleep 3; kill -s KILL -- -$id $id -$$
"""
# JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the third field is used.
JOB_LIMITS, EXTENDED_LIMITS = "@qqINNINII6Q4N", 9
KILL_ON_CLOSE, MAY_BREAK_AWAY, MAY_ASSIGN = 0x2000, 0x800, 0x101


class Guard(NamedTuple):
    add: Callable[[int], None]
    # Options of Popen that keep Ctrl-C from a child, so that it reaches only us.
    apart: dict[str, Any]

    def __call__(self, pid: int) -> None:
        """Call once the process has started."""
        self.add(pid)


@contextmanager
def guardian() -> Iterator[Guard]:
    with _job() if sys.platform == "win32" else _waiting_shell() as guard:
        yield guard


@contextmanager
def _job() -> Iterator[Guard]:
    import ctypes
    from ctypes.wintypes import HANDLE

    kernel = vars(ctypes)["WinDLL"]("kernel32")
    kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = HANDLE
    job = HANDLE(kernel.CreateJobObjectW(None, None))

    def set_limits(flags: int) -> None:
        limits = struct.pack(JOB_LIMITS, 0, 0, flags, *[0] * 16)
        kernel.SetInformationJobObject(job, EXTENDED_LIMITS, limits, len(limits))

    def guard(pid: int) -> None:
        process = HANDLE(kernel.OpenProcess(MAY_ASSIGN, False, pid))
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)

    set_limits(KILL_ON_CLOSE | MAY_BREAK_AWAY)
    try:
        yield Guard(guard, OWN_SESSION)
    finally:
        set_limits(MAY_BREAK_AWAY)  # A daemon that the target meant to leave is left.
        kernel.CloseHandle(job)


@contextmanager
def _waiting_shell() -> Iterator[Guard]:
    """The leader of a session or a group may not call `setsid`, as a plain child may. So the shell
    leads a group for the target to join, unless a terminal would stop that group's reads."""
    is_joined = not has_terminal()
    try:
        shell = subprocess.Popen(
            ["/bin/sh", "-c", SCRIPT],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            # Whatever kills our process group must miss it.
            **(_joining(0) if is_joined else OWN_SESSION),
        )
    except OSError as error:
        log.info("the target would outlive importdiag, as there is no shell: %s", error)
        yield Guard(lambda _: None, OWN_SESSION)
        return

    def guard(pid: int) -> None:
        assert shell.stdin
        with suppress(OSError):
            shell.stdin.write(b"%d\n" % pid)

    with shell:
        try:
            yield Guard(guard, _joining(shell.pid) if is_joined else OWN_SESSION)
        finally:
            shell.kill()


def _joining(group: int) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        return {"process_group": group}
    return {"preexec_fn": partial(os.setpgid, 0, group)}
