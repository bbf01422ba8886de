"""Takes the records of the data files that were opened, and of all paths that were used."""

from __future__ import annotations

import os
from bisect import insort
from operator import attrgetter

from importdiag.capture.journal.stacks import StackDecoder
from importdiag.model.recording import FileOpen, PathUse, PathUseKind, ProcessRecording

ZIP_IMPORTER = "<frozen zipimport>"


class OpenRecords:
    def __init__(self, process: ProcessRecording, decoder: StackDecoder) -> None:
        self.process = process
        self.decoder = decoder
        # What the zip importer reads: its archives, and the script, which might have been one.
        self._archives: set[str] = set()

    def on_open(self, time: int, thread: int, path: str, is_write: bool, python: str) -> None:
        path, stack = os.path.normpath(path), self.decoder.stack(python, "")
        if stack.python and stack.python[0].file == ZIP_IMPORTER:
            self._archives.add(path)  # Only the first few opens have a stack to tell by.
        elif is_write or stack.python or path not in self._archives:
            # Threads write their records in any order.
            opened = FileOpen(thread, time, path, stack, is_write)
            insort(self.process.opens, opened, key=attrgetter("time"))

    def on_used(self, time: int, thread: int, how: PathUseKind, path: str) -> None:
        self.process.paths_used.append(PathUse(time, how, os.path.normpath(path)))

    def on_uses_capped(self, time: int, thread: int, how: PathUseKind) -> None:
        self.process.capped_uses.append(how)
