"""What an installed distribution's metadata says: its files, its needs and its entry points."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from importdiag.capture.host.distributions import (
    LARGEST_RECORD,
    installer_of,
    metadata_in,
    normal_name,
)
from importdiag.capture.host.shell import users_shell
from importdiag.capture.host.small_files import read_text
from importdiag.model.paths import environment_of
from importdiag.model.shell import command_line

REQUIREMENT = re.compile(r"(?m)^Requires-Dist: *([\w.-]+)(?!.*\bextra *==)")
ENTRY_POINT = re.compile(r"(?m)^\[(?P<group>.+)\]|^(?P<name>[^#\s].*?) *= *(?P<module>[\w.]+)")
SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
# Their packages belong to the operating system.
SYSTEM_INSTALLERS = ("debian", "dpkg", "rpm", "apk", "pacman")


class EntryPoint(NamedTuple):
    group: str
    name: str
    module: str


class Installed:
    def __init__(self, metadata: str, name: str, version: str) -> None:
        self.metadata, self.name, self.version = metadata, name, version
        self.folder = os.path.dirname(metadata)

    def _read(self, name: str) -> str:
        return read_text(os.path.join(self.metadata, name), LARGEST_RECORD)

    @cached_property
    def requires(self) -> set[str]:
        """Without those of its extras. One that is for another platform counts."""
        head = self._read("METADATA").partition("\n\n")[0]
        in_egg = re.findall(r"(?m)^[\w.-]+", self._read("requires.txt").partition("\n[")[0])
        return set(map(normal_name, [*REQUIREMENT.findall(head), *in_egg]))

    @cached_property
    def plugins(self) -> list[EntryPoint]:
        found, group = [], ""
        for match in ENTRY_POINT.finditer(self._read("entry_points.txt")):
            group = match["group"] or group
            if match["name"] and group not in SCRIPT_GROUPS:
                found.append(EntryPoint(group, match["name"], match["module"]))
        return found

    @cached_property
    def files(self) -> set[str]:
        """Those in its site folder. Empty if it has no list of them."""
        names = []
        with suppress(csv.Error):
            names = [row[0] for row in csv.reader(self._read("RECORD").splitlines()) if row]
        inside = (it for it in names if not (it.startswith("..") or "__pycache__" in it))
        return {os.path.join(self.folder, *name.split("/")) for name in inside}

    def paths(self) -> list[str]:
        """The outermost files and folders that are its alone, with its metadata."""
        return sorted({self.metadata, *_own_paths(self.folder, self.files)})

    def uninstalling(self, python: str) -> str | None:
        """The command. None if that is not for the user to do."""
        installer = (installer_of(self.metadata) or "").lower()
        if installer in SYSTEM_INSTALLERS:
            return None
        if installer == "conda":
            words = ["conda", "remove", "--prefix", environment_of(python)]
        elif installer == "uv":
            words = ["uv", "pip", "uninstall", "--python", python]
        elif os.path.isdir(os.path.join(self.folder, "pip")):
            words = [python, "-m", "pip", "uninstall"]
        else:
            words = ["pip", "--python", python, "uninstall"]
        return command_line([*words, self.name], users_shell())


def installed_in(search_path: Iterable[str]) -> Iterator[Installed]:
    for name, version, metadata in metadata_in(dict.fromkeys(search_path)):
        yield Installed(metadata, name, version or "")


def _own_paths(folder: str, files: Iterable[str]) -> Iterator[str]:
    """Several distributions may share a namespace package, such as `google`."""
    below: dict[str, list[str]] = {}
    for file in files:
        name = file[len(folder) + 1 :].partition(os.sep)[0]
        below.setdefault(os.path.join(folder, name), []).append(file)
    for path, its in below.items():
        yield from _own_paths(path, its) if _is_shared(path, its) else [path]


def _is_shared(path: str, files: Sequence[str]) -> bool:
    if path in files or os.path.join(path, "__init__.py") in files:
        return False
    walked = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
    return not {it for it in walked if "__pycache__" not in it}.issubset(files)
