"""Whether a running process can be watched, and if not, why and what to do."""

from __future__ import annotations

import errno
import os
import re
import sys
from typing import NamedTuple

from importdiag.capture.host.capabilities import capabilities, yama_scope
from importdiag.capture.host.environment import container_name
from importdiag.capture.host.small_files import read_text
from importdiag.capture.running.proc_facts import ProcessFacts, facts_of
from importdiag.model.errors import UsageError

CAP_SYS_PTRACE = 19
AS_ROOT = 'run it as root: sudo "$(command -v importdiag)" --pid {pid}'
IN_A_CONTAINER = (
    "this container lacks the SYS_PTRACE capability. Run importdiag as root on the host, or from a "
    "container that has it and shares this one's processes (docker run --cap-add SYS_PTRACE "
    "--pid container:NAME; kubectl debug --profile general --target NAME)"
)


class Rights(NamedTuple):
    """What decides whether one process may read another."""

    is_root: bool
    may_trace_any: bool
    is_same_user: bool
    yama_scope: int
    is_in_a_container: bool


def require_watchable(pid: int) -> ProcessFacts:
    """Raises UsageError."""
    if obstacle := _why_no_reader():
        raise UsageError(f"--pid cannot work here: {obstacle}. Try: py-spy dump --pid {pid}")
    if not (facts := facts_of(pid)):
        where = " in this container" * _is_in_a_container()
        raise UsageError(f"there is no process {pid}{where}, or it is hidden from this user")
    if facts.leader != pid:
        raise UsageError(f"{pid} is a thread of process {facts.leader}: give --pid {facts.leader}")
    if pid == os.getpid():
        raise UsageError("a process cannot watch itself: run importdiag from another")
    if facts.is_zombie:
        raise UsageError(f"process {pid} has ended, and its parent has not collected it yet")
    if not facts.is_kernel_thread and not may_read(pid):
        raise UsageError(f"process {pid} cannot be read: {why_refused(_rights_over(facts), pid)}")
    return facts


def _why_no_reader() -> str | None:
    if sys.platform != "linux":
        return "it needs Linux"
    if obstacle := capabilities().no_native_hooks:
        return f"it needs the native libraries, and {obstacle}"
    return None if os.path.exists("/proc/self/syscall") else "this kernel has no /proc/PID/syscall"


def may_read(pid: int) -> bool:
    """The kernel checks our rights before it finds that the address is not a valid one."""
    import ctypes  # `require_watchable` has said so if it is missing.

    libc, room = ctypes.CDLL(None, use_errno=True), ctypes.c_char()
    vector = ctypes.c_size_t * 2
    one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
    libc.process_vm_readv(pid, vector(ctypes.addressof(room), 1), one, vector(0, 1), one, none)
    return ctypes.get_errno() not in (errno.EPERM, errno.EACCES, errno.ENOSYS)


def why_refused(rights: Rights, pid: int) -> str:
    as_root = AS_ROOT.format(pid=pid)
    if rights.yama_scope >= 3:
        return (
            "Yama forbids that even to root, until the next boot (kernel.yama.ptrace_scope is 3). "
            "Start the program under importdiag, with --timeout"
        )
    if rights.may_trace_any:
        whose = "this container's" if rights.is_in_a_container else "a"
        return (
            f"{whose} seccomp, AppArmor or SELinux profile forbids it. Allow process_vm_readv and "
            "ptrace there, or run importdiag outside it"
        )
    if not (rights.is_same_user or rights.is_root):
        return f"it belongs to another user. Run importdiag as that user, or {as_root}"
    if rights.is_in_a_container:
        return IN_A_CONTAINER
    if rights.is_root:
        return "this root lacks the SYS_PTRACE capability. Run importdiag from a login that has it"
    if rights.yama_scope:
        return (
            f"Yama allows that only to root{' and its ancestors' * (rights.yama_scope == 1)} "
            f"(kernel.yama.ptrace_scope is {rights.yama_scope}). Either {as_root}, or allow it "
            "until the next boot: sudo sysctl kernel.yama.ptrace_scope=0"
        )
    return f"it has made itself unreadable, or a security profile forbids it. To try, {as_root}"


def _rights_over(facts: ProcessFacts) -> Rights:
    held = re.search(r"^CapEff:\s*([0-9a-f]+)$", read_text("/proc/self/status"), re.MULTILINE)
    return Rights(
        is_root=os.geteuid() == 0,
        may_trace_any=bool(held and int(held[1], 16) >> CAP_SYS_PTRACE & 1),
        is_same_user=facts.user == os.getuid(),
        yama_scope=yama_scope(),
        is_in_a_container=_is_in_a_container(),
    )


def _is_in_a_container() -> bool:
    return container_name(os.environ) is not None
