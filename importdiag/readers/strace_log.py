"""What only someone else's strace log has: stacks of -k, the table of -c, and CI's timestamps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from importdiag.capture.watch.strace_output import RESULT, START, UNFINISHED, parse_strace
from importdiag.model.report import CallTotal
from importdiag.model.system_call import SystemCall
from importdiag.readers.logs import NativeFrame

FRAME = re.compile(r" > ([^(]+)\((.*?)(?:\+0x[0-9a-f]+)?\) \[(0x[0-9a-f]+)\]")
TABLE_HEADER = re.compile(r"% time +seconds +usecs/call +calls +errors +syscall")
TABLE_ROW = re.compile(
    r" {0,20}\d+[.,]\d+ +(\d{1,9}[.,]\d+) +\d+ +(\d{1,15}) +(?:(\d{1,15}) +)?(\w{1,255}) *$",
    re.ASCII,
)
# GitHub Actions and `docker logs -t` put this before every line.
LOG_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{8,20}Z ", re.ASCII)
# strace itself stops at 256 frames, and Linux has under 500 calls.
DEEPEST_STACK, LONGEST_FRAME, MOST_TABLE_ROWS = 1000, 4096, 10_000


def without_log_time(line: str) -> str:
    stamp = LOG_TIME.match(line)
    return line[stamp.end() :] if stamp else line


def is_strace_line(line: str) -> bool:
    """Stricter than the parser, as source code has lines that start like a call."""
    if start := START.match(line):
        rest = line[start.end() :].rstrip()
        return rest.endswith(UNFINISHED) or (") " in rest and bool(RESULT.match(rest)))
    return "%" in line and bool(TABLE_HEADER.search(line))


def parse_with_stacks(lines: Iterable[str]) -> Iterator[tuple[SystemCall, list[str]]]:
    """Each call with the lines that -k printed under it. Few are needed, so they stay text."""
    stack: list[str] = []

    def without_stacks() -> Iterator[str]:
        for line in lines:
            if line.startswith(" > "):
                if len(stack) < DEEPEST_STACK and len(line) <= LONGEST_FRAME:
                    stack.append(line)
            else:
                yield line

    held = None
    for call in parse_strace(without_stacks()):
        if held:
            yield held, stack
        held, stack = call, []
    if held:
        yield held, stack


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
