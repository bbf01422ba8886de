"""Finds how large the files are that a run read."""

from __future__ import annotations

import os
from collections.abc import Sequence

from importdiag.capture.host.small_files import with_patience
from importdiag.model.file_uses import files_read, timed_uses
from importdiag.model.machine import FileSizes
from importdiag.model.recording import ProcessRecording

# Most sizes add little to what the number of files says, so they are not worth a long wait.
PATIENCE_S = 1


def file_sizes(processes: Sequence[ProcessRecording]) -> FileSizes:
    paths = {path: None for it in processes for path in files_read(it, timed_uses(it))}
    sizes: dict[str, int] = {}

    def look() -> None:
        for path in sorted(paths, key=lambda path: path.endswith((".py", ".pyc"))):
            try:  # noqa: SIM105 (`suppress` would take half as long as the call)
                sizes[path] = os.stat(path).st_size
            except (OSError, ValueError):
                pass

    has_all = with_patience(look, PATIENCE_S)
    return FileSizes(sizes.copy(), has_all)
