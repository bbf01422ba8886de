"""What a listener is told while the target runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from importdiag.model.dataclass import dataclass

ProgressKind = Literal["run", "process", "import", "imported", "stall", "resume"]


@dataclass(frozen=True, slots=True)
class Progress:
    """One thing that has just happened.

    | kind     | name                                                              |
    |----------|-------------------------------------------------------------------|
    | run      | which run begins, such as "run 2 of 5"                            |
    | process  | the command of a Python process that has started                  |
    | import   | the module whose import has begun                                 |
    | imported | the module whose import has ended                                 |
    | stall    | what the main thread has been waiting for, for half a second      |
    | resume   | empty: that wait is over                                          |
    """

    kind: ProgressKind
    name: str
    pid: int | None = None
    at_ms: float = 0.0


Listener = Callable[[Progress], object]
