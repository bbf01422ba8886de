"""This machine's mounts."""

from __future__ import annotations

import logging
import os
import stat
from functools import cached_property

import psutil

from importdiag.model.machine import mount_of

log = logging.getLogger(__name__)


def read_mounts() -> dict[str, str]:
    """The filesystem's type, by mount point."""
    try:
        # Windows gives a network drive the type that its server uses.
        return {
            part.mountpoint: "smb" if "remote" in part.opts.split(",") else part.fstype
            for part in psutil.disk_partitions(all=True)
        }
    except (OSError, ValueError, psutil.Error) as error:
        log.info("no filesystem can be named, as the mounts cannot be read: %s", error)
        return {}


class NamedPipes:
    """Tells a named pipe from a file. The mounts are read once, and only if it is asked."""

    @cached_property
    def _mounts(self) -> dict[str, str]:
        return read_mounts()

    def __contains__(self, path: str) -> bool:
        mount = mount_of(path, self._mounts)
        if not mount or mount.is_remote:
            return False  # Asking could block.
        try:
            return stat.S_ISFIFO(os.lstat(path).st_mode)
        except (OSError, ValueError):
            return False
