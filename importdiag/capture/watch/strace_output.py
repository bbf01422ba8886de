"""Parses strace's output as a stream: with any of -f, -t, -tt, -ttt, -r, -T, -y and -i."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator

from importdiag.model.system_call import SystemCall

START = re.compile(
    r" {0,20}(?:\[pid +(\d{1,10})(?:<[^>]*>)?\] +|(\d{1,9})(?:<[^>]*>)? +)?"
    r"(?:(?:(\d\d):(\d\d):)?(\d{1,12}(?:\.\d{1,9})?) +)?(?:\(\+ *[\d.]+\) +)?"
    r"(?:\[ *\d{1,4}\] +)?(?:\[([0-9a-f?]{8,16})\] +)?"
    r"(?:(\w+)\(|<\.\.\. (\w+) resumed> ?|--- |\+\+\+ )",
    re.ASCII,
)
UNFINISHED = (" <unfinished ...>", " <detached ...>")
# The last `) = ` that a result follows. A path printed after the result may hold that text too.
UP_TO_RESULT = r"(.*)\) += ((?:-?\d+|0x[0-9a-f]+|\?)(?:<[^<]*(?:<[^<]*)?>(?:\(deleted\))?)?)"
RESULT = re.compile(UP_TO_RESULT + r"(?: (.*))?$", re.ASCII)
# A whole call under -f -ttt -T, as nearly every line of our own traces is. It halves the time.
USUAL_LINE = re.compile(
    r"(\d{1,9}) +([1-9]\d{9}\.\d{6}) (?:\[([0-9a-f]{16})\] )?(\w+)\("
    + UP_TO_RESULT
    + r"(?: (E\w+) \([^<)]*\))? <(\d{1,9}\.\d{6})>$",
    re.ASCII,
)
DURATION = re.compile(r"\d{1,9}\.\d{1,9}>$", re.ASCII)
ATTACHED = re.compile(r"(?:/\S{0,200}/)?strace: Process \d+ attached$")
DAY = 86_400
# -ttt counts from 1970, and -r from the line before. No gap between lines is this long.
EARLIEST_DATE = 10**8
# These bound the memory of the calls that wait for their end. One more makes the oldest give up.
MOST_UNFINISHED, LONGEST_UNFINISHED = 20_000, 8192


def parse_strace(lines: Iterable[str]) -> Iterator[SystemCall]:
    """A call comes when it has ended. Those that never did come last, with the result "?"."""
    parser = StraceParser()
    yield from filter(None, map(parser.parse, lines))
    yield from parser.unfinished.values()


class StraceParser:
    """Joins unfinished calls with their ends, and skips signals, exits, stacks and other text.

    The gaps of -r are summed, and a time of day runs on past midnight.
    """

    def __init__(self) -> None:
        self.unfinished: OrderedDict[int | None, SystemCall] = OrderedDict()
        self.clock = 0.0
        # On standard error, the program's output and strace's own messages land inside a line.
        self._broken: re.Match[str] | None = None

    def parse(self, line: str) -> SystemCall | None:
        """The call that this line ends, if any."""
        if usual := USUAL_LINE.match(line):
            self._broken = None
            return _usual_call(*usual.groups())
        start, is_continued = START.match(line), False
        if not start:
            if not self._broken or not (RESULT.match(line) or line.rstrip().endswith(UNFINISHED)):
                return None
            start, is_continued = self._broken, True
            line = ATTACHED.sub("", start.string.rstrip()) + line
        elif _is_source_code(line, start):
            return None
        self._broken = None
        bracketed, bare, hours, minutes, seconds, pointer, name, resumed = start.groups()
        time = float(seconds) if seconds else None
        if time is not None and time < EARLIEST_DATE:
            if hours:
                time += 3600 * int(hours) + 60 * int(minutes)
                self.clock = time + DAY * max(0, round((self.clock - time) / DAY))
            elif not is_continued:
                self.clock += time
            time = self.clock
        if not (name or resumed):
            return None
        thread = int(bracketed or bare) if bracketed or bare else None
        rest, unfinished = line[start.end() :].rstrip(), self.unfinished
        if resumed:
            # On standard error, strace drops the prefix once only one process is left.
            only = next(iter(unfinished)) if thread is None and len(unfinished) == 1 else thread
            begun = unfinished.pop(only if only in unfinished else None, None)
            if begun is None or begun.name != resumed:
                return None
            thread, time, name, instruction = begun.thread, begun.time, resumed, begun.instruction
            rest = begun.arguments + (" " if begun.arguments.endswith(",") else "") + rest
        else:
            instruction = int(pointer, 16) if pointer and "?" not in pointer else None

        if rest.endswith(UNFINISHED):
            arguments = rest.rpartition(" <")[0].rstrip()[:LONGEST_UNFINISHED]
            unfinished[thread] = SystemCall(
                thread, time, name[:LONGEST_UNFINISHED], arguments, "?", None, None, instruction
            )
            return unfinished.popitem(last=False)[1] if len(unfinished) > MOST_UNFINISHED else None
        duration = None
        head, _, tail = rest.rpartition(" <")
        if DURATION.match(tail):
            rest, duration = head, float(tail[:-1])
        if ended := RESULT.match(rest):
            arguments, result, remark = ended.groups()
            error = remark.partition(" ")[0] if remark and remark[0] == "E" else None
            return SystemCall(thread, time, name, arguments, result, error, duration, instruction)
        if not resumed:
            self._broken = start
        return None


def _is_source_code(line: str, start: re.Match[str]) -> bool:
    """A warning quotes a line such as `warn(text)`, often in the middle of a call."""
    is_closed = line.endswith(")") and line.count("(") == line.count(")")
    return is_closed and start[0].lstrip()[:-1].isidentifier() and not RESULT.match(line)


def _usual_call(
    thread: str, time: str, pointer: str, name: str, arguments: str, result: str, error: str,
    duration: str,
) -> SystemCall:  # fmt: skip
    instruction = int(pointer, 16) if pointer else None
    return SystemCall._make(
        (int(thread), float(time), name, arguments, result, error, float(duration), instruction)
    )
