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
    """Joins unfinished calls with their ends, and skips signals, exits, stacks and other text.

    A call comes when it has ended. Those that never did come last, with the result "?".
    The gaps of -r are summed, and a time of day runs on past midnight.
    """
    unfinished: OrderedDict[int | None, SystemCall] = OrderedDict()
    clock = 0.0
    # On standard error, the program's output and strace's own messages land inside a line.
    broken: re.Match[str] | None = None
    for line in lines:
        if usual := USUAL_LINE.match(line):
            broken = None
            yield _usual_call(*usual.groups())
            continue
        start = START.match(line)
        is_continued = False
        if not start:
            if not broken or not (RESULT.match(line) or line.rstrip().endswith(UNFINISHED)):
                continue
            start, is_continued = broken, True
            line = ATTACHED.sub("", broken.string.rstrip()) + line
        broken = None
        bracketed, bare, hours, minutes, seconds, pointer, name, resumed = start.groups()
        time = float(seconds) if seconds else None
        if time is not None and time < EARLIEST_DATE:
            if hours:
                time += 3600 * int(hours) + 60 * int(minutes)
                clock = time + DAY * max(0, round((clock - time) / DAY))
            elif not is_continued:
                clock += time
            time = clock
        if not (name or resumed):
            continue
        thread = int(bracketed or bare) if bracketed or bare else None
        rest = line[start.end() :].rstrip()
        if resumed:
            # On standard error, strace drops the prefix once only one process is left.
            only = next(iter(unfinished)) if thread is None and len(unfinished) == 1 else thread
            begun = unfinished.pop(only if only in unfinished else None, None)
            if begun is None or begun.name != resumed:
                continue
            thread, time, name, instruction = begun.thread, begun.time, resumed, begun.instruction
            rest = begun.arguments + (" " if begun.arguments.endswith(",") else "") + rest
        else:
            instruction = int(pointer, 16) if pointer and "?" not in pointer else None

        if rest.endswith(UNFINISHED):
            arguments = rest.rpartition(" <")[0].rstrip()[:LONGEST_UNFINISHED]
            unfinished[thread] = SystemCall(
                thread, time, name[:LONGEST_UNFINISHED], arguments, "?", None, None, instruction
            )
            if len(unfinished) > MOST_UNFINISHED:
                yield unfinished.pop(next(iter(unfinished)))
            continue
        duration = None
        head, _, tail = rest.rpartition(" <")
        if DURATION.match(tail):
            rest, duration = head, float(tail[:-1])
        if ended := RESULT.match(rest):
            arguments, result, remark = ended.groups()
            error = remark.partition(" ")[0] if remark and remark[0] == "E" else None
            yield SystemCall(thread, time, name, arguments, result, error, duration, instruction)
        elif not resumed:
            broken = start
    yield from unfinished.values()


def _usual_call(
    thread: str, time: str, pointer: str, name: str, arguments: str, result: str, error: str,
    duration: str,
) -> SystemCall:  # fmt: skip
    instruction = int(pointer, 16) if pointer else None
    return SystemCall._make(
        (int(thread), float(time), name, arguments, result, error, float(duration), instruction)
    )
