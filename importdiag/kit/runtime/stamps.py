"""Tells whether a file is still the one that was packed."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # A file's stamp, if that can be trusted; its size; and the checksum of its content.
    Source = tuple[Any, int, bytes]

# The program may patch `os`, or mock it.
status_of, file_type = os.stat, sys.modules["_io"].FileIO
source_hash = sys.modules["_imp"].source_hash


def stamp_of(status: "os.stat_result") -> "tuple[int, int, int, int]":
    """Any tool can put a file's date back, but none the time of its last change of status."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_unchanged(path: str, source: "Source") -> bool:
    """A copy has another stamp, so its content decides."""
    stamp, size, checksum = source
    try:
        status = status_of(path)
        if stamp_of(status) == stamp:
            return True
        if status.st_size != size:
            return False
        with file_type(path) as file:
            return bool(source_hash(0, file.read()) == checksum)
    except (OSError, ValueError):
        return False
