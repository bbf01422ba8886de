"""The one kind of edge. It is given for each slice of a wait, which tells who waited and when."""

from __future__ import annotations

from typing import Literal, NamedTuple

On = Literal[
    "thread", "future", "lock", "import", "gil", "mutex", "file-lock", "pipe", "socket", "child",
    "signal",
]  # fmt: skip


class Party(NamedTuple):
    """A thread. Its main thread stands for a process."""

    pid: int
    thread: int


class Edge(NamedTuple):
    awaited: Party
    # "signal" is an event, a queue or whatever else has no holder.
    on: On = "signal"
    # False if it is inferred from what the parties were doing.
    is_sure: bool = False
    # When the awaited one was done, for a loop that only learns of that at its next look.
    done: int | None = None
