"""Looks at the files that a run opened: how large those are that it read again, and whether the
folders that it wrote in are still there."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from importdiag.capture.host.small_files import with_patience
from importdiag.model.recording import ProcessRecording

MOST_LOOKED_AT = 1000


def describe_opened_files(processes: Sequence[ProcessRecording]) -> None:
    opens = [opened for process in processes for opened in process.opens]
    folders = list(dict.fromkeys(os.path.dirname(it.path) for it in opens if it.is_write))
    reads = Counter(opened.path for opened in opens if not opened.is_write)
    again = [path for path, count in reads.most_common(MOST_LOOKED_AT) if count > 1]
    gone, sizes = set[str](), dict[str, int]()

    def look() -> None:
        for folder in filter(_is_gone, folders[:MOST_LOOKED_AT]):
            gone.add(folder)
        for path in again:
            with suppress(OSError, ValueError):
                sizes[path] = os.stat(path).st_size

    if folders or again:
        with_patience(look)
    for opened in opens:
        opened.is_folder_gone = opened.is_write and os.path.dirname(opened.path) in gone
        opened.size = sizes.get(opened.path)


def _is_gone(folder: str) -> bool:
    """A folder that we may not look at can still be there."""
    try:
        os.stat(folder)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
