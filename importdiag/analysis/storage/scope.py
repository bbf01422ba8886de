"""Tells the files that belong to a program from those that the machine provides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache

from importdiag.model.machine import Mount
from importdiag.model.paths import (
    absolute_path,
    dirname,
    environment_of,
    is_installed,
    is_standard,
    is_within,
)
from importdiag.model.recording import Recording

# An interpreter there shares its folders with everything else on the machine.
SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")


class Scope:
    """The environment, the project and every network mount."""

    def __init__(self, recording: Recording) -> None:
        self._machine = recording.machine
        self._environments: set[str] = set()
        self._projects: set[str] = set()
        for it in (process for process in recording.processes if process.has_probe):
            programs = filter(None, [it.executable])
            self._environments.update(environment_of(absolute_path(p, it.folder)) for p in programs)
            places = [*it.search_path, *filter(None, [it.folder, dirname(it.script or "")])]
            self._projects.update(absolute_path(place, it.folder) for place in places)
        self._environments.difference_update(SYSTEM_PREFIXES)
        self._projects.difference_update(SYSTEM_PREFIXES)
        self._has_remote = any(Mount(*it).is_remote for it in self._machine.mounts.items())

    def is_environments(self, path: str) -> bool:
        return is_installed(path) or any(is_within(path, it) for it in self._environments)

    def has(self, folder: str) -> bool:
        if self.is_environments(folder) or self._network_mount(folder):
            return True
        return not is_standard(folder) and any(is_within(folder, it) for it in self._projects)

    def network_mount_of_most(self, files: Sequence[str]) -> str | None:
        if not self._has_remote:
            return None
        points = Counter(map(cache(self._network_mount), map(folder_of, files)))
        return next((it for it, count in points.items() if 2 * count > len(files)), None)

    def _network_mount(self, folder: str) -> str | None:
        mount = self._machine.mount_of(folder) if self._has_remote else None
        return mount.point if mount and mount.is_remote else None


def folder_of(path: str) -> str:
    """Several times quicker than `dirname`, which thousands of paths make worth while."""
    return path.rpartition("/")[0] or dirname(path)
