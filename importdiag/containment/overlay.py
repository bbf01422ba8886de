"""Gives a process a private view of the file system: what it changes goes to an upper folder.

Every mount is read-only in that view, so a place that could not be overlaid is safe all the same.
"""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from importdiag.capture.host.mounts import read_mounts
from importdiag.containment import kernel
from importdiag.containment.seccomp import CURRENT_FOLDER
from importdiag.model.machine import Mount, mount_of
from importdiag.model.paths import is_within

NEW_MOUNTS, NEW_USER = 0x20000, 0x10000000
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000
MOUNT_SETATTR, WHOLE_TREE, READ_ONLY = 442, 0x8000, 1
NOT_STORAGE = ("autofs", "devtmpfs", "nsfs", "rpc_pipefs", "squashfs")
# Each takes a mount for every run, and a host of containers has thousands.
MOST_PLACES = 64
SYSTEM = ("/proc", "/sys", "/dev", "/snap")


def places_to_overlay(in_use: Collection[str]) -> list[str]:
    """Without root, a folder with a mount beneath it cannot be overlaid, so its parts are. A remote
    mount may hang when it is touched, so only those of the paths `in_use` are."""
    mounts = read_mounts()
    used = {mount.point for path in in_use if (mount := mount_of(path, mounts))}

    def parts_of(folder: str) -> Iterator[str]:
        if not any(point != folder and is_within(point, folder) for point in mounts):
            yield folder
            return
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.path not in (*mounts, *SYSTEM) and entry.is_dir(follow_symlinks=False):
                    yield from parts_of(entry.path)

    def is_storage(point: str, kind: str) -> bool:
        is_system = point != "/dev/shm" and any(is_within(point, it) for it in SYSTEM)
        may_hang = Mount(point, kind).is_remote
        return not (is_system or kind in NOT_STORAGE or (may_hang and point not in used))

    points = (point for point, kind in mounts.items() if is_storage(point, kind))
    places = [place for point in points if os.path.isdir(point) for place in parts_of(point)]
    places.sort(key=lambda it: (not any(is_within(path, it) for path in in_use), it.count("/")))
    return places[:MOST_PLACES]


def copy_up_folders(folders: Iterable[str], upper: Path) -> None:
    """Without root, the kernel cannot do so for one of another user or group, such as /var/tmp,
    and nothing beneath it could then be written."""
    for folder in filter(os.path.isdir, folders):
        with suppress(OSError):
            os.makedirs(f"{upper}{folder}")
            os.chmod(f"{upper}{folder}", os.stat(folder).st_mode | stat.S_IRWXU)


def enter(places: Iterable[str], upper: Path, work: Path, shared: Collection[str]) -> None:
    """For a new process, before it starts its program. The `shared` paths stay the real ones."""
    folder = os.getcwd()
    _unshare()
    kernel.call("mount", None, b"/", None, RECURSIVE | PRIVATE, None)
    # The overlays will hide these paths. A descriptor also needs no quoting in a mount's options.
    real = {}
    for path in shared:
        with suppress(OSError):
            real[path] = _handle_of(path)
    upper_handle, work_handle = _handle_of(upper), _handle_of(work)
    writable = ["/proc"]
    for number, place in enumerate(places):
        with suppress(OSError):
            _overlay(place, upper_handle + place, f"{work_handle}/{number}")
            writable.append(place)
    for path, handle in real.items():
        with suppress(OSError):
            kernel.call("mount", handle.encode(), os.fsencode(path), None, BIND, None)
            writable.append(path)
    _set_attributes("/", WHOLE_TREE, READ_ONLY, 0)
    for path in writable:
        with suppress(OSError):  # It may have been read-only all along.
            _set_attributes(path, 0, 0, READ_ONLY)
    os.chdir(folder)


def _unshare() -> None:
    """Root needs no user namespace, in which it could not read other users' files."""
    user, group = os.geteuid(), os.getegid()
    with suppress(PermissionError):
        kernel.call("unshare", NEW_MOUNTS)
        return
    kernel.call("unshare", NEW_USER | NEW_MOUNTS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _handle_of(path: str | Path) -> str:
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _overlay(place: str, upper: str, work: str) -> None:
    os.makedirs(upper, exist_ok=True)
    os.mkdir(work)
    os.chmod(upper, os.stat(place).st_mode | stat.S_IRWXU)
    lower, upper = _handle_of(place), _handle_of(upper)
    # Unless it is volatile, an overlay writes out the whole disk's cache when it goes.
    options = f"lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile"
    kernel.call("mount", b"overlay", os.fsencode(place), b"overlay", 0, options.encode())


def _set_attributes(path: str, flags: int, added: int, removed: int) -> None:
    change = struct.pack("4Q", added, removed, 0, 0)
    arguments = CURRENT_FOLDER, os.fsencode(path), flags, change, len(change)
    kernel.call("syscall", MOUNT_SETATTR, *arguments)
