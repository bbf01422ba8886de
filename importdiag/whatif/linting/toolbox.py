"""Asks each tool about some versions of files, and remembers which tools could not answer."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from importdiag.model.report import TOOL_SAYS
from importdiag.whatif.linting.complaints import Complaint, read_complaints
from importdiag.whatif.linting.light_copy import LightCopy, Output
from importdiag.whatif.linting.tools import RUFF_FORMAT, Tool

# Sorters come first. Ruff sorts only if the project has that rule.
REWRITING = {
    "ruff": "check --force-exclude --no-cache --fix-only --fixable I001",
    "isort": "--filter-files",
    "black": "--fast",
    RUFF_FORMAT: "format --force-exclude --no-cache",
}
# The quick ones come first. Each overrides the settings that would write, install or decorate.
CHECKING = {
    "ruff": "check --force-exclude --no-cache --no-fix --no-fix-only --exit-zero"
    " --output-format json-lines",
    "flake8": "--exit-zero --format default --jobs 1",
    "mypy": "--no-pretty --no-color-output --show-error-codes --error-summary"
    " --no-install-types --interactive",
}


class Refused(Exception):
    """A tool that takes the unchanged code fails on the edited code."""


class Toolbox:
    def __init__(self, copy: LightCopy) -> None:
        self._copy = copy
        self.compared: set[str] = set()
        # Why a tool could not run on the unchanged code, or hung. It is not asked again.
        self.failures: dict[str, str] = {}
        self._rewritten: dict[tuple[str, str, bytes], bytes] = {}
        self._before: dict[tuple[str, ...], list[Complaint] | str] = {}

    def _run(
        self, tool: Tool, how: str, paths: Sequence[str], contents: Mapping[str, bytes]
    ) -> Output:
        words = how.split()
        # Of two options, the later one wins.
        at = 1 if tool.program == "ruff" else 0
        words[at:at] = tool.options
        output = self._copy.run(tool, [*words, *map(str, map(self._copy.path_of, paths))], contents)
        if output.has_hung:
            self.failures[tool.name] = f"it was {output.error}"
        return output

    def rewritten(
        self, tool: Tool, originals: Mapping[str, bytes], edited: Mapping[str, bytes]
    ) -> dict[str, tuple[bytes, bytes]]:
        """Both versions of each file, as the tool would have them."""
        for contents in (originals, edited):
            if tool.name in self.failures:
                return {}
            fresh = [it for it in contents if (tool.name, it, contents[it]) not in self._rewritten]
            error = fresh and self._run(tool, REWRITING[tool.name], fresh, contents).error
            if error and contents is edited and tool.name not in self.failures:
                raise Refused(f"{tool.name} fails on the changed code: {error}")
            if error:
                self.failures.setdefault(tool.name, error)
                return {}
            for file in fresh:
                content = self._copy.path_of(file).read_bytes()
                self._rewritten[tool.name, file, contents[file]] = content
                # So that the next round need not ask about a file that has not changed since.
                self._rewritten[tool.name, file, content] = content
        self.compared.add(tool.name)
        known, name = self._rewritten, tool.name
        return {it: (known[name, it, originals[it]], known[name, it, edited[it]]) for it in edited}

    def complaints(
        self, tool: Tool, edited: Mapping[str, bytes]
    ) -> tuple[list[Complaint], list[Complaint]]:
        """About the unchanged code, and about the edited code."""
        scopes = [sorted(edited)]
        if tool.name == "mypy":
            # An edit may break another file. With no path, mypy checks what its settings name.
            scopes[:0] = [[], sorted({_package_of(file, tool.folder) for file in edited})]
        for paths in scopes:
            if tool.name in self.failures:
                return [], []
            if (key := (tool.name, *paths)) not in self._before:
                self._before[key] = self._check(tool, paths, {})
            if isinstance(before := self._before[key], list):
                after = self._check(tool, paths, edited)
                if isinstance(after, list):
                    self.compared.add(tool.name)
                    return before, after
                if tool.name not in self.failures:
                    raise Refused(f"{tool.name} fails on the changed code: {after}")
        self.failures.setdefault(tool.name, str(before))
        return [], []

    def _check(
        self, tool: Tool, paths: Sequence[str], contents: Mapping[str, bytes]
    ) -> list[Complaint] | str:
        """Or why it could not check them."""
        output = self._run(tool, CHECKING[tool.name], paths, contents)
        said = read_complaints(tool.name, output.text)
        # Only mypy fails for having complaints. Its summary tells whether it got to the end.
        if output.error and "(checked " not in output.text:
            return TOOL_SAYS + said[0].message if said else output.error
        return [it._replace(file=self._copy.file_of(it.file, tool)) for it in said]


def _package_of(file: str, limit: str) -> str:
    """The outermost package's folder, or the file itself."""
    while file != limit and os.path.isfile(os.path.join(os.path.dirname(file), "__init__.py")):
        file = os.path.dirname(file)
    return file
