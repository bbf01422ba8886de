"""Evicts a target's own files from the page cache, which needs no privilege."""

from __future__ import annotations

import os
from contextlib import suppress

from importdiag.model.errors import UsageError
from importdiag.model.file_uses import files_read, timed_uses
from importdiag.model.recording import Recording


def require_eviction() -> None:
    if not hasattr(os, "posix_fadvise"):
        raise UsageError("--cold needs posix_fadvise, which this platform lacks")


def files_used(recording: Recording) -> set[str]:
    files: set[str] = set()
    for process in recording.processes:
        code = [it for it in timed_uses(process) if it[1].how in ("module", "library")]
        files.update((use.path for _, use in code), files_read(process, code))
    return files


def evict(files: set[str]) -> int:
    """Returns how many were found. Pages that another process has mapped stay in memory."""
    evicted = 0
    for path in files:
        with suppress(OSError), open(path, "rb", 0) as file:
            with suppress(OSError):
                os.fdatasync(file.fileno())  # Pages that are not yet written cannot be dropped.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            evicted += 1
    return evicted
