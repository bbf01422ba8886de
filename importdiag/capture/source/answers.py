"""Answers an analysis's questions from the files of a run that has just ended."""

from __future__ import annotations

import logging
import os
import re
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import TypeVar

from importdiag.capture.host.small_files import PATIENCE_S, with_patience
from importdiag.capture.source import calls
from importdiag.capture.source.loops import loops_around
from importdiag.capture.source.needs import Needs
from importdiag.capture.source.outline import Outline
from importdiag.capture.source.parsing import read_source
from importdiag.model.recording import Recording
from importdiag.model.source_facts import LineFacts, Release, Use
from importdiag.model.target import code_in_command

log = logging.getLogger(__name__)

# Parsing takes about half a second for a megabyte.
LARGEST_SOURCE = 2**20
TOP_LEVEL_IMPORT = re.compile(r"\n(?:import|from(?= [\w.]+ import\b)) (\w+)")

Answer = TypeVar("Answer")


class SourceReader:
    """It stops answering once its questions have taken too long, as they do on a hung mount."""

    def __init__(self, recording: Recording) -> None:
        self._files, self._root = _Files(recording), recording.machine.root
        self._patience_s: float = PATIENCE_S

    def line(self, file: str, line: int) -> LineFacts | None:
        return self._answer(lambda: self._files.facts_of(file, line))

    def release_of(self, file: str) -> Release | None:
        from importdiag.capture.host.distributions import release_of

        return self._answer(lambda: release_of(self._root + file))

    def hold(self, word: str, files: Iterable[str]) -> bool | None:
        return self._answer(lambda: any(word in self._files.text(file) for file in files))

    def importers_of(self, package: str, files: Iterable[str]) -> list[Use] | None:
        def find() -> list[Use]:
            lines = ((file, self._files.import_lines(file).get(package)) for file in files)
            return [Use(file, line, "later") for file, line in lines if line]

        return self._answer(find)

    def entry_points_of(self, file: str, group: str) -> list[str] | None:
        from importdiag.capture.host.distributions import entry_points_of

        return self._answer(lambda: entry_points_of(self._root + file, group))

    def _answer(self, work_out: Callable[[], Answer]) -> Answer | None:
        answers: list[Answer] = []

        def read() -> None:
            # Code can be nested more deeply than it can be walked.
            with suppress(RecursionError):
                answers.append(work_out())

        if self._patience_s <= 0:
            return None
        began = time.monotonic()
        is_done = with_patience(read, self._patience_s)
        self._patience_s = self._patience_s - (time.monotonic() - began) if is_done else 0
        if self._patience_s <= 0:
            log.info("gave up reading source files")
        return answers[0] if answers else None


class _Files:
    """Each is parsed once. Its text is not kept, as a search may read thousands."""

    def __init__(self, recording: Recording) -> None:
        main = recording.processes[0]
        self._root, self._folder = recording.machine.root, main.folder or ""
        self._script = main.script and os.path.join(self._folder, main.script)
        self._statement = recording.target.statement or code_in_command(main.command) or ""
        self._launched = time.time_ns() - (time.perf_counter_ns() - recording.launched)
        self._outline, self._needs = cache(self._parse), cache(Needs)
        self._full_names = cache(calls.imported_names)
        self.import_lines = cache(self._import_lines)

    def text(self, file: str) -> str:
        """Empty if it has changed since the launch, as its lines may then be others."""
        if file == "<string>":
            return self._statement
        path = self._root + os.path.join(self._folder, file)
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return ""
        # A time in the future comes from a server's clock or from an archive, not from an edit.
        has_changed = self._launched < status.st_mtime_ns <= time.time_ns()
        is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_SOURCE
        return read_source(path) if is_plain and not has_changed else ""

    def _import_lines(self, file: str) -> dict[str, int]:
        """By package, the first statement at the top level. Parsing every file would take long."""
        text, lines = "\n" + self.text(file), dict[str, int]()
        for match in TOP_LEVEL_IMPORT.finditer(text):
            lines.setdefault(match[1], text.count("\n", 0, match.end()))
        return lines

    def _parse(self, file: str) -> Outline:
        return Outline(self.text(file))

    def facts_of(self, file: str, line: int) -> LineFacts | None:
        outline = self._outline(file)
        if not (tree := outline.tree).body:
            return None
        full_names = self._full_names(tree)
        if function := outline.unfold_at(line):
            if not function.body:
                return None
            full_names = full_names | calls.imported_names(function)
        names: list[str | None] = []
        uses: dict[str, Use] = {}
        bound: list[str] = []
        is_in_loop = is_definition = False
        for node, is_repeated in calls.nodes_at(tree, line):
            if isinstance(node, calls.ImportStatement):
                uses |= self._needs(
                    file, tree, os.path.join(self._folder, file) == self._script
                ).uses_of(node)
                bound += [alias.asname or alias.name for alias in node.names]
            for callee in calls.called_by(node, line):
                names.append(calls.dotted_name(callee, full_names))
                is_in_loop = is_in_loop or is_repeated
                is_definition = is_definition or isinstance(node, calls.Definition)
        called = tuple(dict.fromkeys(filter(None, names)))
        loops = loops_around(tree, line)
        return LineFacts(called, is_in_loop, uses, is_definition, tuple(bound), loops)
