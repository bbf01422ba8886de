"""Finds the rows of `-X importtime` in a log that was redirected, wrapped, prefixed or pasted."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from importdiag.model.errors import InputError
from importdiag.model.imports import ImporttimeRow
from importdiag.model.report import TargetError
from importdiag.readers.collectors.prefixes import Label, Prefixes
from importdiag.readers.collectors.records import ReadLines, unpacked
from importdiag.readers.logged_rows import Rows
from importdiag.readers.logged_tree import Forests
from importdiag.readers.logs import ImporttimeLog

MARK = "import time:"
MOST_LINES, DEEPEST = 5_000_000, 10_000
LONGEST_ROW = 4 * DEEPEST
COLUMNS = r"\s*(-?\d{1,15}|cached)\s*\|\s*(\d{1,15}|cached)\s*\| ?( *)([^\s|\"'`\\,<]+)"
ROW = re.compile(MARK + COLUMNS)
# People cut the first column off to sort the rest.
BARE_ROW = re.compile(COLUMNS + r"\s*$")
HEADER = re.compile(r"self \[us\]|import time: self\s*$")
UNFINISHED_ROW = re.compile(MARK + r" *(?:(?:-?\d*|c[ached]*) *(?:\| *(?:\d*|c[ached]*) *\|? *)?)$")
REST_OF_NAME = re.compile(r"[\w.]+")
TERMINAL_WIDTHS = (79, 80, 119, 120)
MARKDOWN_ESCAPE = re.compile(r"\\([_|\[\].*-])")
EXCEPTION = re.compile(r"((?:\w+\.)*[A-Z]\w*)(?:: (.*))?$")
FRAME = re.compile(r'File "(.*)", line (\d{1,9})')
TRACEBACK = "Traceback (most recent call last):"


class ImporttimeGrammar:
    """A row starts with its mark, so all that comes before it is someone else's."""

    fewest_lines, usual_mark = 1, MARK

    def find(self, line: str) -> int:
        return line.find(MARK)

    def prefix_length(self, head: str) -> int:
        return len(head)

    def is_whole(self, text: str) -> bool:
        return bool(ROW.match(text)) or _is_header(text)

    def is_first(self, text: str) -> bool:
        return _is_header(text)


def is_importtime_line(line: str) -> bool:
    return MARK in line or ("|" in line and bool(BARE_ROW.match(line)))


def check_limits(blocks: Iterable[str]) -> None:
    """Counting is a hundred times quicker than parsing, so a log is refused before that begins."""
    lines = marks = 0
    for block in blocks:
        lines += block.count("\n") + (not block.endswith("\n"))
        marks += block.count(MARK)
        if max(lines, marks) > MOST_LINES:
            raise _too_many_lines()
        # The first test is there for speed.
        if "  " in block[::DEEPEST] and " " * 2 * DEEPEST in block:
            for row in (row for line in block.split("\n") for row in _rows_in(line)):
                _depth_of(row)


def _too_many_lines() -> InputError:
    return InputError(f"the log has more than the limit of {MOST_LINES:,} lines")


def parse_importtime(read_records: ReadLines, rows: Rows) -> ImporttimeLog:
    """Reads the lines several times, and holds none of them."""
    log, forests, grammar = ImporttimeLog(), Forests(rows), ImporttimeGrammar()
    # By source, since its last row.
    tracebacks: dict[Label, _Traceback] = defaultdict(_Traceback)
    read_lines = unpacked(read_records, grammar)
    width = _wrapping_width(_plain(read_records()))
    prefixes = Prefixes(_unwrapped(_plain(read_lines()), width), grammar)
    for label, line in prefixes.split(_unwrapped(_plain(read_lines()), width)):
        is_other_text = not _is_header(line)
        if not is_other_text:
            forests.add_header(label)
            log.headers += 1
        for row in _rows_in(line):
            is_other_text = log.ends_inside_a_row = False
            tracebacks.pop(label, None)
            own, cumulative, _, name = row.groups()
            if "cached" in (own, cumulative):
                log.cached_rows += 1
            elif len(rows) == MOST_LINES:  # Colour codes can hide rows from the first count.
                raise _too_many_lines()
            else:
                forests.add(label, ImporttimeRow(name, _depth_of(row), int(own), int(cumulative)))
        if is_other_text:
            if label in tracebacks or TRACEBACK in line:
                tracebacks[label].add(line)
            if _is_unfinished(line):
                log.unreadable_rows += 1
                log.ends_inside_a_row = True
    log.processes = forests.finished()
    errors = ((at, tracebacks[each.label].error) for at, each in enumerate(log.processes))
    log.failed_at, log.error = next(((at, it) for at, it in errors if it), (0, None))
    log.has_left_processes_out = forests.has_left_processes_out
    return log


def _is_header(line: str) -> bool:
    """The plain test is there for speed."""
    return "self" in line and bool(HEADER.search(line))


def _rows_in(line: str) -> Iterable[re.Match[str]]:
    if MARK in line:
        return ROW.finditer(line)
    return [bare] if (bare := BARE_ROW.match(line)) else []


def _depth_of(row: re.Match[str]) -> int:
    if len(row[3]) > 2 * DEEPEST:
        raise InputError(f"imports are nested deeper than the limit of {DEEPEST:,}")
    return len(row[3]) // 2


def _plain(lines: Iterable[str]) -> Iterator[str]:
    for line in filter(None, lines):
        line = MARKDOWN_ESCAPE.sub(r"\1", line) if "\\" in line else line
        yield line.replace("&nbsp;", " ")


def _is_unfinished(line: str) -> bool:
    start = line.rfind(MARK)
    # PowerShell's error block quotes the first line, in brackets.
    if start < 0 or line[:start].endswith("(") or ROW.match(line, start):
        return False
    return bool(UNFINISHED_ROW.match(" ".join(line[start:].split())))


def _unwrapped(lines: Iterator[str], width: int | None) -> Iterator[str]:
    """Wrapping adds line ends and removes nothing, so the pieces of a row are simply joined."""
    rest = next(lines, None)
    while rest is not None:
        line = piece = rest
        rest = next(lines, None)
        while rest is not None and MARK in line and MARK not in rest:
            if _is_unfinished(line):
                joined = line + rest
                row = ROW.match(joined, joined.rfind(MARK))
                if not (_is_unfinished(joined) or (row and not joined[row.end() :].strip())):
                    break
            elif len(piece) != width or not REST_OF_NAME.fullmatch(rest):
                break
            line, piece, rest = line + rest, rest, next(lines, None)
            if len(line) > LONGEST_ROW:
                break
        yield line


def _wrapping_width(lines: Iterable[str]) -> int | None:
    """Only a line of this length can end in the middle of a name."""
    width = longest_name = 0
    has_split_rows = False
    # By length: the lines that a piece of a name follows.
    split_names: Counter[int] = Counter()
    for line, after in pairwise(chain([""], lines)):
        is_name = MARK not in after and REST_OF_NAME.fullmatch(after)
        longest_name = max(longest_name, len(after)) if is_name else longest_name
        if MARK not in line:
            continue
        if len(line) > width and not _is_header(line):
            width = len(line)
        if MARK not in after:
            has_split_rows = has_split_rows or _is_unfinished(line)
            split_names[len(line)] += bool(is_name)
    if has_split_rows:  # A name that is wider than the screen starts a line of its own.
        return max(width, longest_name)
    return width if split_names[width] > 1 or width in TERMINAL_WIDTHS else None


class _Traceback:
    """Follows the last traceback in the lines that it is given."""

    def __init__(self) -> None:
        self.error: TargetError | None = None
        # How far its lines are indented, until its exception has come.
        self._margin: int | None = None
        self._place: tuple[str | None, int | None] = None, None

    def add(self, line: str) -> None:
        if TRACEBACK in line:
            self.error, self._margin, self._place = None, line.index(TRACEBACK), (None, None)
        elif self._margin is None:
            return
        elif frame := FRAME.search(line[:5000]):
            self._place = frame[1], int(frame[2])
        elif exception := EXCEPTION.match(line[self._margin : self._margin + 5000]):
            self.error = TargetError(exception[1], exception[2] or "", *self._place)
            self._margin = None
