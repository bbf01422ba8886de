"""What only someone else's strace log has: the stacks of -k and the table of -c."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import islice

from importdiag.capture.watch.strace_output import StraceParser
from importdiag.model.report import CallTotal
from importdiag.model.system_call import SystemCall
from importdiag.readers.logs import NativeFrame

FRAME = re.compile(r" ?> ([^(]+)\((.*?)(?:\+0x[0-9a-f]+)?\) \[(0x[0-9a-f]+)\]")
TABLE_ROW = re.compile(
    r" {0,20}\d+[.,]\d+ +(\d{1,9}[.,]\d+) +\d+ +(\d{1,15}) +(?:(\d{1,15}) +)?(\w{1,255}) *$",
    re.ASCII,
)
# strace itself stops at 256 frames, and Linux has under 500 calls.
DEEPEST_STACK, LONGEST_FRAME, MOST_TABLE_ROWS = 1000, 4096, 10_000


class StackReader:
    """Passes on each call with the lines that -k printed under it. Few are needed, so they stay
    text."""

    def __init__(self, add: Callable[[SystemCall, list[str]], None]) -> None:
        self.parser, self._add = StraceParser(), add
        self._held: SystemCall | None = None
        self._stack: list[str] = []

    def read(self, line: str) -> None:
        if line.startswith((" > ", "> /")):
            if len(self._stack) < DEEPEST_STACK and len(line) <= LONGEST_FRAME:
                self._stack.append(line)
        elif call := self.parser.parse(line):
            self._hold(call)

    def finish(self) -> None:
        for call in (*self.parser.unfinished.values(), None):
            self._hold(call)

    def _hold(self, call: SystemCall | None) -> None:
        if self._held:
            self._add(self._held, self._stack)
        self._held, self._stack = call, []


def parse_frames(stack: Iterable[str]) -> list[NativeFrame]:
    """Innermost first."""
    return [NativeFrame(*frame.groups()) for frame in map(FRAME.match, stack) if frame]


def parse_table(lines: Iterable[str]) -> list[CallTotal]:
    """The rows of -c, whose decimal mark is the locale's."""
    rows = (
        CallTotal(row[4], int(row[2]), int(row[3] or 0), 1000 * float(row[1].replace(",", ".")))
        for row in map(TABLE_ROW.match, lines)
        if row and row[4] != "total"
    )
    totals = list(islice(rows, MOST_TABLE_ROWS))
    rest = CallTotal("other", 0, 0, 0.0)
    for total in rows:
        rest.calls += total.calls
        rest.failures += total.failures
        rest.ms += total.ms
    return [*totals, rest] if rest.calls or rest.ms else totals
