"""Answers an analysis's questions from the files of a run that has just ended."""

from __future__ import annotations

import ast
import logging
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

from importdiag.capture.host.distributions import release_of
from importdiag.capture.host.small_files import with_patience
from importdiag.capture.source import calls
from importdiag.capture.source.needs import Needs
from importdiag.capture.source.parsing import parse, read_source
from importdiag.model.recording import Recording
from importdiag.model.source_facts import LineFacts, Questions, SourceFacts, Use
from importdiag.model.target import code_in_command

log = logging.getLogger(__name__)

# Parsing takes about half a second for a megabyte.
LARGEST_SOURCE = 2**20
# Limits on the search for other files that import a module.
MOST_SEARCHED, MOST_PARSED_FOR_A_NEED = 2000, 12


class SourceReader:
    """Each question is worked out once, however often it is asked."""

    def __init__(self, recording: Recording) -> None:
        files = _Files(recording)
        self._text = files.text
        self._release_of = cache(lambda file: release_of(recording.machine.root + file))
        self._facts_of, self._need_of = cache(files.facts_of), cache(files.need_of)
        self._importer_of = cache(files.importer_of)
        self._facts, self._has_given_up = SourceFacts(), False

    def answer(self, questions: Questions) -> SourceFacts:
        facts = SourceFacts()
        if self._has_given_up or not with_patience(lambda: self._fill_in(facts, questions)):
            log.info("gave up reading source files")
            self._has_given_up = True
            return self._facts
        answered = sum(map(len, facts.lines.values()))
        log.info("read %d of %d source lines", answered, len(questions.lines))
        self._facts = facts
        return facts

    def _fill_in(self, facts: SourceFacts, questions: Questions) -> None:
        for file, line in sorted(questions.lines):
            # Code can be nested more deeply than it can be walked.
            with suppress(RecursionError):
                if found := self._facts_of(file, line):
                    facts.lines.setdefault(file, {})[line] = found
        for file in sorted(questions.releases):
            if release := self._release_of(file):
                facts.releases[file] = release
        for word, candidates in questions.words.items():
            facts.words[word] = any(word in self._text(file) for file in candidates)
        for key, search in questions.needs.items():
            with suppress(RecursionError):
                if use := self._need_of(*search):
                    facts.needs[key] = use
        for key, search in questions.importers.items():
            if importer := self._importer_of(*search):
                facts.importers[key] = importer


class _Files:
    """Each is read and parsed once."""

    def __init__(self, recording: Recording) -> None:
        main = recording.processes[0]
        self._root, self._folder = recording.machine.root, main.folder or ""
        self._statement = recording.target.statement or code_in_command(main.command) or ""
        self._launched = time.time_ns() - (time.perf_counter_ns() - recording.launched)
        self.text, self._tree = cache(self._read), cache(self._parse)
        self._needs, self._full_names = cache(Needs), cache(calls.imported_names)

    def _read(self, file: str) -> str:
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

    def _parse(self, file: str) -> ast.Module | None:
        text = self.text(file)
        return parse(text) if text else None

    def facts_of(self, file: str, line: int) -> LineFacts | None:
        if not (tree := self._tree(file)):
            return None
        names: list[str | None] = []
        uses: dict[str, Use] = {}
        is_in_loop = is_definition = False
        for node, is_repeated in calls.nodes_at(tree, line):
            if isinstance(node, calls.ImportStatement):
                uses |= self._needs(file, self.text(file), tree).uses_of(node)
            for callee in calls.called_by(node, line):
                names.append(calls.dotted_name(callee, self._full_names(tree)))
                is_in_loop = is_in_loop or is_repeated
                is_definition = is_definition or isinstance(node, calls.Definition)
        return LineFacts(tuple(dict.fromkeys(filter(None, names))), is_in_loop, uses, is_definition)

    def _importing(self, module: str, files: Iterable[str], indent: str) -> Iterator[str]:
        """By their text alone, which is a hundred times quicker than parsing."""
        name = module.rpartition(".")[2]
        forms = rf"import (?:.*, *)?{re.escape(module)}|from {re.escape(module)}"
        if name != module:
            forms += rf"|from [\w.]*\.{re.escape(name)}|from .* import .*\b{re.escape(name)}"
        statement = re.compile(rf"^{indent}(?:{forms})\b", re.MULTILINE)
        texts = ((file, self.text(file)) for file in islice(files, MOST_SEARCHED))
        return (file for file, text in texts if name in text and statement.search(text))

    def importer_of(self, module: str, files: Iterable[str]) -> str | None:
        return next(self._importing(module, files, indent=""), None)

    def need_of(self, module: str, files: Iterable[str]) -> Use | None:
        for file in islice(self._importing(module, files, r"[ \t]*"), MOST_PARSED_FOR_A_NEED):
            if (tree := self._tree(file)) and (
                use := self._needs(file, self.text(file), tree).need_of(module)
            ):
                return use
        return None
