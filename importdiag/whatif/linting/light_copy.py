"""Runs a tool, contained, on a copy of the project's Python files and settings."""

from __future__ import annotations

import itertools
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from importdiag.capture.launch.workspace import plain_environment
from importdiag.containment.protections import protections
from importdiag.containment.sandbox import Containment
from importdiag.fixes.project import Project
from importdiag.model.paths import folders_above, is_within
from importdiag.model.target import Settings
from importdiag.timing.timed_run import time_run
from importdiag.whatif.copying import NOT_COPIED, copy_project
from importdiag.whatif.linting.tools import Tool
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import NO_WRITING

LIMIT_S = 300
SUFFIXES = (".py", ".pyi", ".pyx", "py.typed", ".toml", ".cfg", ".ini")


class Output(NamedTuple):
    text: str
    error: str | None
    has_hung: bool


def _is_read_by_tools(name: str) -> bool:
    return name.endswith(SUFFIXES) or name.startswith(".") or "flake8" in name


class LightCopy:
    """Files are named by their real paths. It is made once, so that mypy's cache stays good."""

    def __init__(self, project: Project, runs: Runs, top: str) -> None:
        """`top` is the project's root, or a folder above it that has settings."""
        self._project, self._runs, self._top = project, runs, top
        self._home = Path(os.path.realpath(runs.folder)) / "lint"
        self._copy = self._home / "copy" / (os.path.basename(top) or "project")
        self._originals: dict[str, bytes] = {}
        self._seconds = itertools.count(int(time.time()) + 1)
        copy_project(project.root, self.path_of(project.root), False, _is_read_by_tools)
        for folder in folders_above(os.path.dirname(project.root)):
            if is_within(folder, top):
                self._add_neighbours(folder)
        # The tools stop looking for settings at the top of a repository.
        (self._copy / ".git").mkdir(exist_ok=True)
        self._containment = Containment(
            runs.folder, next(protections(is_timed=False)), [top], is_for_tests=True
        )

    def _add_neighbours(self, folder: str) -> None:
        """Settings may refer to a monorepo's other folders, which are too large to copy."""
        for entry in os.scandir(folder):
            path = self.path_of(entry.path)
            with suppress(OSError):
                if entry.is_file() and _is_read_by_tools(entry.name):
                    if entry.name not in NOT_COPIED:
                        shutil.copy2(entry, path)
                elif entry.is_dir() and entry.name not in NOT_COPIED and not path.exists():
                    path.symlink_to(entry.path, target_is_directory=True)

    def path_of(self, file: str) -> Path:
        return self._copy / os.path.relpath(file, self._top)

    def file_of(self, printed: str, tool: Tool) -> str:
        path = os.path.normpath(self.path_of(tool.folder) / printed)
        if not is_within(path, str(self._copy)):
            return path
        return os.path.join(self._top, os.path.relpath(path, self._copy))

    def _hold(self, contents: Mapping[str, bytes]) -> None:
        """Every other file is as in the project."""
        for file in contents.keys() - self._originals.keys():
            self._originals[file] = Path(file).read_bytes()
        for file, content in {**self._originals, **contents}.items():
            path = self.path_of(file)
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, path)
            path.chmod(path.stat().st_mode | 0o200)
            if path.read_bytes() != content:
                path.write_bytes(content)
                # mypy takes a file of the same size and the same second for unchanged.
                os.utime(path, (second := next(self._seconds), second))

    def run(self, tool: Tool, words: Sequence[str], contents: Mapping[str, bytes]) -> Output:
        self._hold(contents)
        folder, runs, root = str(self.path_of(tool.folder)), self._runs, self._project.root
        environment = plain_environment(runs.settings.environment)
        # The copy must win over an install that points at the original.
        entries = [self.path_of(it) for it in self._project.search_entries() if is_within(it, root)]
        searched = [*map(str, entries), environment.get("MYPYPATH", "")]
        environment |= {
            "MYPYPATH": os.pathsep.join(filter(None, searched)),
            "MYPY_CACHE_DIR": str(self._home / "mypy"),
            "BLACK_CACHE_DIR": str(self._home / "black"),
            "BLACK_NUM_WORKERS": "1",
            "RUFF_CACHE_DIR": str(self._home / "ruff"),
            "PYTHONIOENCODING": "utf-8",
            "NO_COLOR": "1",
            "PWD": folder,
            NO_WRITING: "1",
        }
        is_unchanged = all(contents[file] == self._originals[file] for file in contents)
        sandbox = self._containment.sandbox(is_unchanged)
        log, printed = self._home / "errors", self._home / "output"
        settings, arguments = Settings(folder=folder, sandbox=sandbox), [*tool.command, *words]
        timing = time_run(arguments, environment, settings, log, LIMIT_S, runs.caught, printed)
        sandbox.reset()
        runs.unless_interrupted(timing)
        text = printed.read_text(encoding="utf-8", errors="replace")
        error = timing.error and timing.error.replace(str(self._copy), self._top)
        return Output(text, error, timing.status == "timeout")
