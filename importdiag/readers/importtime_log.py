"""Finds the rows of `-X importtime` in a log that was redirected, wrapped, prefixed or pasted."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from importdiag.model.errors import InputError
from importdiag.model.importtime import ImporttimeRow
from importdiag.model.report import TargetError
from importdiag.readers.logs import ImporttimeLog, LoggedProcess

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
# As written by Docker Compose, torchrun, `srun --label` and `mpirun --tag-output`.
LABEL = re.compile(r"([\w.-]+) +\| |.*?\[((?:rank|default)\d+)\]:| *(\d+): |\[\d+,(\d+)\]<std")
EXCEPTION = re.compile(r"((?:\w+\.)*[A-Z]\w*)(?:: (.*))?$")
FRAME = re.compile(r'File "(.*)", line (\d{1,9})')
TRACEBACK = "Traceback (most recent call last):"


def is_importtime_line(line: str) -> bool:
    return MARK in line or ("|" in line and bool(BARE_ROW.match(line)))


def parse_importtime(lines: Iterable[str]) -> ImporttimeLog:
    log = ImporttimeLog()
    current: dict[str, LoggedProcess] = {}
    since_last_row: list[str] = []

    def process_of(prefix: str, is_new: bool) -> LoggedProcess:
        match = LABEL.match(prefix[:200])
        label = "".join(filter(None, match.groups())) if match else ""
        if is_new or label not in current:
            current[label] = LoggedProcess(label, has_header=is_new)
            log.processes.append(current[label])
        return current[label]

    for line in _unwrapped(_plain(lines)):
        bare = None if MARK in line else BARE_ROW.match(line)
        rows = [bare] if bare else list(ROW.finditer(line))
        prefix = line.partition(MARK)[0] if MARK in line else ""
        if HEADER.search(line):
            process_of(prefix, is_new=True)
            log.headers += 1
        elif not rows:
            since_last_row.append(line)
            if _is_unfinished(line):
                log.unreadable_rows += 1
                log.ends_inside_a_row = True
        for row in rows:
            since_last_row.clear()
            log.ends_inside_a_row = False
            own, cumulative, indent, name = row.groups()
            if "cached" in (own, cumulative):
                log.cached_rows += 1
            elif len(indent) > 2 * DEEPEST:
                raise InputError(f"imports are nested deeper than the limit of {DEEPEST:,}")
            else:
                parsed = ImporttimeRow(name, len(indent) // 2, int(own), int(cumulative))
                process_of(prefix, is_new=False).rows.append(parsed)
    log.processes = [process for process in log.processes if process.rows]
    log.error = _final_error(since_last_row)
    return log


def _plain(lines: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for line in lines:
        if len(kept) == MOST_LINES:
            raise InputError(f"the log has more than the limit of {MOST_LINES:,} lines")
        if line:
            line = MARKDOWN_ESCAPE.sub(r"\1", line) if "\\" in line else line
            kept.append(line.replace("&nbsp;", " "))
    return kept


def _is_unfinished(line: str) -> bool:
    start = line.rfind(MARK)
    # PowerShell's error block quotes the first line, in brackets.
    if start < 0 or line[:start].endswith("(") or ROW.match(line, start):
        return False
    return bool(UNFINISHED_ROW.match(" ".join(line[start:].split())))


def _unwrapped(lines: list[str]) -> Iterator[str]:
    """Wrapping adds line ends and removes nothing, so the pieces of a row are simply joined."""
    width, position = _wrapping_width(lines), 0
    while position < len(lines):
        line, position = lines[position], position + 1
        while MARK in line and position < len(lines) and MARK not in (rest := lines[position]):
            if _is_unfinished(line):
                joined = line + rest
                row = ROW.match(joined, joined.rfind(MARK))
                if not (_is_unfinished(joined) or (row and not joined[row.end() :].strip())):
                    break
            elif len(lines[position - 1]) != width or not REST_OF_NAME.fullmatch(rest):
                break
            line, position = line + rest, position + 1
            if len(line) > LONGEST_ROW:
                break
        yield line


def _wrapping_width(lines: list[str]) -> int | None:
    """Only a line of this length can end in the middle of a name."""
    marked = [(line, after) for line, after in pairwise(lines) if MARK in line]
    width = max((len(line) for line, _ in marked if not HEADER.search(line)), default=0)
    split_rows = sum(_is_unfinished(line) and MARK not in after for line, after in marked)
    if split_rows:  # A name that is wider than the screen starts a line of its own.
        return max([width, *(len(line) for line in lines if REST_OF_NAME.fullmatch(line))])
    split_names = sum(
        len(line) == width and bool(REST_OF_NAME.fullmatch(after)) for line, after in marked
    )
    return width if split_names > 1 or width in TERMINAL_WIDTHS else None


def _final_error(lines: list[str]) -> TargetError | None:
    starts = [index for index, line in enumerate(lines) if TRACEBACK in line]
    if not starts:
        return None
    margin = lines[starts[-1]].index(TRACEBACK)
    file, number = None, None
    for line in lines[starts[-1] + 1 :]:
        if frame := FRAME.search(line[:5000]):
            file, number = frame[1], int(frame[2])
        elif exception := EXCEPTION.match(line[margin : margin + 5000]):
            return TargetError(exception[1], exception[2] or "", file, number)
    return None
