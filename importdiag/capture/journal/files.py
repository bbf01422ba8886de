"""Splits journals into records, as they grow."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from importdiag.capture.journal.records import END_OF_RECORD, NEXT_FIELD


class JournalFile:
    """Reads the records that have been added since the last call."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._position = 0
        self.ends_inside_a_record = False

    def new_records(self) -> Iterator[list[str]]:
        try:
            if os.stat(self.path).st_size == self._position:
                return
            file = self.path.open("rb")
        except OSError:
            return
        with file:
            file.seek(self._position)
            unfinished = b""
            while chunk := file.read(1 << 18):
                whole, end, unfinished = (unfinished + chunk).rpartition(END_OF_RECORD.encode())
                self._position += len(whole) + len(end)
                self.ends_inside_a_record = bool(unfinished)
                for record in whole.decode("utf-8", "surrogateescape").split(END_OF_RECORD):
                    if record:
                        yield record.split(NEXT_FIELD)


def pids_with_journals(folder: Path) -> set[int]:
    try:
        names = (name.partition(".") for name in os.listdir(folder))
    except FileNotFoundError:  # The target has emptied the temporary folder, seal and all.
        return set()
    return {int(pid) for pid, _, suffix in names if suffix == "journal"}
