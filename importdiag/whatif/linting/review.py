"""Makes edited files look like the project's own code, and finds what its tools would object to."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from importdiag.capture.launch.workspace import plain_environment
from importdiag.fixes.project import Project
from importdiag.fixes.source import Source
from importdiag.model.paths import is_installed
from importdiag.whatif.copying import CannotCopy
from importdiag.whatif.linting.complaints import Complaint, new_among
from importdiag.whatif.linting.light_copy import LightCopy
from importdiag.whatif.linting.mending import mended
from importdiag.whatif.linting.merging import added_lines, meaning, merged, rows_of
from importdiag.whatif.linting.toolbox import CHECKING, REWRITING, Refused, Toolbox
from importdiag.whatif.linting.tools import Places, Tool, configured_tools, settings_folders
from importdiag.whatif.runs import Runs

# Each round answers one tool, and an answer may give another tool something to say.
MOST_ROUNDS = 8


class Review(NamedTuple):
    # The same files, sorted and formatted as the project does it.
    edited: dict[str, bytes]
    # A new complaint that could not be mended.
    complaint: str | None


class Versions(NamedTuple):
    original: Source
    edited: Source


class Reviewer:
    def __init__(self, project: Project, runs: Runs) -> None:
        """Runs nothing."""
        self._project, self._runs = project, runs
        owned = [os.path.dirname(project.source_of(it)) for it in project.files if project.owns(it)]
        has_checkout = owned and not is_installed(project.root)
        folders = settings_folders(os.path.commonpath(owned)) if has_checkout else []
        path_variable = plain_environment(runs.settings.environment).get("PATH")
        places = Places(runs.python, project.process.search_path, path_variable)
        configured = configured_tools(folders, places)
        self._missing = [tool.name for tool in configured if not tool.command]
        self._tools = {tool.name: tool for tool in configured if tool.command}
        self.tools = list(dict.fromkeys(tool.program for tool in self._tools.values()))
        self._used: Toolbox | None = None
        self._copy_error: str | None = None

    def checked_by(self) -> list[str]:
        """The tools that really ran, and could be compared."""
        names = self._used.compared - self._used.failures.keys() if self._used else set()
        return [name for name in self.tools if name in names]

    def notes(self) -> list[str]:
        reasons = dict.fromkeys(self._missing, "the project uses it, but it is not installed")
        if self._copy_error:
            reasons[" or ".join(self.tools)] = f"whatif {self._copy_error}"
        failures = self._used.failures if self._used else {}
        # Where ruff itself could not run, its formatter has nothing to add.
        reasons |= {
            name: why
            for name, why in failures.items()
            if name in self.tools or self._tools[name].program not in failures
        }
        return [f"The patch was not checked by {name}: {why}." for name, why in reasons.items()]

    @cached_property
    def _toolbox(self) -> Toolbox | None:
        top = min(self._project.root, *(tool.folder for tool in self._tools.values()), key=len)
        try:
            self._used = Toolbox(LightCopy(self._project, self._runs, top))
        except CannotCopy as error:
            self._copy_error = str(error)
        except OSError as error:
            self._copy_error = f"cannot copy {error.filename}: {error.strerror}"
        return self._used

    def review(self, edited: Mapping[str, bytes]) -> Review:
        """`edited` has the new content of own files."""
        project, files, complaint = self._project, dict[str, Versions](), None
        real = {it: project.source_of(it) for it in edited if self._tools and project.owns(it)}
        with self._runs.outside_budget():
            try:
                for file, path in real.items():
                    files[path] = Versions(
                        self._runs.sources.of(file), self._parse(path, edited[file])
                    )
                if files and self._toolbox:
                    complaint = self._settle(self._toolbox, files)
            except Refused as error:
                return Review(dict(edited), str(error))
        contents = {file: files[path].edited.content for file, path in real.items()}
        return Review({**edited, **contents}, complaint)

    def _parse(self, file: str, content: bytes) -> Source:
        try:
            return Source(file, content, self._runs.python)
        except (SyntaxError, ValueError, OSError, subprocess.SubprocessError):
            raise Refused(f"{self._shown(file)} cannot be parsed after the edit") from None

    def _shown(self, file: str) -> str:
        return os.path.relpath(file, self._project.root)

    def _in_order(self, table: Mapping[str, str]) -> list[Tool]:
        return [self._tools[name] for name in table if name in self._tools]

    def _settle(self, toolbox: Toolbox, files: dict[str, Versions]) -> str | None:
        """Changes `files` until the tools have nothing new to say, or nothing more can be done."""
        for rounds_left in reversed(range(MOST_ROUNDS)):
            for tool in self._in_order(REWRITING):
                self._tidy(toolbox, tool, files)
            for tool in self._in_order(CHECKING):
                before, new = _new_complaints(toolbox, tool, files)
                if new:
                    break
            else:
                return None
            if not (rounds_left and self._mend(tool, files, new, before)):
                break
        file, line, code, message, _ = new[0]
        said = f"{message} [{code}]" if code else message
        return f"{tool.name} has a new complaint: {self._shown(file)}:{line}: {said}"

    def _tidy(self, toolbox: Toolbox, tool: Tool, files: dict[str, Versions]) -> None:
        originals = {file: it.original.content for file, it in files.items()}
        contents = {file: it.edited.content for file, it in files.items()}
        for file, (old, new) in toolbox.rewritten(tool, originals, contents).items():
            original, edited = files[file]
            if new == edited.content:
                continue
            tidy_original, tidy_edited = self._parse(file, old), self._parse(file, new)
            was_tidy = rows_of(tidy_original) == rows_of(original)
            if tool.is_guessed and not was_tidy:
                continue
            # A part of a formatter's change may not parse, or may lose an import that it moved.
            with suppress(Refused):
                result = self._parse(file, merged(original, edited, tidy_original, tidy_edited))
                if meaning(result.tree) == meaning(edited.tree):
                    files[file] = Versions(original, result)
                    continue
            if was_tidy:
                raise Refused(f"{tool.name} would change what the edited {self._shown(file)} does")

    def _mend(
        self, tool: Tool, files: dict[str, Versions], new: list[Complaint], before: list[Complaint]
    ) -> bool:
        """Whether anything changed."""
        has_changed = False
        for file, (original, edited) in files.items():
            if its := [complaint for complaint in new if complaint.file == file]:
                content = mended(tool.name, original, edited, its, before)
                has_changed |= content != edited.content
                files[file] = Versions(original, self._parse(file, content))
        return has_changed


def _new_complaints(
    toolbox: Toolbox, tool: Tool, files: Mapping[str, Versions]
) -> tuple[list[Complaint], list[Complaint]]:
    """Those about the unchanged code, and the new ones."""
    contents = {file: versions.edited.content for file, versions in files.items()}
    before, after = toolbox.complaints(tool, contents)
    added = {file: added_lines(*versions) for file, versions in files.items()}
    return before, new_among(after, before, lambda it: it.line in added.get(it.file, ()))
