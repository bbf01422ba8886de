"""Runs the command of `--verify` on a copy of the project, so that the original never changes."""

from __future__ import annotations

import math
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from importdiag.capture.launch.workspace import plain_environment
from importdiag.fixes.project import Project, is_environment
from importdiag.model.errors import UsageError
from importdiag.model.paths import is_installed, is_within
from importdiag.model.target import Settings
from importdiag.timing.timed_run import Timing, time_run
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import NO_WRITING

NOT_COPIED = (".git", ".hg", ".tox", ".nox", "__pycache__", ".mypy_cache", ".ruff_cache")
MOST_BYTES, MOST_FILES = 2 * 2**30, 200_000
# Tests that take this many times as long as on the unchanged code, and this much more, have hung.
HUNG_FACTOR, HUNG_EXTRA_S = 5, 60


class Verifier:
    def __init__(self, command: str, project: Project, runs: Runs) -> None:
        """Raises UsageError unless the command passes on the unchanged code."""
        if is_installed(project.root):
            raise UsageError(
                f"--verify needs the project's checkout, but its code is in {project.root}: "
                "install the checkout with pip install -e, and run whatif there"
            )
        self._project, self._runs, self._limit_s = project, runs, math.inf
        self._copy = runs.folder / "verify" / (os.path.basename(project.root) or "project")
        self._cache = runs.folder / "verify-bytecode"
        self._changed: list[str] = []
        self._loaded_from_copy: set[str] = set()
        self._command = re.sub(
            rf"(?<![\w./-]){re.escape(project.root)}(?![\w.-])", lambda _: str(self._copy), command
        )
        with runs.outside_budget():
            _copy_project(project.root, self._copy)
        timing = self.run({})
        if timing.error:
            raise UsageError(f"--verify fails on a copy of the unchanged code: {timing.error}")
        self._limit_s = HUNG_FACTOR * timing.ms / 1000 + HUNG_EXTRA_S

    def _in_copy(self, path: str) -> Path:
        return self._copy / os.path.relpath(path, self._project.root)

    def _bytecode_of(self, path: str | Path) -> list[Path]:
        folder, name = os.path.split(os.path.splitext(path)[0])
        return list(Path(f"{self._cache}{folder}").glob(f"{name}.*.pyc"))

    def run(self, edited: Mapping[str, bytes]) -> Timing:
        """`edited` has the new content of own files."""
        for file in {*self._changed, *edited}:
            path = self._in_copy(self._project.source_of(file))
            path.chmod(path.stat().st_mode | 0o200)
            path.write_bytes(edited.get(file) or self._runs.sources.of(file).content)
            for stale in self._bytecode_of(path):
                stale.unlink()
        self._changed = list(edited)
        project, log = self._project, self._runs.folder / "verify-output"
        environment = plain_environment({**self._runs.settings.environment, NO_WRITING: None})
        # First on the path, the copy wins over an install that points at the original.
        entries = [
            self._in_copy(it) for it in project.search_entries() if is_within(it, project.root)
        ]
        folders = [*map(str, entries), environment.get("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        environment["PYTHONPYCACHEPREFIX"] = str(self._cache)
        is_inside = is_within(project.folder, project.root)
        folder = self._in_copy(project.folder) if is_inside else self._copy
        environment["PWD"], settings = str(folder), Settings(folder=str(folder))
        with self._runs.outside_budget():
            arguments, caught = ["sh", "-c", self._command], self._runs.caught
            timing = time_run(arguments, environment, settings, log, self._limit_s, caught, log)
        copies = {file: self._in_copy(project.source_of(file)) for file in edited}
        self._loaded_from_copy.update(it for it in edited if self._bytecode_of(copies[it]))
        return self._runs.unless_interrupted(timing)

    def bypassed(self, files: Iterable[str]) -> str | None:
        """One of these that the command imported from the original, and never from the copy."""
        skipped = (file for file in files if file not in self._loaded_from_copy)
        return next(filter(self._bytecode_of, skipped), None)


def _copy_project(root: str, copy: Path) -> None:
    """Environments are large and know their own place, so they are linked."""
    folders, files, links, size = [root], [], [], 0
    try:
        for folder in folders:
            for entry in os.scandir(folder):
                if entry.name in NOT_COPIED or is_within(str(copy), entry.path):
                    continue
                if entry.is_symlink():
                    links.append((entry.path, os.path.realpath(entry.path)))
                elif entry.is_dir() and is_environment(entry.path):
                    links.append((entry.path, entry.path))
                elif entry.is_dir():
                    folders.append(entry.path)
                elif entry.is_file():
                    files.append(entry.path)
                    size += entry.stat().st_size
            if size > MOST_BYTES or len(files) > MOST_FILES:
                raise UsageError(
                    f"--verify copies {root}, which has over {MOST_BYTES >> 30} GiB or "
                    f"{MOST_FILES:,} files: run whatif in a clean checkout"
                )

        def in_copy(path: str) -> Path:
            return copy / os.path.relpath(path, root)

        for folder in folders:
            in_copy(folder).mkdir(parents=True)
        for file in files:
            shutil.copy2(file, in_copy(file))
        for path, destination in links:
            is_inner = destination != path and is_within(destination, root)
            in_copy(path).symlink_to(in_copy(destination) if is_inner else destination)
    except OSError as error:
        raise UsageError(f"--verify cannot copy {error.filename}: {error.strerror}") from None
