"""Ends a target that has a session of its own, should importdiag be killed.

No handler runs on SIGKILL, but the kernel closes our pipes. A shell waits for that. It covers the
target's children too, which PR_SET_PDEATHSIG would not, and needs no code between fork and exec.
Windows does the same for the processes in a job, when our handle of that is closed.
"""

from __future__ import annotations

import logging
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

log = logging.getLogger(__name__)

SCRIPT = 'read group && { read nothing; kill -s KILL -- "-$group"; }'
# JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the third field is used.
JOB_LIMITS, EXTENDED_LIMITS = "@qqINNINII6Q4N", 9
KILL_ON_CLOSE, MAY_BREAK_AWAY, MAY_ASSIGN = 0x2000, 0x800, 0x101


@contextmanager
def guardian() -> Iterator[Callable[[int], None]]:
    """Gives the function to call with the id of the session's leader, once that has started."""
    with _job() if sys.platform == "win32" else _waiting_shell() as guard:
        yield guard


@contextmanager
def _job() -> Iterator[Callable[[int], None]]:
    import ctypes
    from ctypes.wintypes import HANDLE

    kernel = vars(ctypes)["WinDLL"]("kernel32")
    kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = HANDLE
    job = HANDLE(kernel.CreateJobObjectW(None, None))

    def set_limits(flags: int) -> None:
        limits = struct.pack(JOB_LIMITS, 0, 0, flags, *[0] * 16)
        kernel.SetInformationJobObject(job, EXTENDED_LIMITS, limits, len(limits))

    def guard(leader: int) -> None:
        process = HANDLE(kernel.OpenProcess(MAY_ASSIGN, False, leader))
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)

    set_limits(KILL_ON_CLOSE | MAY_BREAK_AWAY)
    try:
        yield guard
    finally:
        set_limits(MAY_BREAK_AWAY)  # A daemon that the target meant to leave is left.
        kernel.CloseHandle(job)


@contextmanager
def _waiting_shell() -> Iterator[Callable[[int], None]]:
    try:
        shell = subprocess.Popen(
            ["/bin/sh", "-c", SCRIPT],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            # Whatever kills our process group must miss it.
            start_new_session=True,
        )
    except OSError as error:
        log.info("the target would outlive importdiag, as there is no shell: %s", error)
        yield lambda _: None
        return

    def guard(leader: int) -> None:
        assert shell.stdin
        with suppress(OSError):
            shell.stdin.write(b"%d\n" % leader)

    with shell:
        try:
            yield guard
        finally:
            shell.kill()
