"""What was read from a log that someone else made."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from importdiag.model.importtime import ImporttimeRow
from importdiag.model.report import TargetError


@dataclass
class LoggedProcess:
    """The rows from one header to the next, among the lines that have the same label."""

    # What a launcher put before each line, such as a service or a rank.
    label: str
    has_header: bool
    rows: list[ImporttimeRow] = field(default_factory=list)


@dataclass
class ImporttimeLog:
    processes: list[LoggedProcess] = field(default_factory=list)
    headers: int = 0
    cached_rows: int = 0
    unreadable_rows: int = 0
    ends_inside_a_row: bool = False
    # The exception of a traceback that follows the last row.
    error: TargetError | None = None


class NativeFrame(NamedTuple):
    """A line of `strace -k`."""

    library: str
    # Empty where the library has no name for it.
    symbol: str
    offset: str
