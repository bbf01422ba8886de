"""The files and folders that a run used."""

from __future__ import annotations

from operator import itemgetter

from importdiag.model.file_uses import FileUse, timed_uses
from importdiag.model.recording import Recording

__all__ = ["FileUse", "uses_of"]


def uses_of(recording: Recording) -> list[FileUse]:
    """Each distinct use by any process, in the order of first use."""
    uses = (use for process in recording.processes for use in timed_uses(process))
    return list(dict.fromkeys(use for _, use in sorted(uses, key=itemgetter(0))))
