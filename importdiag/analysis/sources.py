"""Gives the recording's facts about source files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from importdiag.model.machine import Machine
from importdiag.model.source_facts import LineFacts, Release, SourceFiles, Use

Fact = TypeVar("Fact")


class Sources:
    """Parsing every file that ran would take longer than the run. So the analysis of a run that has
    just ended asks `files` for the facts that matter, and the recording keeps them for a replay."""

    def __init__(self, machine: Machine, files: SourceFiles | None = None) -> None:
        self._known, self._files = machine.sources, files
        self._asked: set[tuple[object, ...]] = set()

    def line(self, file: str, line: int) -> LineFacts | None:
        if (files := self._if_new("line", file, line)) and (facts := files.line(file, line)):
            self._known.lines.setdefault(file, {})[line] = facts
        return self._known.lines.get(file, {}).get(line)

    def release_of(self, file: str) -> Release | None:
        files = self._if_new("release", file)
        return _kept(self._known.releases, file, files.release_of(file) if files else None)

    def holds(self, word: str, candidates: Iterable[str], whose: str = "") -> bool:
        """`whose` tells apart the sets of files that one word is looked for in."""
        key = f"{whose} {word}".lstrip()
        files = self._if_new("word", key)
        return bool(_kept(self._known.words, key, files.hold(word, candidates) if files else None))

    def importers_of(self, package: str, candidates: Iterable[str]) -> list[Use]:
        files = self._if_new("importers", package)
        found = files.importers_of(package, candidates) if files else None
        return _kept(self._known.importers, package, found) or []

    def entry_points_of(self, file: str, group: str) -> list[str]:
        files = self._if_new("entry points", file, group)
        found = files.entry_points_of(file, group) if files else None
        return _kept(self._known.entry_points, f"{group} {file}", found) or []

    def _if_new(self, *question: object) -> SourceFiles | None:
        if question in self._asked:
            return None
        self._asked.add(question)
        return self._files


def _kept(known: dict[str, Fact], key: str, found: Fact | None) -> Fact | None:
    if found is not None:
        known[key] = found
    return known.get(key)
