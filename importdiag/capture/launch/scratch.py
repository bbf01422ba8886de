"""Temporary folders that a later run clears away if this one is killed."""

from __future__ import annotations

import logging
import os
import platform
import shutil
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
OWNER = f"owner-{os.fsencode(platform.node()).hex()}"


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    _clear_abandoned(parent or tempfile.gettempdir())
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        with open(folder / "claiming", "wb") as claim:
            # It gets its name only once it is locked, or another run could take it for abandoned.
            if _lock(claim):
                os.rename(claim.name, folder / OWNER)
            yield folder
    finally:
        _remove(folder)


def _remove(folder: Path) -> None:
    # A helper that outlives the target may still add a journal, but not under another name.
    with suppress(OSError):
        folder = folder.rename(f"{folder}.done")
    # The owner's file goes last, so that a removal that is cut short is taken up again.
    with suppress(OSError):
        for part in [part for part in folder.iterdir() if part.is_dir()]:
            shutil.rmtree(part, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


def _lock(file: BinaryIO) -> bool:
    if sys.platform == "win32":
        return False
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
            with open(folder / OWNER, "r+b") as claim:
                if _lock(claim):
                    log.info("removing %s, which a killed run left", folder)
                    _remove(folder)
