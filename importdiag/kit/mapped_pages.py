"""Sees which parts of its libraries a run touches. A start may use a twentieth of a large one."""

from __future__ import annotations

import mmap
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

import psutil

from importdiag.capture.watch.family import UNREADABLE

# The kernel maps this many bytes around a page that is touched.
CHUNK = 1 << 16
INTERVAL_S = 0.01
# A larger mapping is of data, and looking at it would slow the target.
LARGEST_MAPPING = 1 << 32
MAPPING = re.compile(rb"(?m)^(\w+)-(\w+) r\S+ (\w+) \S+ \d+ +(/.*)$")
# A page has eight bytes in `pagemap`, and the highest bit says whether it is present.
ENTRY_BYTES, HIGHEST_BYTE = 8, 7 if sys.byteorder == "little" else 0
PRESENT = re.compile(rb"[\x80-\xff]+")

# By a file's real path: the numbers of its chunks.
Touched = dict[str, set[int]]


@contextmanager
def watching_pages() -> Iterator[Touched]:
    """Of all our descendants. It stays empty where the kernel does not tell."""
    touched: Touched = defaultdict(set)
    has_ended = Event()

    def watch() -> None:
        while not has_ended.wait(INTERVAL_S):
            for process in psutil.Process().children(recursive=True):
                with suppress(*UNREADABLE):
                    _add_pages(process.pid, touched)

    watcher = Thread(target=watch if sys.platform == "linux" else None, daemon=True)
    watcher.start()
    try:
        yield touched
    finally:
        has_ended.set()
        watcher.join()


def _add_pages(pid: int, touched: Touched) -> None:
    with open(f"/proc/{pid}/maps", "rb") as maps, open(f"/proc/{pid}/pagemap", "rb", 0) as pages:
        for *numbers, path in MAPPING.findall(maps.read()):
            start, end, offset = (int(number, 16) for number in numbers)
            if end - start > LARGEST_MAPPING:
                continue
            pages.seek(start // mmap.PAGESIZE * ENTRY_BYTES)
            entries = pages.read((end - start) // mmap.PAGESIZE * ENTRY_BYTES)
            chunks = touched[path.decode(sys.getfilesystemencoding(), "surrogateescape")]
            for run in PRESENT.finditer(entries[HIGHEST_BYTE::ENTRY_BYTES]):
                first, last = (offset + page * mmap.PAGESIZE for page in run.span())
                chunks.update(range(first // CHUNK, (last - 1) // CHUNK + 1))
