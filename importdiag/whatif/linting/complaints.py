"""Reads what a linter says, and tells which of it is new."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

MYPY_LINE = re.compile(
    r"(?m)^(?P<file>.+?)(?::(?P<line>\d+))?(?::\d+)*: error: (?P<message>.*?)"
    r"(?:  \[(?P<code>[\w-]+)\])?$"
)
FLAKE8_LINE = re.compile(r"(?m)^(?P<file>.+?):(?P<line>\d+):\d+: (?P<code>\w+) (?P<message>.*)$")
# A line and a column in characters, both from 1.
Position = tuple[int, int]


class Replacement(NamedTuple):
    start: Position
    end: Position
    text: str


class Complaint(NamedTuple):
    file: str
    # Where a comment would silence it.
    line: int
    code: str
    message: str
    # Only one that ruff calls safe.
    fix: tuple[Replacement, ...] = ()

    @property
    def gist(self) -> tuple[str, str, str]:
        """What stays when code moves. Numbers in a message are lines, lengths and counts."""
        return self.file, self.code, re.sub(r"\b\d+\b", "", self.message)


def read_complaints(tool: str, text: str) -> list[Complaint]:
    if tool == "ruff":
        return list(_of_ruff(text))
    return [
        Complaint(found["file"], int(found["line"] or 0), found["code"] or "", found["message"])
        for found in (MYPY_LINE if tool == "mypy" else FLAKE8_LINE).finditer(text)
    ]


def _of_ruff(text: str) -> Iterator[Complaint]:
    def position(place: Any) -> Position:
        return place["row"], place["column"]

    for row in text.split("\n"):
        if row.startswith("{"):
            said = json.loads(row)
            is_safe = said["fix"] and said["fix"]["applicability"] == "safe"
            fix = tuple(
                Replacement(position(it["location"]), position(it["end_location"]), it["content"])
                for it in (said["fix"]["edits"] if is_safe else ())
            )
            line = said["noqa_row"] or (said["location"] or {}).get("row", 0)
            yield Complaint(said["filename"], line, said["code"] or "", said["message"], fix)


def new_among(
    after: Iterable[Complaint], before: Iterable[Complaint], is_added: Callable[[Complaint], bool]
) -> list[Complaint]:
    """Of several alike, those on lines that the patch added are the new ones."""
    known, new = Counter(complaint.gist for complaint in before), []
    for complaint in sorted(after, key=is_added):
        known[complaint.gist] -= 1
        if known[complaint.gist] < 0:
            new.append(complaint)
    return new
