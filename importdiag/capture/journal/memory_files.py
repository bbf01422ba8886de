"""The files in memory that the native hooks map, for their most frequent records."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from importdiag.capture.host.capabilities import capabilities, reader_library

# Each serves one program. Later ones write all their records to the plain journal.
FILES = 16
# Below this limit on descriptors, we need ours for other things.
FEWEST_DESCRIPTORS = 256


@contextmanager
def memory_files(name: str) -> Iterator[list[int]]:
    """Gives their descriptors. They cannot be truncated, which would crash whoever maps them."""
    descriptors = []
    if not capabilities().no_native_hooks and os.sysconf("SC_OPEN_MAX") >= FEWEST_DESCRIPTORS:
        # Conda's Pythons lack os.memfd_create.
        made = (reader_library().importdiag_memory_file(name.encode()) for _ in range(FILES))
        descriptors = [descriptor for descriptor in made if descriptor >= 0]
    try:
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
