"""Splits journals into records, as they grow."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from importdiag.capture.journal.records import END_OF_RECORD, NEXT_FIELD

MAPPED_JOURNAL = "mapped-journal"


class _GrowingFile:
    def __init__(self, path: Path, ends_in_zeros: bool = False) -> None:
        self.path, self._ends_in_zeros = path, ends_in_zeros
        self._position = 0
        self.ends_inside_a_record = False

    def new_records(self) -> Iterator[list[str]]:
        try:
            if os.stat(self.path).st_size == self._position:
                return
            file = self.path.open("rb", 0)
        except OSError:
            return
        with file:
            file.seek(self._position)
            unfinished = zero = b""
            while not zero and (chunk := file.read(1 << 18)):
                if self._ends_in_zeros:
                    chunk, zero, _ = chunk.partition(b"\0")
                whole, end, unfinished = (unfinished + chunk).rpartition(END_OF_RECORD.encode())
                self._position += len(whole) + len(end)
                self.ends_inside_a_record = bool(unfinished)
                for record in whole.decode("utf-8", "surrogateescape").split(END_OF_RECORD):
                    if record:
                        yield record.split(NEXT_FIELD)


class _MappedFile:
    """Its records are held back until those of the plain journal have reached their time."""

    def __init__(self, path: Path) -> None:
        self._file = _GrowingFile(path, ends_in_zeros=True)
        self._records: Iterator[list[str]] = iter(())
        self._next: list[str] | None = None
        self._read_at = 0

    def up_to(self, moment: float) -> Iterator[list[str]]:
        yield from self._of_last_reading(moment)
        if self._next is None and moment >= self._read_at:
            self._records, self._read_at = self._file.new_records(), time.perf_counter_ns()
            yield from self._of_last_reading(moment)

    def _of_last_reading(self, moment: float) -> Iterator[list[str]]:
        while texts := self._next or next(self._records, None):
            self._next = texts if _time_of(texts) > moment else None
            if self._next:
                return
            yield texts


def _time_of(texts: list[str]) -> int:
    return int(texts[1]) if len(texts) > 1 and texts[1].isdecimal() else 0


class JournalFile:
    """Reads the records that have been added since the last call. The native hooks write their
    most frequent ones to one of our files in memory, which they announce in the journal."""

    def __init__(self, path: Path) -> None:
        self._plain = _GrowingFile(path)
        self._mapped: _MappedFile | None = None

    @property
    def ends_inside_a_record(self) -> bool:
        return self._plain.ends_inside_a_record

    def new_records(self, are_last: bool = False) -> Iterator[list[str]]:
        # A mapped record from after this moment could overtake a plain one that we have not read.
        began = math.inf if are_last else time.perf_counter_ns()
        for texts in self._plain.new_records():
            is_announcement = texts[0] == MAPPED_JOURNAL and texts[-1].isdecimal()
            if self._mapped:
                yield from self._mapped.up_to(math.inf if is_announcement else _time_of(texts))
            if is_announcement:
                self._mapped = _MappedFile(Path("/proc/self/fd", texts[-1]))
            else:
                yield texts
        if self._mapped:
            yield from self._mapped.up_to(began)

    def remove(self) -> None:
        with suppress(OSError):
            self._plain.path.unlink()


def pids_with_journals(folder: Path) -> set[int]:
    try:
        names = (name.partition(".") for name in os.listdir(folder))
    except FileNotFoundError:  # The target has emptied the temporary folder, seal and all.
        return set()
    return {int(pid) for pid, _, suffix in names if suffix == "journal"}
