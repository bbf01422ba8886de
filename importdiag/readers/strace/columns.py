"""Finds where strace's own text starts in a line. A prefix can look like its pid and its time."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from importdiag.capture.watch.strace_output import DURATION, EARLIEST_DATE, RESULT, UNFINISHED
from importdiag.model.dataclass import dataclass
from importdiag.readers.collectors.prefixes import (
    FURTHEST_MARK,
    LONGEST_PREFIX,
    SAMPLE_LINES,
    TOKEN,
    shape_of,
)
from importdiag.readers.strace.stacks_and_tables import TABLE_ROW

# A call, its end, a frame of -k or the header of -c. The first character stands alone, which
# makes the search several times quicker.
MARK = re.compile(
    r"[a-z_<>%](?<![\w(./=-].)(?:"
    # A label such as `web(1):` is no call, as a call's closing bracket has its result behind it.
    r"(?<=\w)\w{0,255}\((?![\w .=/-]{0,40}\)(?! +=))"
    r"|(?<=<)\.\.\. \w+ resumed>"
    r"|(?<=>) /[^(]{1,500}\(|(?<=%) time +seconds +usecs/call +calls +errors +syscall)",
    re.ASCII,
)
TABLE_ROW_MARK = re.compile(r"(?<![\w.])\d{1,3}[.,]\d\d {1,9}\d{1,9}[.,]\d{6} {2,20}\d+ +\d")
# Stricter than the parser, as a label such as `[0]` is not the column of -n.
COLUMNS = re.compile(
    r"(?:(?P<bracketed>\[pid +\d+(?:<[^>]*>)?\] +)|(?P<pid>\d{1,9}(?:<[^>]*>)? +))?"
    r"(?:(?P<time>(?:\d\d:\d\d:\d\d|\d{10})(?:\.\d{1,9})?|\d{1,6}\.\d{1,9}|(?<=   )\d{1,3}) )?"
    r"(?:\(\+ *[\d.]+\) )?(?:\[ [ \d]{2}\d\] )?(?:\[(?:[0-9a-f?]{8}){1,2}\] )?",
    re.ASCII,
)
# strace pads its pid on the right, and the whole seconds of -r on the left, to this width.
COLUMN_WIDTH = 6
ENDS_OF_A_PREFIX = ' \t:]>|)",;+'
# strace prints no time before these, so one that is there is the collector's.
UNTIMED = re.compile(r"\d (?=\[pid +\d| > /|strace: Process \d| <unfinished \.\.\.>$|\) += )")
WAITS = ("clock_nanosleep(", "nanosleep(", "wait4(")
NUMBER, WHOLE_SECONDS = re.compile(r"\d+"), re.compile(r"\d{1,5}(?=[. ])")
# In seconds. A shorter call says nothing about the clock.
SHORTEST_TELLING_CALL, SHORTEST_TELLING_PAUSE = 0.005, 0.05
FEWEST_LINE_NUMBERS = 20
# A time since the start falls only at a restart, and a gap falls on about every other line.
LARGEST_FALLING_SHARE = 0.01
COLLECTORS_CLOCK = (
    "The times before the calls are a log collector's, not strace's, so they are not used."
)
DOUBTFUL_CLOCK = (
    "The long pauses come before the sleeps and waits, not after them. If a log collector wrote "
    "these times rather than strace, the waits are too short. Use strace -f -ttt -T."
)
COARSE_GAPS = "strace rounded each time of -r down, so their sum is too short. Use -ttt."


@dataclass
class _Clock:
    """The evidence on a time that no pid comes before."""

    # A few seconds without padding: a time since the start, or a gap of -r that lost its blanks.
    is_seconds: bool = False
    lines: int = 0
    falls: int = 0
    # Of the long calls, those that had ended by the next line's time and those that had not.
    fits: int = 0
    misfits: int = 0
    # In seconds: the pauses on each side of the calls that wait.
    before_waits: float = 0.0
    after_waits: float = 0.0

    @property
    def is_collectors(self) -> bool:
        only_rises = self.is_seconds and self.falls <= LARGEST_FALLING_SHARE * self.lines
        return only_rises or self.misfits > self.fits

    @property
    def is_doubtful(self) -> bool:
        """A collector stamps a line when it ends, and strace when it begins."""
        is_early = self.before_waits > max(SHORTEST_TELLING_PAUSE, 10 * self.after_waits)
        return is_early and not (self.fits or self.is_collectors)


class StraceGrammar:
    fewest_lines, usual_mark = 5, r"[a-z_]\w*\("

    def __init__(self) -> None:
        # The forms of the heads whose last column is not strace's.
        self._prefixes: set[str] = set()
        self.notes: list[str] = []

    def find(self, line: str) -> int:
        # The plain tests are there for speed.
        if not ("= " in line or "...>" in line or "> /" in line or "    " in line or "% t" in line):
            return -1
        mark = MARK.search(line, 0, FURTHEST_MARK)
        if not mark and "    " in line:
            mark = TABLE_ROW_MARK.search(line, 0, LONGEST_PREFIX)
        return mark.start() if mark else -1

    def is_whole(self, text: str) -> bool:
        """Stricter than the parser, as source code has lines that start like a call."""
        text = text.rstrip()
        is_call = text.endswith(UNFINISHED) or (") " in text and bool(RESULT.match(text)))
        return is_call or text.startswith("%") or bool(TABLE_ROW.match(text))

    def is_first(self, text: str) -> bool:
        return text.startswith("execve(")

    def prefix_length(self, head: str) -> int:
        columns = self._columns(head)
        if not columns:
            return len(head)
        start = columns.start()
        return start - _padding(head, start) * (start == columns.start("time"))

    def _columns(self, head: str) -> re.Match[str] | None:
        """The most that can be strace's at the end of the head."""
        found, after_a_word = None, False
        for token in TOKEN.finditer(head):
            start = token.start()
            if found and _form(head[:start]) in self._prefixes:
                found = None
            is_apart = head[start - 1 : start] in ENDS_OF_A_PREFIX
            if not found and is_apart and (columns := COLUMNS.fullmatch(head, start)):
                # As in `rank 1`, a number without padding belongs to the word before it.
                width = len(columns["pid"] or "") - _padding(head, columns.end("pid"))
                is_label = after_a_word and columns["pid"] and width < COLUMN_WIDTH
                found = None if is_label else columns
            after_a_word = token.lastgroup in ("word", "numbered")
        return None if _form(head) in self._prefixes else found

    def learn_columns(self, lines: Iterable[str]) -> None:
        """Decides, from how their values behave, which columns are a collector's."""
        prefixes: set[str] = set()
        clocks: dict[str, _Clock] = defaultdict(_Clock)
        numbers: dict[str, list[int]] = defaultdict(list)
        latest: dict[str, tuple[str, str]] = {}
        coarse: set[str] = set()
        for line, at, columns in islice(self._with_columns(lines, prefixes), SAMPLE_LINES):
            if not columns:
                continue
            start, time = columns.start(), line[slice(*columns.span("time"))]
            form = _form(line[: columns.end("time")]) if time else ""
            if _is_gap(time) and len(time.partition(".")[2]) <= 3:
                coarse.add(form)
            if pid := columns["pid"]:
                values = numbers[_form(line[: columns.end("pid")])]
                if values or len(pid) < COLUMN_WIDTH:
                    values.append(int(NUMBER.findall(line[start:at])[0]))
            elif time and not columns["bracketed"] and not _padding(line, start):
                clock = clocks[form]
                clock.is_seconds = _is_gap(time)
                source = TOKEN.sub(lambda token: "" if token["varying"] else token[0], line[:start])
                if before := latest.get(source := source.strip()):
                    _compare(clock, *before, time, line[at:])
                latest[source] = time, line[at : at + 20] + line[-20:]
        dropped = {
            form for form, clock in clocks.items() if clock.is_collectors or form in prefixes
        }
        rising = {form for form, values in numbers.items() if _are_line_numbers(values)}
        self._prefixes = (prefixes & {*clocks, *numbers}) | dropped | rising
        is_doubtful = any(clocks[form].is_doubtful for form in clocks.keys() - dropped)
        self.notes = [
            *[COLLECTORS_CLOCK] * bool(dropped),
            *[DOUBTFUL_CLOCK] * is_doubtful,
            *[COARSE_GAPS] * bool(coarse - dropped),
        ]

    def _with_columns(
        self, lines: Iterable[str], prefixes: set[str]
    ) -> Iterator[tuple[str, int, re.Match[str] | None]]:
        """The log's own lines. It adds what comes before strace's untimed text to the set."""
        by_shape: dict[bytes, re.Match[str] | None] = {}
        for line in lines:
            at = self.find(line)
            head = line[: LONGEST_PREFIX if at < 0 else min(at + 3, LONGEST_PREFIX)]
            if (untimed := UNTIMED.search(head)) and len(prefixes) < SAMPLE_LINES:
                prefixes.add(_form(head[: untimed.end()]))
            if 0 <= at <= LONGEST_PREFIX:
                shape = shape_of(line[:at])
                if shape not in by_shape and self.is_whole(line[at:]):
                    by_shape[shape] = self._columns(shape.decode())
                if shape in by_shape:
                    yield line, at, by_shape[shape]


def _form(head: str) -> str:
    return NUMBER.sub("0", head).strip()


def _is_gap(time: str) -> bool:
    return bool(time) and ":" not in time and float(time) < EARLIEST_DATE


def _padding(line: str, start: int) -> int:
    """The blanks of -r before the time that starts there. Only strace pads a time like that."""
    seconds = WHOLE_SECONDS.match(line, start)
    blanks = COLUMN_WIDTH - len(seconds[0]) if seconds else 0
    return blanks if line[:start].endswith(" " * blanks) else 0


def _are_line_numbers(values: list[int]) -> bool:
    return len(values) >= FEWEST_LINE_NUMBERS and values == sorted(set(values))


def _seconds(time: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(time.split(":"))))


def _compare(clock: _Clock, time_before: str, call_before: str, time: str, call: str) -> None:
    """Adds what two successive lines of one source show."""
    step = _seconds(time) - _seconds(time_before)
    clock.lines += 1
    clock.falls += step < 0
    pause = float(time) if _is_gap(time) else step
    if pause < 0:  # Midnight, or the clock was set.
        return
    clock.before_waits += pause * call.startswith(WAITS)
    clock.after_waits += pause * call_before.startswith(WAITS)
    duration = call_before.rpartition(" <")[2]
    resolution = 10.0 ** -len(time.partition(".")[2])
    if DURATION.match(duration) and float(duration[:-1]) > SHORTEST_TELLING_CALL + 2 * resolution:
        has_ended = pause + resolution > float(duration[:-1]) / 2
        clock.fits += has_ended
        clock.misfits += not has_ended
