"""Runs the command of `--verify` on a copy of the project, so that the original never changes."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from importdiag.capture.launch.interpreter import path_with
from importdiag.capture.launch.scratch import remove_tree
from importdiag.capture.launch.workspace import plain_environment
from importdiag.containment.protections import AUDIT_HOOK, LANDLOCK, protections
from importdiag.containment.sandbox import Containment
from importdiag.fixes.project import Project, is_environment
from importdiag.model.errors import UsageError
from importdiag.model.paths import environment_of, is_installed, is_within
from importdiag.model.shell import quoted
from importdiag.model.target import Settings
from importdiag.timing.timed_run import Timing, time_run
from importdiag.whatif.copying import CannotCopy, copy_project
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import NO_WRITING, Variant

# Tests that take this many times as long as on the unchanged code, and this much more, have hung.
HUNG_FACTOR, HUNG_EXTRA_S = 5, 60


def _run_by_shell(command: str) -> str | list[str]:
    """As `shell=True` does. cmd has quoting of its own, so it must be given one line."""
    if sys.platform == "win32":
        return f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{command}"'
    return ["sh", "-c", command]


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
        self._folder = project.folder if is_within(project.folder, project.root) else project.root
        self._changed: list[str] = []
        self._environments: list[str] = []
        self._loaded_from_copy: set[str] = set()
        self._given, errors = command, []
        for protection in protections(is_timed=False):
            self._containment = Containment(
                runs.folder, protection, [project.root], is_for_tests=True
            )
            if not (timing := self.run({})).error:
                break
            errors.append(timing.error)
        else:
            names = map(os.path.basename, self._environments)
            lacks = "".join(f". The copy has no {name}" for name in list(names)[:1])
            raise UsageError(f"--verify fails on a copy of the unchanged code: {errors[0]}{lacks}")
        self._limit_s = HUNG_FACTOR * timing.ms / 1000 + HUNG_EXTRA_S

    def _in_copy(self, path: str) -> Path:
        return self._copy / os.path.relpath(path, self._project.root)

    def _bytecode_of(self, path: str | Path) -> list[Path]:
        folder, name = os.path.split(os.path.splitext(path)[0])
        # As Python does, the drive's letter is left out.
        return list(Path(f"{self._cache}{os.path.splitdrive(folder)[1]}").glob(f"{name}.*.pyc"))

    def run(self, edited: Mapping[str, bytes], variant: Variant | None = None) -> Timing:
        """`edited` has the new content of own files. The variant's edits are to dependencies."""
        # Only in a private view of the files may the tests write through a link.
        may_link = self._containment.protection not in (LANDLOCK, AUDIT_HOOK)
        with self._runs.outside_budget():
            # What the last run left there could fail this one.
            remove_tree(self._copy)
            try:
                self._environments = copy_project(self._project.root, self._copy, may_link)
            except CannotCopy as error:
                raise UsageError(f"--verify {error}") from None
        for file in {*self._changed, *edited}:
            path = self._in_copy(self._project.source_of(file))
            if file in edited:
                path.chmod(path.stat().st_mode | 0o200)
                path.write_bytes(edited[file])
            for stale in self._bytecode_of(path):
                stale.unlink()
        self._changed = list(edited)
        project, log = self._project, self._runs.folder / "verify-output"
        # With that variable, uv would install the copy into the user's own environment.
        unset = dict.fromkeys([NO_WRITING, "UV_PROJECT_ENVIRONMENT"])
        environment = plain_environment({**self._runs.settings.environment, **unset})
        # First on the path, the copy wins over an install that points at the original.
        entries = [
            self._in_copy(it) for it in project.search_entries() if is_within(it, project.root)
        ]
        folders = [*map(str, entries), environment.get("PYTHONPATH", "")]
        folders[:0] = [str(variant.home / "site")] if variant else []
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        environment["PYTHONPYCACHEPREFIX"] = str(self._cache)
        if is_environment(environment_of(python := self._runs.python)):
            environment["PATH"] = path_with(python, os.get_exec_path(environment))
        folder = self._in_copy(self._folder)
        sandbox = self._containment.sandbox(is_unchanged=not (edited or variant))
        environment["PWD"], settings = str(folder), Settings(folder=str(folder), sandbox=sandbox)
        with self._runs.outside_budget():
            arguments, caught = _run_by_shell(self._for_the_copy(self._given)), self._runs.caught
            timing = time_run(arguments, environment, settings, log, self._limit_s, caught, log)
            sandbox.reset()
        if timing.error and (edited or variant) and sandbox.refusal:
            timing = Timing(timing.ms, timing.status, sandbox.refusal)
        copies = {file: self._in_copy(project.source_of(file)) for file in edited}
        self._loaded_from_copy.update(it for it in edited if self._bytecode_of(copies[it]))
        return self._runs.unless_interrupted(timing)

    def never_imported(self, files: Iterable[str]) -> list[str]:
        """Those whose changed copy no run imported. A script leaves no bytecode to tell by."""
        modules = (file for file in files if self._project.is_a_module(file))
        return [file for file in modules if file not in self._loaded_from_copy]

    def _for_the_copy(self, command: str) -> str:
        """Paths into the project lead to the copy, but those into an environment stay real."""
        root = self._project.root
        paths = {root: str(self._copy)}
        for folder in self._environments:
            relative = os.path.relpath(folder, self._folder)
            paths[folder] = folder
            for sign in {"/", os.sep}:
                real = quoted(folder, "cmd" if sys.platform == "win32" else "sh") + os.sep
                paths[f"{relative}{sign}"] = paths[f".{sign}{relative}{sign}"] = real
        longest_first = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
        pattern = rf"(?<![\w./\\-])(?:{longest_first})(?:(?<=[/\\])|(?![\w.-]))"
        return re.sub(pattern, lambda match: paths[match[0]], command)
