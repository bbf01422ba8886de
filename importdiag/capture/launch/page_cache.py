"""Evicts a target's own files from the page cache, which needs no privilege."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from importdiag.model.errors import UsageError
from importdiag.model.recording import ImportSpan, Recording


def require_eviction() -> None:
    if not hasattr(os, "posix_fadvise"):
        raise UsageError("--cold needs posix_fadvise, which this platform lacks")


def files_used(recording: Recording) -> set[str]:
    files: set[str] = set()
    for process in recording.processes:
        files.update(library.path for library in process.libraries)
        tag = "".join((process.python_version or "").split(".")[:2])
        for span in process.spans:
            if isinstance(span, ImportSpan) and span.origin and os.path.isabs(span.origin):
                source = Path(span.origin)
                cache = source.parent / "__pycache__" / f"{source.stem}.cpython-{tag}.pyc"
                files.update((span.origin, str(cache)))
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
