"""Reads files that may be missing or unreadable. Those count as empty."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

# The target may have hung on the very mount that holds its packages.
PATIENCE_S = 3


def with_patience(read: Callable[[], None], seconds: float = PATIENCE_S) -> bool:
    """Returns False if it is still reading after that long. It is then left to itself."""
    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(seconds)
    return not reader.is_alive()


def read_text(path: str | os.PathLike[str], limit: int = 1 << 16, errors: str = "replace") -> str:
    try:
        with open(path, encoding="utf-8", errors=errors) as file:
            return file.read(limit)
    except (OSError, ValueError):
        return ""


def read_proc(path: str) -> bytes:
    """Without a file object, as it is called for every poll."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            # With many CPUs or groups, `status` is longer than a page.
            return os.read(descriptor, 16384)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def stat_fields(folder: str) -> list[bytes]:
    """Of a process or a thread in /proc: those after its name, which may hold any character."""
    return read_proc(f"{folder}/stat").rpartition(b")")[2].split()


def read_memory(pid: int, address: int, size: int) -> bytes:
    """Less than was asked for, where the mapping ends."""
    with suppress(OSError, OverflowError), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        return os.pread(memory.fileno(), size, address)
    return b""
