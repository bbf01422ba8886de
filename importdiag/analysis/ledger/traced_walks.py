"""Finds walks in a stream of system calls."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict

from importdiag.analysis.ledger.walks import INTERLEAVED_WALKS, Walk
from importdiag.model.system_call import SystemCall, unescape

DESCRIPTOR = re.compile(r"(AT_FDCWD|\d+)(?:<(.*?)>)?(?:, |$)")
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
ENTRY_COUNT = re.compile(r"/\* (\d{1,9}) entries \*/")
OPENS = ("open", "openat", "openat2")
PACKAGE_FILE = re.compile(r"(.*?)(?:/__pycache__)?/__init__\.(?:[\w.-]+\.)?(?:pyc?|so)$")


def _joined(base: str | None, name: str) -> str:
    """A relative path starts with a dot, so that it is seen to be under the folder `.`."""
    path = posixpath.normpath(posixpath.join(base or "", name))
    return path if path.startswith("/") or path == "." else f"./{path}"


class TracedWalks:
    """Follows descriptors itself, so that it works on a log made without -y too.

    A caller that cannot leave the import system's own calls out asks to `skip_packages`: the first
    listing of a folder after its `__init__` was loaded is then taken for a search for a submodule,
    and a lone listing that is followed by a look for bytecode for a search of sys.path.
    """

    def __init__(self, skip_packages: bool = False) -> None:
        self._skip_packages = skip_packages
        self._loaded_packages: set[str] = set()
        self._searches: set[tuple[int | None, str]] = set()
        self._paths: dict[tuple[int | None, str], str] = {}
        self._being_read: dict[tuple[int | None, str], Walk] = {}
        self._missing: dict[int | None, str] = {}
        # By thread, then by module and library.
        self._walks: dict[int | None, dict[object, list[Walk]]] = defaultdict(dict)

    @property
    def walks(self) -> list[Walk]:
        groups = (walks for by_maker in self._walks.values() for walks in by_maker.values())
        return [walk for walks in groups for walk in walks if walk.is_large]

    def add(self, call: SystemCall, module: str | None, library: str | None) -> Walk | None:
        """Returns the walk that a call to list a folder is a part of."""
        if call.name in OPENS:
            self._open(call)
        elif call.name.startswith("getdents") and (descriptor := DESCRIPTOR.match(call.arguments)):
            return self._list(call, descriptor, module, library)
        elif call.name.startswith(("dup", "fcntl")) and (
            source := DESCRIPTOR.match(call.arguments)
        ):
            is_copy = call.name.startswith("dup") or "F_DUPFD" in call.arguments
            if is_copy and (path := self._path_of(call.thread, source)):
                self._remember(call, path)
        elif call.name in ("chdir", "fchdir") and not call.error:
            self._note_working_folder(call)
        return None

    def _note_working_folder(self, call: SystemCall) -> None:
        key = call.thread, "AT_FDCWD"
        if descriptor := DESCRIPTOR.match(call.arguments):
            self._paths[key] = self._path_of(call.thread, descriptor) or "."
        elif call.name == "chdir" and (name := QUOTED.match(call.arguments)):
            self._paths[key] = _joined(self._paths.get(key), unescape(name[1]))

    def _path_of(self, thread: int | None, descriptor: re.Match[str]) -> str | None:
        if descriptor[2]:
            return unescape(descriptor[2])
        # On standard error, a process's lines have no id until it has started another.
        return self._paths.get((thread, descriptor[1])) or self._paths.get((None, descriptor[1]))

    def _remember(self, call: SystemCall, path: str) -> None:
        key = call.thread, call.result.partition("<")[0]
        self._paths[key] = path
        self._being_read.pop(key, None)
        self._searches.discard(key)

    def _open(self, call: SystemCall) -> None:
        if not (name := QUOTED.search(call.arguments)):
            return
        folder = DESCRIPTOR.match(call.arguments)
        base = self._path_of(call.thread, folder) if folder else None
        if folder is None:
            base = self._paths.get((call.thread, "AT_FDCWD"))
        path = _joined(base, unescape(name[1]))
        if self._skip_packages and path.endswith(".pyc"):
            for walks in self._walks[call.thread].values():
                walks[-INTERLEAVED_WALKS:] = [
                    walk for walk in walks[-INTERLEAVED_WALKS:] if walk.folders > 1
                ]
        if call.error == "ENOENT":
            self._missing[call.thread] = path
        elif not call.error:
            self._remember(call, path)
            if "O_DIRECTORY" not in call.arguments:
                self._missing.pop(call.thread, None)
                if self._skip_packages and "__init__" in path:
                    package = PACKAGE_FILE.match(path)
                    self._loaded_packages.update([package[1]] if package else [])
            elif path in self._loaded_packages:
                self._loaded_packages.remove(path)
                self._searches.add((call.thread, call.result.partition("<")[0]))

    def _list(
        self, call: SystemCall, descriptor: re.Match[str], module: str | None, library: str | None
    ) -> Walk | None:
        key = call.thread, descriptor[1]
        if key in self._searches:
            return None
        walk = self._being_read.get(key)
        count = ENTRY_COUNT.search(call.arguments)
        entries = int(count[1]) if count else call.arguments.count("d_name=")
        if walk is None and (folder := self._path_of(call.thread, descriptor)):
            candidates = self._walks[call.thread].setdefault((module, library), [])
            walk = next(
                (
                    each
                    for each in reversed(candidates[-INTERLEAVED_WALKS:])
                    if each.takes_in(folder)
                ),
                None,
            )
            if walk is None:
                walk = Walk(folder, module=module, library=library)
                walk.missing = self._missing.pop(call.thread, None)
                candidates.append(walk)
            walk.folders += 1
            self._being_read[key] = walk
            # Less "." and "..". A signal can end the first call between the two.
            entries -= 2 if entries else 0
        if walk:
            walk.entries += entries
            if call.result == "0":  # The log may not show the descriptor being opened again.
                del self._being_read[key]
        return walk
