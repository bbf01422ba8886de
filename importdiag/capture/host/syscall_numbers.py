"""Names of the system calls that block or touch files, by number."""

from __future__ import annotations

import os
import sys

# The name, then the number on x86-64 and on aarch64.
NUMBERS = (
    ("read", 0, 63), ("write", 1, 64), ("open", 2, None), ("close", 3, 57), ("stat", 4, None),
    ("fstat", 5, 80), ("lstat", 6, None), ("poll", 7, None), ("lseek", 8, 62), ("mmap", 9, 222),
    ("mprotect", 10, 226), ("munmap", 11, 215), ("brk", 12, 214), ("rt_sigprocmask", 14, 135),
    ("ioctl", 16, 29), ("pread64", 17, 67), ("pwrite64", 18, 68), ("readv", 19, 65),
    ("writev", 20, 66), ("access", 21, None), ("select", 23, None), ("sched_yield", 24, 124),
    ("mremap", 25, 216), ("msync", 26, 227), ("madvise", 28, 233), ("pause", 34, None),
    ("nanosleep", 35, 101), ("sendfile", 40, 71), ("connect", 42, 203), ("accept", 43, 202),
    ("sendto", 44, 206), ("recvfrom", 45, 207), ("sendmsg", 46, 211), ("recvmsg", 47, 212),
    ("clone", 56, 220), ("fork", 57, None), ("vfork", 58, None), ("execve", 59, 221),
    ("exit", 60, 93), ("wait4", 61, 260), ("semop", 65, 193), ("fcntl", 72, 25), ("flock", 73, 32),
    ("fsync", 74, 82), ("fdatasync", 75, 83), ("getdents", 78, None), ("getcwd", 79, 17),
    ("chdir", 80, 49), ("rename", 82, None), ("mkdir", 83, None), ("rmdir", 84, None),
    ("unlink", 87, None), ("readlink", 89, None), ("rt_sigtimedwait", 128, 137),
    ("rt_sigsuspend", 130, 133), ("statfs", 137, 43), ("sync", 162, 81), ("gettid", 186, 178),
    ("futex", 202, 98), ("getdents64", 217, 61), ("restart_syscall", 219, 128),
    ("semtimedop", 220, 192), ("clock_gettime", 228, 113), ("clock_nanosleep", 230, 115),
    ("exit_group", 231, 94), ("epoll_wait", 232, None), ("waitid", 247, 95), ("openat", 257, 56),
    ("mkdirat", 258, 34), ("newfstatat", 262, 79), ("unlinkat", 263, 35), ("renameat", 264, 38),
    ("readlinkat", 267, 78), ("faccessat", 269, 48), ("pselect6", 270, 72), ("ppoll", 271, 73),
    ("epoll_pwait", 281, 22), ("accept4", 288, 242), ("recvmmsg", 299, 243),
    ("getrandom", 318, 278), ("statx", 332, 291), ("clone3", 435, 435), ("openat2", 437, 437),
    ("faccessat2", 439, 439), ("epoll_pwait2", 441, 441),
)  # fmt: skip

_IS_ARM = sys.platform == "linux" and os.uname().machine == "aarch64"
_NAMES = {arm if _IS_ARM else x86: name for name, x86, arm in NUMBERS}


def system_call_name(number: int) -> str:
    return _NAMES.get(number, f"syscall {number}")
