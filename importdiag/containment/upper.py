"""Reads what a run changed out of its upper folder, which has the same paths as the real tree."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

# A longer text, like any other content, is known by its digest.
LONGEST_TEXT = 1 << 22
SQLITE = b"SQLite format 3\0"


class Write(NamedTuple):
    kind: Literal["text", "binary", "link", "other", "removed"]
    content: str = ""
    permissions: int = 0
    # Whether nothing had that path before.
    is_new: bool = False


REMOVED = Write("removed")


def content_of(path: str, start: int = 0) -> Write:
    """`start` is where an appended part begins."""
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return Write("link", os.readlink(path))
        if not stat.S_ISREG(mode):
            return Write("other")
        with open(path, "rb") as file:
            file.seek(start)
            data = file.read(LONGEST_TEXT)
            if len(data) < LONGEST_TEXT and data.startswith(SQLITE):
                data = _rows_of(path) or data
            if len(data) < LONGEST_TEXT and b"\0" not in data:
                return Write("text", data.decode(errors="backslashreplace"), stat.S_IMODE(mode))
            digest = hashlib.sha256(data)
            for block in iter(partial(file.read, LONGEST_TEXT), b""):
                digest.update(block)
        return Write("binary", digest.hexdigest(), stat.S_IMODE(mode))
    except OSError:
        return Write("other") if os.path.lexists(path) else REMOVED


def _rows_of(database: str) -> bytes | None:
    """As bytes, one row with the time in it would hide a change to any other."""
    with suppress(ImportError):
        import sqlite3

        address = f"{Path(database).as_uri()}?immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as connection:
            return "\n".join(connection.iterdump()).encode(errors="backslashreplace")
    return None


def writes_in(upper: str, folder: str = "") -> Iterator[tuple[str, Write]]:
    """A new folder is known only by its files."""
    try:
        entries = {entry.name: entry for entry in os.scandir(upper + folder)}
    except OSError:
        return
    with suppress(OSError):
        # The folder was removed and made again, so it has lost what it held.
        if folder and os.getxattr(upper + folder, "user.overlay.opaque") == b"y":
            yield from ((f"{folder}/{it}", REMOVED) for it in {*os.listdir(folder)} - {*entries})
    for name, entry in entries.items():
        path, status = f"{folder}/{name}", entry.stat(follow_symlinks=False)
        if stat.S_ISCHR(status.st_mode):  # An overlay's mark for a file that is gone.
            yield path, REMOVED
        elif stat.S_ISDIR(status.st_mode):
            if os.path.isfile(path):
                yield path, Write("other")
            yield from writes_in(upper, path)
        elif not _was_only_opened(path, status):
            write = content_of(entry.path, _appended_from(path, entry.path))
            yield path, write._replace(is_new=not os.path.lexists(path))


def _was_only_opened(path: str, copy: os.stat_result) -> bool:
    with suppress(OSError):
        real = os.lstat(path)
        return all(getattr(real, it) == getattr(copy, it) for it in ("st_mtime_ns", "st_mode"))
    return False


def _appended_from(path: str, copy: str) -> int:
    """A log that is too long to be compared as text is compared by its new lines."""
    with suppress(OSError):
        size = os.path.getsize(path)
        if LONGEST_TEXT // 2 < size < os.path.getsize(copy):
            with open(path, "rb") as old, open(copy, "rb") as new:
                for block in iter(partial(old.read, LONGEST_TEXT), b""):
                    if new.read(len(block)) != block:
                        return 0
            return size
    return 0
