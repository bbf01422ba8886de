"""Gives the recording's facts about source files, and notes which were asked for."""

from __future__ import annotations

from collections.abc import Iterable

from importdiag.model.machine import Machine
from importdiag.model.source_facts import LineFacts, Questions, Release, Search, Use


class Sources:
    """Parsing every file that ran would take longer than the run. So a first analysis finds out
    which facts matter, those are added to the recording, and a second one uses them."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self.questions = machine, Questions()

    def line(self, file: str, line: int) -> LineFacts | None:
        self.questions.lines.add((file, line))
        return self._machine.sources.lines.get(file, {}).get(line)

    def need_of(self, module: str, asker: str, files: Iterable[str]) -> Use | None:
        """Where one of these files needs the module at once. They depend on the asking file."""
        key = _ask(self.questions.needs, module, asker, files)
        return self._machine.sources.needs.get(key)

    def importer_of(self, module: str, asker: str, files: Iterable[str]) -> str | None:
        """The first of these files whose body imports the module."""
        key = _ask(self.questions.importers, module, asker, files)
        return self._machine.sources.importers.get(key)

    def release_of(self, file: str) -> Release | None:
        self.questions.releases.add(file)
        return self._machine.sources.releases.get(file)

    def holds(self, word: str, files: Iterable[str]) -> bool:
        self.questions.words.setdefault(word, list(files))
        return self._machine.sources.words.get(word, False)


def _ask(searches: dict[str, Search], module: str, asker: str, files: Iterable[str]) -> str:
    key = f"{module} for {asker}"
    if key not in searches:
        searches[key] = Search(module, tuple(files))
    return key
