"""Finds walks in a stream of system calls."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from importdiag.analysis.timeline.recent import Recent
from importdiag.analysis.timeline.walks import (
    FEWEST_FOLDERS,
    INTERLEAVED_WALKS,
    Walk,
    walk_that_goes_on,
)
from importdiag.model.system_call import SystemCall, unescape

DESCRIPTOR = re.compile(r"(AT_FDCWD|\d{1,10})(?:<(.*?)>)?(?:, |$)")
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
ENTRY_COUNT = re.compile(r"/\* (\d{1,9}) entries \*/")
OPENS = ("open", "openat", "openat2")
PACKAGE_FILE = re.compile(r"(.*?)(?:/__pycache__)?/__init__\.(?:[\w.-]+\.)?(?:pyc?|so)$")
STATS = ("newfstatat", "stat", "statx", "stat64", "fstatat64")
# Two path hooks and then the finder each look at an entry of sys.path, just before it is listed.
STATS_BEFORE_A_SEARCH = 3
# These bound the memory that a log of any length takes.
MOST_WALKS, MOST_WALKERS, MOST_DESCRIPTORS = 1000, 500, 10_000
MOST_CANDIDATES, LONGEST_PATH = INTERLEAVED_WALKS + 4, 4096

Descriptor = tuple[int | None, str]


class _Walker(NamedTuple):
    thread: int | None
    module: str | None
    library: str | None


def _joined(base: str | None, name: str) -> str:
    """A relative path starts with a dot, so that it is seen to be under the folder `.`."""
    path = posixpath.normpath(posixpath.join(base or "", name))[:LONGEST_PATH]
    return path if path.startswith("/") or path == "." else f"./{path}"


def _opened_by(call: SystemCall) -> Descriptor:
    return call.thread, call.result[:20].partition("<")[0]


class TracedWalks:
    """Follows descriptors itself, so that it works on a log made without -y too.

    A caller that cannot leave the import system's own calls out asks to `skip_packages`: the first
    listing of a folder after its `__init__` was loaded is then taken for a search for a submodule,
    and a few listings that are followed by a look for bytecode for a search of sys.path.
    """

    def __init__(self, skip_packages: bool = False) -> None:
        self._skip_packages = skip_packages
        self._shows_stats = False
        self._loaded_packages: Recent[str, bool] = Recent(MOST_DESCRIPTORS)
        # True for a search for a submodule, and False for what only looks like one of sys.path.
        self._searches: Recent[Descriptor, bool] = Recent(MOST_DESCRIPTORS)
        self._paths: Recent[Descriptor, str] = Recent(MOST_DESCRIPTORS)
        self._being_read: Recent[Descriptor, list[Walk]] = Recent(MOST_WALKERS)
        self._missing: Recent[int | None, str] = Recent(MOST_DESCRIPTORS)
        # By thread: the arguments of its latest `stat` calls since it last opened anything.
        self._stats: Recent[int | None, list[str]] = Recent(MOST_WALKERS)
        # The walks that may yet go on. The walker that listed a folder last comes last.
        self._candidates: dict[_Walker, list[Walk]] = {}
        self._ended: list[Walk] = []

    @property
    def walks(self) -> list[Walk]:
        latest = (walk for walks in self._candidates.values() for walk in walks)
        walks = self._ended + [walk.without_strays() for walk in latest if walk.is_large]
        return _largest(walks) if len(walks) > MOST_WALKS else walks

    def add(self, call: SystemCall, module: str | None, library: str | None) -> Sequence[Walk]:
        """Returns the walks, and the parts of them, that a call to list a folder adds to."""
        if call.name in OPENS:
            self._open(call)
        elif call.name in STATS:
            if self._skip_packages:
                self._shows_stats = True
                earlier = self._stats.get(call.thread, [])[1 - STATS_BEFORE_A_SEARCH :]
                self._stats[call.thread] = [*earlier, call.arguments[: 2 * LONGEST_PATH]]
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
        return ()

    def _end(self, walks: Sequence[Walk]) -> None:
        for walk in walks:
            if walk.is_large:
                self._ended.append(walk.without_strays())
            walk.parts = []
        if len(self._ended) > 2 * MOST_WALKS:
            self._ended = _largest(self._ended)

    def _note_working_folder(self, call: SystemCall) -> None:
        key = call.thread, "AT_FDCWD"
        if descriptor := DESCRIPTOR.match(call.arguments):
            self._paths[key] = self._path_of(call.thread, descriptor) or "."
        elif call.name == "chdir" and (name := QUOTED.match(call.arguments)):
            self._paths[key] = _joined(self._paths.get(key), unescape(name[1]))

    def _path_of(self, thread: int | None, descriptor: re.Match[str]) -> str | None:
        if descriptor[2]:
            return unescape(descriptor[2])[:LONGEST_PATH]
        # On standard error, a process's lines have no id until it has started another.
        number = descriptor[1]
        return self._paths.recall((thread, number)) or self._paths.recall((None, number))

    def _remember(self, call: SystemCall, path: str) -> None:
        key = _opened_by(call)
        self._paths[key] = path
        self._being_read.pop(key, None)
        self._searches.pop(key, None)

    def _open(self, call: SystemCall) -> None:
        if not (name := QUOTED.search(call.arguments)):
            return
        if folder := DESCRIPTOR.match(call.arguments):
            base = self._path_of(call.thread, folder)
        else:
            base = self._paths.recall((call.thread, "AT_FDCWD"))
        path = _joined(base, unescape(name[1]))
        stats = self._stats.pop(call.thread, [])
        if self._skip_packages and path.endswith(".pyc"):
            self._forget_searches(call.thread)
        if call.error == "ENOENT":
            self._missing[call.thread] = path
        elif not call.error:
            self._remember(call, path)
            if "O_DIRECTORY" in call.arguments:
                self._note_a_search(call, path, sum(name[0] in arguments for arguments in stats))
                return
            self._missing.pop(call.thread, None)
            if self._skip_packages and "__init__" in path and (package := PACKAGE_FILE.match(path)):
                self._loaded_packages[package[1]] = True

    def _forget_searches(self, thread: int | None) -> None:
        for walker in [walker for walker in self._candidates if walker.thread == thread]:
            walks = self._candidates[walker]
            walks[-INTERLEAVED_WALKS:] = filter(_outlasts_an_import, walks[-INTERLEAVED_WALKS:])
            if not walks:
                del self._candidates[walker]

    def _note_a_search(self, call: SystemCall, folder: str, stats: int) -> None:
        """A finder looks at a folder's age before it lists it, which most walkers do not."""
        if folder in self._loaded_packages and (stats or not self._shows_stats):
            del self._loaded_packages[folder]
            self._searches[_opened_by(call)] = True
        elif stats == STATS_BEFORE_A_SEARCH:
            self._searches[_opened_by(call)] = False

    def _list(
        self, call: SystemCall, descriptor: re.Match[str], module: str | None, library: str | None
    ) -> Sequence[Walk]:
        key = call.thread, descriptor[1]
        if self._searches.get(key):
            return ()
        holders = self._being_read.recall(key) or []
        count = ENTRY_COUNT.search(call.arguments)
        entries = int(count[1]) if count else call.arguments.count("d_name=")
        if not holders and (folder := self._path_of(call.thread, descriptor)):
            listed = Walk(folder, module=module, library=library)
            holders = self._holders_of(listed, call.thread, key in self._searches)
            self._being_read[key] = holders
            # Less "." and "..". A signal can end the first call between the two.
            entries -= 2 if entries else 0
        for walk in holders:
            walk.entries += entries
        if call.result == "0":  # The log may not show the descriptor being opened again.
            self._being_read.pop(key, None)
        return holders

    def _holders_of(self, listed: Walk, thread: int | None, may_be_a_search: bool) -> list[Walk]:
        walker = _Walker(thread, listed.module, listed.library)
        candidates = self._candidates[walker] = self._candidates.pop(walker, [])
        if len(self._candidates) > MOST_WALKERS:
            self._end(self._candidates.pop(next(iter(self._candidates))))
        listed.missing = self._missing.pop(thread, None)
        listed.descends = False if may_be_a_search else None
        walk = walk_that_goes_on(candidates, listed)
        if len(candidates) > MOST_CANDIDATES:
            self._end([candidates.pop(0)])
        walk.searches += may_be_a_search or (walk.folders > 0 and listed.root == walk.root)
        holders = walk.holders_of(listed)
        for holder in holders:
            holder.folders += 1
        return holders


def _outlasts_an_import(walk: Walk) -> bool:
    """Otherwise it was the search for that module, or a lone listing such as site's."""
    return walk.folders >= FEWEST_FOLDERS or walk.folders - walk.searches > 1


def _largest(walks: Sequence[Walk]) -> list[Walk]:
    return sorted(walks, key=lambda walk: (-walk.entries, -walk.folders))[:MOST_WALKS]
