"""Temporary folders that a later run clears away if this one is killed."""

from __future__ import annotations

import logging
import os
import shutil
import socket
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

log = logging.getLogger(__name__)

PREFIX = "importdiag-"
# Its owner keeps this file locked. It is named for the host, as a lock may not reach another.
OWNER = f"owner-{os.fsencode(socket.gethostname()).hex()}"

# Those of this process. Contained code may write in them.
open_folders: list[Path] = []


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    _clear_abandoned(parent or tempfile.gettempdir())
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    open_folders.append(folder)
    try:
        with open(folder / (OWNER if sys.platform == "win32" else "claiming"), "wb") as claim:
            # It gets its name only once it is locked, or another run could take it for abandoned.
            if sys.platform != "win32" and _lock(claim):
                os.rename(claim.name, folder / OWNER)
            yield folder
    finally:
        open_folders.remove(folder)
        _remove(folder)


def remove_tree(folder: Path) -> None:
    """As far as it can be. A target or an overlay may have left folders that deny us."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, files in os.walk(folder):
        # Windows refuses to remove a read-only file, as git's objects are.
        for name in files if sys.platform == "win32" else folders:
            with suppress(OSError):
                if not os.path.islink(path := os.path.join(parent, name)):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _remove(folder: Path) -> None:
    # A helper that outlives the target may still add a journal, but not under another name.
    with suppress(OSError):
        folder = folder.rename(f"{folder}.done")
    # The owner's file goes last, so that a removal that is cut short is taken up again.
    with suppress(OSError):
        for part in [part for part in folder.iterdir() if part.is_dir()]:
            remove_tree(part)
    shutil.rmtree(folder, ignore_errors=True)


def _lock(file: BinaryIO) -> bool:
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


@cache
def _clear_abandoned(parent: str) -> None:
    for folder in Path(parent).glob(f"{PREFIX}*"):
        with suppress(OSError):
            if folder.is_symlink() or folder.stat().st_uid != getattr(os, "getuid", int)():
                continue
            if _is_free(folder / OWNER):
                log.info("removing %s, which a killed run left", folder)
                _remove(folder)


def _is_free(owner: Path) -> bool:
    """Raises OSError if there is no such file. On Windows, having one open is lock enough."""
    if sys.platform == "win32":
        owner.unlink()
        return True
    with open(owner, "r+b") as claim:
        return _lock(claim)
