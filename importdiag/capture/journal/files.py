"""Splits journals into records, and decodes the stacks in them. The format is in docs/design.md."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from importdiag.capture.host.machine import LocalMachine
from importdiag.model.stack import (
    GENERATED_CODE,
    NO_STACK,
    Address,
    Frame,
    Stack,
    role_of_library,
)

END_OF_RECORD, NEXT_FIELD, NEXT_ITEM, NEXT_PART = "\x1e", "\x1f", "\x1d", "\x1c"


class JournalFile:
    """Reads the records that have been added since the last call."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._position = 0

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
                for record in whole.decode("utf-8", "surrogateescape").split(END_OF_RECORD):
                    if record:
                        yield record.split(NEXT_FIELD)


def pids_with_journals(folder: Path) -> set[int]:
    names = (name.partition(".") for name in os.listdir(folder))
    return {int(pid) for pid, _, suffix in names if suffix == "journal"}


def split_items(field: str) -> list[str]:
    return field.split(NEXT_ITEM) if field else []


class StackDecoder:
    """Decodes one process's stacks. Equal frames are shared, as a long run repeats most."""

    def __init__(self, machine: LocalMachine) -> None:
        self.machine = machine
        self.program = ""
        # The loader keeps a library's name as it was given, which may be relative.
        self.absolute_paths: dict[str, str] = {}
        self._frames: dict[str, Frame] = {}
        self._addresses: dict[str, Address | None] = {}

    def stack(self, python: str, native: str) -> Stack:
        if not (python or native):
            return NO_STACK
        addresses = map(self.address, split_items(native))
        return Stack(self.frames(python), tuple(filter(None, addresses)))

    def frames(self, field: str) -> tuple[Frame, ...]:
        return tuple(filter(None, map(self._frame, split_items(field))))

    def _frame(self, text: str) -> Frame | None:
        if text not in self._frames:
            match text.split(NEXT_PART):
                case [file, line, function] if line.isdecimal():
                    self._frames[text] = Frame(file, int(line), function)
        return self._frames.get(text)

    def address(self, text: str) -> Address | None:
        """None for a frame of importdiag's own, or one that was cut off."""
        if text not in self._addresses:
            name, _, offset = text.partition(NEXT_PART)
            is_wanted = offset.isdecimal() and "libimportdiag_" not in name
            self._addresses[text] = self.locate(name, int(offset)) if is_wanted else None
        return self._addresses[text]

    def locate(self, name: str, offset: int) -> Address:
        path = self.absolute_paths.get(name, name) or self.program
        if name == "?":
            path = GENERATED_CODE
        return self.machine.expect(Address(path, offset, role_of_library(name)))
