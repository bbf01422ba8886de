"""Says in words what a blocked thread is waiting for."""

from __future__ import annotations

import re

from importdiag.model.recording import Blocked, BlockKind

# How /proc names a socket, by its inode.
SOCKET_LINK = re.compile(r"socket:\[(\d+)\]")
WRITES = ("write", "writev", "sendto", "sendmsg", "sendfile")
WORDS: dict[BlockKind, tuple[str, str]] = {
    # With a subject, and without.
    "sleep": ("sleeping", "sleeping"),
    "lock": ("waiting for a lock or a thread", "waiting for a lock or a thread"),
    "file-lock": ("waiting for the lock on {}", "waiting for a file lock"),
    "file": ("waiting for the filesystem at {}", "waiting for the filesystem"),
    "page-fault": ("paging in {}", "paging in a mapped file"),
    "socket": ("waiting for {}", "waiting on a socket"),
    "listening": ("listening on {}", "waiting for a connection"),
    "pipe": ("waiting on the pipe {}", "waiting on a pipe"),
    "child": ("waiting for `{}`", "waiting for a child process"),
    "device": ("waiting for the device {}", "waiting for a device"),
    "input": ("waiting for input", "waiting for input"),
    "stopped": ("stopped by a signal", "stopped by a signal"),
    "other": ("blocked", "blocked"),
}


def describe_blocked(blocked: Blocked) -> str:
    with_subject, without = WORDS[blocked.kind]
    words = with_subject.format(blocked.subject) if blocked.subject else without
    if blocked.module_lock:
        words = f"waiting for another thread's import of {blocked.module_lock}"
    return f"{words} ({blocked.call})" if blocked.call else words
