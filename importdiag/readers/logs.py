"""What was read from a log that someone else made."""

from __future__ import annotations

from dataclasses import field
from typing import NamedTuple

from importdiag.model.dataclass import dataclass
from importdiag.model.report import TargetError
from importdiag.readers.logged_tree import Forest


@dataclass
class ImporttimeLog:
    processes: list[Forest] = field(default_factory=list)
    has_left_processes_out: bool = False
    headers: int = 0
    cached_rows: int = 0
    unreadable_rows: int = 0
    ends_inside_a_row: bool = False
    # The exception of a traceback that follows the last row.
    error: TargetError | None = None
    # The position of the process that printed it.
    failed_at: int = 0


class NativeFrame(NamedTuple):
    """A line of `strace -k`."""

    library: str
    # Empty where the library has no name for it.
    symbol: str
    offset: str
