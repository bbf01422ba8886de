"""Finds walks in a stream of system calls."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict

from importdiag.analysis.walks import Walk
from importdiag.model.system_call import SystemCall

DESCRIPTOR = re.compile(r"(AT_FDCWD|\d+)(?:<(.*?)>)?(?:, |$)")
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
ENTRY_COUNT = re.compile(r"/\* (\d{1,9}) entries \*/")
ESCAPE = re.compile(rb"\\(?:([0-3]?[0-7]{1,2})|x([0-9a-f]{2})|(.))")
OPENS = ("open", "openat", "openat2")


def unescape(text: str) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        if match[3]:
            return {b"n": b"\n", b"t": b"\t", b"r": b"\r"}.get(match[3], match[3])
        return bytes([int(match[1], 8) if match[1] else int(match[2], 16)])

    if "\\" not in text:
        return text
    return ESCAPE.sub(byte, text.encode("utf-8", "replace")).decode("utf-8", "surrogateescape")


class TracedWalks:
    """Follows descriptors itself, so that it works on a log made without -y too."""

    def __init__(self) -> None:
        self._paths: dict[tuple[int | None, str], str] = {}
        self._being_read: dict[tuple[int | None, str], Walk] = {}
        self._missing: dict[int | None, str] = {}
        self._walks: dict[object, list[Walk]] = defaultdict(list)

    @property
    def walks(self) -> list[Walk]:
        return [walk for walks in self._walks.values() for walk in walks if walk.is_large]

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
        return None

    def _path_of(self, thread: int | None, descriptor: re.Match[str]) -> str | None:
        return (
            unescape(descriptor[2]) if descriptor[2] else self._paths.get((thread, descriptor[1]))
        )

    def _remember(self, call: SystemCall, path: str) -> None:
        key = call.thread, call.result.partition("<")[0]
        self._paths[key] = path
        self._being_read.pop(key, None)

    def _open(self, call: SystemCall) -> None:
        if not (name := QUOTED.search(call.arguments)):
            return
        folder = DESCRIPTOR.match(call.arguments)
        base = self._path_of(call.thread, folder) if folder else None
        path = posixpath.normpath(posixpath.join(base or "", unescape(name[1])))
        if call.error == "ENOENT":
            self._missing[call.thread] = path
        elif not call.error:
            self._remember(call, path)
            if "O_DIRECTORY" not in call.arguments:
                self._missing.pop(call.thread, None)

    def _list(
        self, call: SystemCall, descriptor: re.Match[str], module: str | None, library: str | None
    ) -> Walk | None:
        key = call.thread, descriptor[1]
        walk = self._being_read.get(key)
        count = ENTRY_COUNT.search(call.arguments)
        entries = int(count[1]) if count else call.arguments.count("d_name=")
        if walk is None and (folder := self._path_of(call.thread, descriptor)):
            candidates = self._walks[call.thread, module, library]
            walk = next((each for each in candidates[:-9:-1] if each.takes_in(folder)), None)
            if walk is None:
                walk = Walk(folder, module=module, library=library)
                walk.missing = self._missing.pop(call.thread, None)
                candidates.append(walk)
            walk.folders += 1
            self._being_read[key] = walk
            entries = max(0, entries - 2)  # "." and ".."
        if walk:
            walk.entries += entries
        return walk
