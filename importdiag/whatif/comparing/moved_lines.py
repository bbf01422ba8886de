"""Tells a line number that an edit has moved, as in a log, from a figure that has changed."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property

from importdiag.fixes.change import Edit
from importdiag.fixes.source import Sources

# With its padding, which changes with the number of digits.
NUMBER = re.compile(r"( {0,4}[0-9]+ {0,4})")
LOGS = re.compile(r"(?i)\b(?:debug|info|warn\w*|error|exception|critical|_*log\w*)\(")
BEFORE_A_LINE_NUMBER = re.compile(r"(?i)(?:[a-z_>]:|\bline(?:_?no)?\W*)$")
# A number is known again in another run by this many characters on each side.
CONTEXT = 6


class MovedLines:
    def __init__(self, edits: Sequence[Edit], sources: Sources) -> None:
        self._edits, self._sources = edits, sources

    @cached_property
    def _moves(self) -> dict[tuple[str, str], bool]:
        """By the old number and the new one: whether such a line logs."""
        moves: dict[tuple[str, str], bool] = defaultdict(bool)
        for file, content in self._sources.edited(self._edits).items():
            source = self._sources.of(file)
            old = [row.strip() for row in source.lines]
            new = [row.strip() for row in re.split(r"\r\n?|\n", content.decode(source.encoding))]
            for kind, first, end, new_first, new_end in SequenceMatcher(
                None, old, new
            ).get_opcodes():
                if first != new_first and (kind == "equal" or end - first == new_end - new_first):
                    for at, new_at in enumerate(range(new_first, new_end), first):
                        moves[str(at + 1), str(new_at + 1)] |= bool(LOGS.search(old[at]))
        return moves

    def undone(self, plain: str, changed: str) -> str:
        """The changed text, with the plain one's number for each line that has moved."""
        if not self._edits:
            return changed
        numbers: dict[tuple[str, str], deque[str]] = defaultdict(deque)
        for parts in map(NUMBER.split, plain.split("\n")):
            for at in range(1, len(parts), 2):
                numbers[_context(parts, at)].append(parts[at])
        rows = [NUMBER.split(row) for row in changed.split("\n")]
        for parts in rows:
            for at in range(1, len(parts), 2):
                olds = numbers[_context(parts, at)]
                if olds and self._is_moved(old := olds.popleft(), parts[at], parts[at - 1]):
                    parts[at] = old
        return "\n".join(map("".join, rows))

    def _is_moved(self, old: str, new: str, before: str) -> bool:
        """Deferring an import can lower a count by one, as it does the numbers of the lines below.
        So the line must be one that logs, or the number must be written as a place is."""
        move = old.strip().lstrip("0"), new.strip().lstrip("0")
        if move[0] == move[1] or move not in self._moves:
            return False
        is_a_place = BEFORE_A_LINE_NUMBER.search(before[-20:] + " " * new.startswith(" "))
        return self._moves[move] or bool(is_a_place)


def _context(parts: Sequence[str], at: int) -> tuple[str, str]:
    return parts[at - 1][-CONTEXT:], parts[at + 1][:CONTEXT]
