"""Finds the files that a run wrote in a folder that it then removed."""

from __future__ import annotations

import os
from collections.abc import Sequence

from importdiag.capture.host.small_files import with_patience
from importdiag.model.recording import ProcessRecording

MOST_FOLDERS = 1000


def mark_gone_folders(processes: Sequence[ProcessRecording]) -> None:
    writes = [opened for process in processes for opened in process.opens if opened.is_write]
    folders = list(dict.fromkeys(os.path.dirname(write.path) for write in writes))
    gone: set[str] = set()

    def look() -> None:
        for folder in filter(_is_gone, folders[:MOST_FOLDERS]):
            gone.add(folder)

    if folders:
        with_patience(look)
    for write in writes:
        write.is_folder_gone = os.path.dirname(write.path) in gone


def _is_gone(folder: str) -> bool:
    """A folder that we may not look at can still be there."""
    try:
        os.stat(folder)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
