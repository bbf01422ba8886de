"""A traced system call."""

from __future__ import annotations

from typing import NamedTuple


class SystemCall(NamedTuple):
    """One call, as strace printed it. What the log's options left out is None."""

    thread: int | None
    # Seconds, on whatever clock the log uses.
    time: float | None
    name: str
    arguments: str
    result: str
    error: str | None
    duration: float | None
    instruction: int | None = None
