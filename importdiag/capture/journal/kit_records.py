"""Takes what a kit tells of itself."""

from __future__ import annotations

import os

from importdiag.capture.journal.import_records import ImportRecords
from importdiag.model.paths import is_within
from importdiag.model.recording import Blocked, KitRecording, ProcessRecording, Span


class KitRecords:
    def __init__(self, process: ProcessRecording, imports: ImportRecords) -> None:
        self.process, self._imports = process, imports
        # The process is a fork that only reads ahead.
        self.is_reader = False
        self._readings: list[Span] = []

    def on_kit_reader(self, time: int, thread: int) -> None:
        self.is_reader = True

    def on_kit(self, time: int, thread: int, what: str, subject: str) -> None:
        """A kit of a later release may tell of more."""
        kit = self.process.kit = self.process.kit or KitRecording()
        if what in ("packed", "stale", "absent"):
            kit.modules.setdefault(subject, what)
        elif what == "start":
            kit.folder = subject
            self._imports.exempt_site_hook(thread)
        elif what == "off":
            kit.off = subject
            if not kit.folder and (file := self._imports.exempt_site_hook(thread)):
                kit.folder = os.path.dirname(file)
        elif what == "reading-ahead":
            self._readings.append(Span("read-ahead", "", thread, time, time, ended=False))
            self.process.spans.append(self._readings[-1])
        elif what == "read-ahead":
            self._readings[-1].end, self._readings[-1].ended = time, True

    def set_own_work_apart(self) -> None:
        """The pack is no data file, and the wait for the fork that reads ahead is one for files."""
        process, waiting = self.process, Blocked("file")
        if folder := process.kit and process.kit.folder:
            process.opens = [it for it in process.opens if not is_within(it.path, folder)]
        for span in self._readings:
            during = range(span.start, span.end + 1)
            process.calls = [call for call in process.calls if call.time not in during]
            process.opens = [it for it in process.opens if it.time not in during]
            process.paths_used = [it for it in process.paths_used if it.time not in during]
            process.polls = [
                poll._replace(blocked=waiting) if poll.blocked and poll.time in during else poll
                for poll in process.polls
            ]
