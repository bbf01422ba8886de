"""Diverts a process's changes to files into an upper folder, where no overlay can be mounted.

Each call that would change a file outside the scratch folders is made by us instead, on a copy.
The real call never goes ahead, so a fault here can mislead the program, but not lose a file.
"""

from __future__ import annotations

import ctypes
import errno
import os
import shutil
import socket
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from importdiag.capture.host.small_files import read_text
from importdiag.containment import kernel
from importdiag.containment.seccomp import (
    CURRENT_FOLDER,
    MASKED_EQUAL,
    Answer,
    Call,
    Opened,
    Rule,
    number_of,
)
from importdiag.model.paths import is_within

NO_FOLLOW, REMOVE_FOLDER, NO_REPLACE = 0x100, 0x200, 1
# In bytes, up to the padding at the end.
STAT_SIZE, STATX_SIZE = 120, 256
CHANGING = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)
# fchmodat2, setxattrat, removexattrat and file_setattr. Their callers know older ways.
NEWER = ("openat2", 452, 463, 466, 469)


class Shape(NamedTuple):
    """What a call does, and its arguments: `p` is a path, `d` the descriptor that the next path
    starts from or that stands for the file, `f` flags that may hold AT_SYMLINK_NOFOLLOW, and `-`
    anything else."""

    action: str
    arguments: str
    follows_links: bool = True


def _shapes(action: str, follows_links: bool = True, **calls: str) -> dict[str, Shape]:
    return {name: Shape(action, arguments, follows_links) for name, arguments in calls.items()}


OPENS = _shapes("open", open="p--", openat="dp--")
CHANGES = {
    **_shapes("open", creat="p-"),
    **_shapes("remove", False, unlink="p", rmdir="p", unlinkat="dp-"),
    **_shapes("rename", False, rename="pp", renameat="dpdp", renameat2="dpdp-"),
    **_shapes("link", False, link="pp", linkat="dpdp"),
    **_shapes("symlink", False, symlink="-p", symlinkat="-dp"),
    **_shapes("mkdir", False, mkdir="p-", mkdirat="dp-"),
    **_shapes("mknod", False, mknod="p-", mknodat="dp-"),
    **_shapes("chmod", chmod="p-", fchmod="d-", fchmodat="dp-"),
    **_shapes("truncate", truncate="p-"),
    **_shapes("ignore", chown="p", fchown="d", fchownat="dp--f", utime="p", utimes="p"),
    **_shapes("ignore", futimesat="dp", utimensat="dp-f", setxattr="p", fsetxattr="d"),
    **_shapes("ignore", removexattr="p", fremovexattr="d"),
    **_shapes("ignore", False, lchown="p", lsetxattr="p", lremovexattr="p"),
}
LOOK_UPS = {
    **_shapes("stat", stat="p-", newfstatat="dp-f", statx="dpf--"),
    **_shapes("stat", False, lstat="p-"),
    **_shapes("access", access="p-", faccessat="dp-", faccessat2="dp-f"),
}
SHAPES = OPENS | CHANGES | LOOK_UPS


def rules(reads_back: bool) -> list[Rule]:
    """A program can read back what it wrote only if every look-up is held, which is slow."""
    always = [*map(Rule, (*CHANGES, "bind")), *(Rule(it, is_missing=True) for it in NEWER)]
    if reads_back:
        return [*always, *map(Rule, OPENS | LOOK_UPS)]
    flags = {name: shape.arguments.index("-") for name, shape in OPENS.items()}
    return always + [
        Rule(name, (at, MASKED_EQUAL, bit, bit)) for name, at in flags.items() for bit in CHANGING
    ]


class Shadow:
    def __init__(self, upper: Path, is_scratch: Callable[[str], bool]) -> None:
        self._upper, self._is_scratch = str(upper), is_scratch
        # The real paths that are gone, or have been replaced.
        self.removed: set[str] = set()
        self._shared_memory: set[str] = set()
        # The last part of each path that has been changed.
        self._names: set[str] = set()

    def remove_shared_memory(self) -> None:
        while self._shared_memory:
            with suppress(OSError):
                os.unlink(self._shared_memory.pop())

    def answer(self, call: Call) -> Answer:
        if call.name == "bind":
            self._bind(call)
            return None
        shape = SHAPES[call.name]
        rest = [call.integer(at) for at, kind in enumerate(shape.arguments) if kind == "-"]
        if call.name == "creat":
            rest.insert(0, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        is_change = shape.action not in ("open", "stat", "access") or (
            shape.action == "open" and any(rest[0] & bit for bit in CHANGING)
        )
        # Nearly all calls end here, as resolving a path takes ten times as long as the rest.
        if not is_change and self._names.isdisjoint(self._last_names(call, shape)):
            return None
        paths = self._paths(call, shape, not (shape.action == "open" and rest[0] & os.O_NOFOLLOW))
        if is_change and shape.action in ("open", "link"):
            is_new = os.path.dirname(paths[-1]) == "/dev/shm" and not os.path.lexists(paths[-1])
            self._shared_memory.update(paths[-1:] if is_new else ())
        if all(map(self._is_free, paths)) or not (is_change or self._differs(call, paths[0])):
            return None
        answer: Answer = getattr(self, f"_{shape.action}")(call, *paths, *rest)
        return answer or 0

    def _last_names(self, call: Call, shape: Shape) -> list[str]:
        return call.text(shape.arguments.index("p")).rstrip("/").split("/")[-2:]

    def _paths(self, call: Call, shape: Shape, follows: bool) -> list[str]:
        kinds = shape.arguments
        follows &= shape.follows_links
        follows &= not ("f" in kinds and call.integer(kinds.index("f")) & NO_FOLLOW)
        paths = []
        for at in [at for at, kind in enumerate(kinds) if kind == "p"] or [1]:
            folder = call.integer(at - 1) if kinds[at - 1 : at] == "d" else CURRENT_FOLDER
            given = call.text(at) if "p" in kinds else ""
            parent, name = os.path.split(path := call.absolute(given.rstrip("/") or given, folder))
            is_whole = follows or not given or name in ("", ".", "..")
            path = os.path.realpath(path) if is_whole else f"{os.path.realpath(parent)}/{name}"
            # A descriptor that we opened leads to the copy.
            path = path.removeprefix(self._upper) if is_within(path, self._upper) else path
            if follows and os.path.islink(copy := self._upper + path):
                path = os.path.realpath(os.path.join(os.path.dirname(path), os.readlink(copy)))
            paths.append("/" + path.lstrip("/"))
        return paths

    def _is_free(self, path: str) -> bool:
        """Devices, files with no name, the process's semaphores and bytecode are nobody's data."""
        is_device = path.startswith(("/dev/", "/proc/")) and not path.startswith("/dev/shm/")
        if (
            is_device
            or (path.endswith(" (deleted)") and not os.path.lexists(path))
            or path in self._shared_memory
        ):
            return True
        folder, name = os.path.split(path)
        is_bytecode = name == "__pycache__" or (folder.endswith("/__pycache__") and ".pyc" in name)
        return is_bytecode or self._is_scratch(path)

    def _is_real(self, path: str) -> bool:
        return os.path.lexists(path) and not any(is_within(path, it) for it in self.removed)

    def _differs(self, call: Call, path: str) -> bool:
        """Whether the process would find something else there than we show it."""
        if os.path.lexists(copy := self._upper + path):
            return not (os.path.isdir(copy) and self._is_real(path))
        is_relative_to_copy = SHAPES[call.name].arguments[0] == "d" and is_within(
            os.path.realpath(call.absolute("", call.integer(0))), self._upper
        )
        return is_relative_to_copy or any(is_within(path, it) for it in self.removed)

    def _found(self, path: str) -> str:
        """Where its content is now, if anywhere."""
        copy = self._upper + path
        return path if self._is_real(path) and not os.path.lexists(copy) else copy

    def _copy_up(self, path: str, keeps_content: bool = True) -> str:
        """Returns the path to act on. What is really there is copied first, so that a call fails
        as it would have."""
        if self._is_free(path):
            return path
        copy, (parent, name) = self._upper + path, os.path.split(path)
        self._names.add(name)
        if self._is_real(parent) and os.path.isdir(parent):
            if not (os.path.lexists(path) or os.access(parent, os.W_OK)):
                raise OSError(errno.EACCES, path)
            os.makedirs(self._upper + parent, exist_ok=True)
        if self._is_real(path) and not os.path.lexists(copy):
            if stat.S_ISDIR(mode := os.lstat(path).st_mode):
                os.mkdir(copy)
            elif stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and keeps_content):
                shutil.copy2(path, copy, follow_symlinks=False)
            else:
                Path(copy).touch()
                shutil.copymode(path, copy)
        return copy

    def _copy_up_tree(self, path: str) -> str:
        copy = self._copy_up(path)
        if copy != path and self._is_real(path) and stat.S_ISDIR(os.lstat(path).st_mode):
            for name in os.listdir(path):
                self._copy_up_tree(f"{path}/{name}")
        return copy

    def _open(self, call: Call, path: str, flags: int, mode: int) -> Opened:
        is_change = any(flags & bit for bit in CHANGING)
        copy = self._copy_up(path, not flags & os.O_TRUNC) if is_change else self._found(path)
        is_new = not os.path.lexists(copy)
        # The kernel hands over no descriptor that only names a path.
        descriptor = os.open(copy, flags & ~os.O_PATH, mode)
        if is_new:
            os.chmod(descriptor, _masked(call, mode))
        return Opened(descriptor, bool(flags & os.O_CLOEXEC))

    def _remove(self, call: Call, path: str, flags: int = 0) -> None:
        is_folder = call.name == "rmdir" or flags & REMOVE_FOLDER
        if is_folder:
            self._refuse_full_folder(path)
        (os.rmdir if is_folder else os.unlink)(self._copy_up(path, keeps_content=False))
        self._forget(path)

    def _refuse_full_folder(self, path: str) -> None:
        is_folder = self._is_real(path) and stat.S_ISDIR(os.lstat(path).st_mode)
        if is_folder and any(self._is_real(f"{path}/{name}") for name in os.listdir(path)):
            raise OSError(errno.ENOTEMPTY, path)

    def _forget(self, path: str) -> None:
        if os.path.lexists(path) and not self._is_free(path):
            self.removed.add(path)

    def _rename(self, call: Call, old: str, new: str, flags: int = 0) -> None:
        if flags and (flags != NO_REPLACE or os.path.lexists(self._found(new))):
            raise OSError(errno.EEXIST if flags == NO_REPLACE else errno.EINVAL, new)
        self._refuse_full_folder(new)
        os.rename(self._copy_up_tree(old), self._copy_up(new, keeps_content=False))
        self._forget(old)

    def _link(self, call: Call, old: str, new: str) -> None:
        os.link(self._copy_up(old), self._copy_up(new), follow_symlinks=False)

    def _symlink(self, call: Call, path: str, _: int) -> None:
        os.symlink(call.text(0), self._copy_up(path))

    def _mkdir(self, call: Call, path: str, mode: int) -> None:
        os.mkdir(self._copy_up(path), _masked(call, mode))

    def _mknod(self, call: Call, path: str, mode: int) -> None:
        raise OSError(errno.EPERM, path)

    def _chmod(self, call: Call, path: str, mode: int) -> None:
        os.chmod(self._copy_up(path), stat.S_IMODE(mode))

    def _truncate(self, call: Call, path: str, _: int) -> None:
        os.truncate(self._copy_up(path), call.arguments[1])

    def _ignore(self, call: Call, path: str, *_: int) -> None:
        """Owners, times and attributes are not kept."""
        os.lstat(self._found(path))

    def _access(self, call: Call, path: str, mode: int) -> None:
        os.stat(found := self._found(path))
        if not os.access(found, mode):
            raise OSError(errno.EACCES, path)

    def _stat(self, call: Call, path: str, *_: int) -> None:
        found, result = os.fsencode(self._found(path)), ctypes.create_string_buffer(STATX_SIZE)
        if call.name == "statx":
            number = number_of("statx")
            kernel.call(
                "syscall", number, CURRENT_FOLDER, found, NO_FOLLOW, call.arguments[3], result
            )
            data = result.raw
        else:
            kernel.call(
                "syscall", number_of("newfstatat"), CURRENT_FOLDER, found, result, NO_FOLLOW
            )
            data = result.raw[:STAT_SIZE]
        with open(f"/proc/{call.thread}/mem", "wb", 0) as memory:
            os.pwrite(
                memory.fileno(), data, call.arguments[SHAPES[call.name].arguments.rindex("-")]
            )

    def _bind(self, call: Call) -> None:
        """A socket's file cannot be made for another process."""
        address = call.read(call.arguments[1], min(call.integer(2), 128))
        name = os.fsdecode(address[2:].partition(b"\0")[0])
        is_file = name and address[0] == socket.AF_UNIX
        if is_file and not self._is_free(os.path.realpath(call.absolute(name))):
            raise OSError(errno.EROFS, name)


def _masked(call: Call, mode: int) -> int:
    with suppress(IndexError):
        umask = read_text(f"/proc/{call.thread}/status").partition("Umask:")[2].split()[0]
        mode &= ~int(umask, 8)
    return stat.S_IMODE(mode)
