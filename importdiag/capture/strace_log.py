"""Parses strace's output as a stream, whichever of -f, -t, -tt, -ttt, -r, -T, -y and -i made it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from importdiag.model.system_call import SystemCall

START = re.compile(
    r" *(?:\[pid +(\d{1,10})(?:<[^>]*>)?\] +|(\d{1,9})(?:<[^>]*>)? +)?"
    r"(?:(?:(\d\d):(\d\d):)?(\d{1,12}(?:\.\d{1,9})?) +)?(?:\(\+ *[\d.]+\) +)?"
    r"(?:\[([0-9a-f?]{8,16})\] +)?"
    r"(?:(\w+)\(|<\.\.\. (\w+) resumed> ?)",
    re.ASCII,
)
UNFINISHED = (" <unfinished ...>", " <detached ...>")
# The last `) = ` that a result follows. A path printed after the result may hold that text too.
RESULT = re.compile(
    r"(.*)\) += ((?:-?\d+|0x[0-9a-f]+|\?)(?:<.*>(?:\(deleted\))?)?)(?: (.*))?$", re.ASCII
)
DURATION = re.compile(r"\d{1,9}\.\d{1,9}>$", re.ASCII)


def parse_strace(lines: Iterable[str]) -> Iterator[SystemCall]:
    """Joins unfinished calls with their ends, and skips signals, exits, stacks and other text.

    A call comes when it has ended. Those that never did come last, with the result "?".
    """
    unfinished: dict[int | None, SystemCall] = {}
    for line in lines:
        start = START.match(line)
        if not start:
            continue
        bracketed, bare, hours, minutes, seconds, pointer, name, resumed = start.groups()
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
            time = float(seconds) if seconds else None
            if hours and time is not None:
                time += 3600 * int(hours) + 60 * int(minutes)
            instruction = int(pointer, 16) if pointer and "?" not in pointer else None

        if rest.endswith(UNFINISHED):
            arguments = rest.rpartition(" <")[0].rstrip()
            unfinished[thread] = SystemCall(
                thread, time, name, arguments, "?", None, None, instruction
            )
            continue
        duration = None
        head, _, tail = rest.rpartition(" <")
        if DURATION.match(tail):
            rest, duration = head, float(tail[:-1])
        if ended := RESULT.match(rest):
            arguments, result, remark = ended.groups()
            error = remark.partition(" ")[0] if remark and remark[0] == "E" else None
            yield SystemCall(thread, time, name, arguments, result, error, duration, instruction)
    yield from unfinished.values()
