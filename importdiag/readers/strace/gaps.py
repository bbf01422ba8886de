"""Restores the clock of each file of `strace -ff -r`.

strace counts each gap from the last line that it wrote to any file. So while a child runs, the time
goes to the child's lines, and the parent's own gaps add up to too little. A child's gaps belong
between the parent's line that starts it and the line that sees it end. The files do not say where.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import field

from importdiag.capture.watch.strace_output import EARLIEST_DATE, START, StraceParser
from importdiag.model.dataclass import dataclass
from importdiag.model.system_call import SystemCall
from importdiag.model.units import duration
from importdiag.readers.strace.meanings import STARTS, CallMeanings

CHILD_ENDED = re.compile(r"--- SIGCHLD \{.{0,40}CLD_(?:EXITED|KILLED|DUMPED), si_pid=(\d{1,9})")
REAPED = re.compile(r"si_pid=(\d{1,9})")
PID = re.compile(r"[1-9]\d{0,8}")
NEVER_BLOCKS = ("fcntl", "ioctl", "getrandom")
# A parent that makes more calls than this before it waits was at work beside its child.
MOST_CALLS_BEFORE_A_WAIT = 100
# In seconds. Less than this is not worth a note.
LEAST_TO_MENTION = 0.005
# A gap is a process's last pause if all that follows takes less than this share of it.
SHARE_AFTER_THE_LAST_PAUSE = 0.1


@dataclass(slots=True)
class _Child:
    """The numbers are those of lines in its parent's file."""

    is_thread: bool
    start: int
    # Its parent's count of other work when it began.
    work_before: int
    end: int | None = None
    # Whether its parent was waiting for a child when it ended, and had done nothing else since.
    ends_in_a_wait: bool = False
    is_only_awaited: bool = False


@dataclass(slots=True)
class _File:
    seconds: float = 0.0
    # From the start of its last pause to its end, or 0 if it was busy to the end.
    last_seconds: float = 0.0
    has_durations: bool = False
    last_call: int = 0
    children: dict[int, _Child] = field(default_factory=dict)


class SharedClock:
    def __init__(self) -> None:
        self._files: dict[int, _File] = {}
        # Any thread of a process may reap a child that another started.
        self._ended: set[int] = set()
        # How many files no other is seen to start.
        self._roots = 0
        # In seconds: a file's gaps, with those of all that ran within its time.
        self._totals: dict[int, float] = defaultdict(float)

    def read(self, pids: Iterable[int], lines_of: Callable[[int], Iterable[str]]) -> None:
        """Stops at once if the files have any other clock, or none."""
        for pid in pids:
            if (file := self._read_file(lines_of(pid))) is None:
                self._files.clear()
                return
            self._files[pid] = file
        started = {child for file in self._files.values() for child in file.children}
        order = [pid for pid in self._files if pid not in started]
        self._roots = len(order)
        seen: set[int] = set()
        for pid in order:
            order += [child for child, _ in self._within(pid) if child not in seen]
            seen.update(child for child, _ in self._within(pid))
        for pid in reversed(order):
            inner = sum(self._totals[child] for child, _ in self._within(pid))
            self._totals[pid] = self._files[pid].seconds + inner

    def _read_file(self, lines: Iterable[str]) -> _File | None:
        file, parser, meanings = _File(), StraceParser(), CallMeanings()
        # A call that can block for some other reason counts as more than any number of others.
        work, is_waiting, is_starting = 0, False, False
        # The longest gap, and the clock before it.
        pause = 0.0, 0.0
        for number, line in enumerate(lines):
            before, call = parser.clock, parser.parse(line)
            pause = max(pause, (parser.clock - before, before))
            if call is None:
                ended = CHILD_ENDED.search(line, 0, 200)
                self._note_end(file, ended and ended[1], number, work if is_waiting else None)
                continue
            if not file.last_call and not _has_gap(line):
                return None
            file.last_call = number
            file.has_durations |= call.duration is not None
            meaning = meanings.of(call)
            is_waiting = meaning is not None and meaning.cause == "subprocess"
            if is_waiting:
                is_waiting = "WNOHANG" not in call.arguments
                self._note_end(file, _reaped_by(call), number + 1, work if is_waiting else None)
            elif call.name in STARTS and (pid := PID.match(call.result)):
                is_thread, is_starting = "CLONE_THREAD" in call.arguments, True
                file.children[int(pid[0])] = _Child(is_thread, number + 1, work)
            elif is_starting and call.name == "read" and call.result == "0":
                # `subprocess` reads a pipe that closes as soon as the child has run its program.
                is_starting = False
            elif meaning and meaning.cause != "filesystem" and _may_block(call):
                work, is_starting = work + MOST_CALLS_BEFORE_A_WAIT + 1, False
            else:
                work += 1
        file.seconds, (gap, start) = parser.clock, pause
        if file.seconds - start < (1 + SHARE_AFTER_THE_LAST_PAUSE) * gap:
            file.last_seconds = file.seconds - start
        return file

    def _note_end(self, file: _File, pid: str | None, number: int, work: int | None) -> None:
        """`work` is None unless the parent was waiting for a child."""
        if pid is None:
            return
        self._ended.add(int(pid))
        # A trace of only some calls may not show the start.
        unseen = _Child(False, number, -MOST_CALLS_BEFORE_A_WAIT - 1)
        if (child := file.children.setdefault(int(pid), unseen)).end is None:
            child.end = number
            if work is not None:
                child.ends_in_a_wait = True
                child.is_only_awaited = work - child.work_before <= MOST_CALLS_BEFORE_A_WAIT

    def _awaited(self, pid: int, child: _Child) -> float:
        """The seconds of a child that are known to lie in the wait that saw it end."""
        if child.is_only_awaited:
            return self._totals[pid]
        return self._files[pid].last_seconds if child.ends_in_a_wait else 0.0

    def _within(self, pid: int) -> Iterator[tuple[int, _Child]]:
        """The children that did not outlive it."""
        for child_pid, child in self._files[pid].children.items():
            if child_pid in self._files and (child.is_thread or child_pid in self._ended):
                yield child_pid, child

    def missing_from(self, pid: int) -> dict[int, float]:
        """By the number of a line, the seconds to add before it."""
        missing: dict[int, float] = defaultdict(float)
        for child_pid, child in self._within(pid) if pid in self._files else ():
            file = self._files[pid]
            # A call with no duration is timed up to the next, so time whose place is not known goes
            # after the call that starts the child, which is no wait.
            total = self._totals[child_pid]
            at_the_end = total if file.has_durations else self._awaited(child_pid, child)
            missing[child.end or file.last_call] += at_the_end
            missing[child.start] += total - at_the_end
        return missing

    def notes_on(self, pid: int | None) -> Iterator[str]:
        if pid not in self._files or len(self._files) == 1:
            return
        file, within = self._files[pid], dict(self._within(pid))
        yield (
            "With -ff, -r counts from the last line of any file, so a child's time is added to its "
            "parent's. Where processes ran at once, their shares are not known. Use -ttt."
        )
        unplaced = sum(self._totals[each] - self._awaited(each, it) for each, it in within.items())
        if unplaced > LEAST_TO_MENTION and not file.has_durations:
            yield (
                f"The log does not show in which call the process spent {duration(1000 * unplaced)}"
                " while its threads or children ran. That is unattributed, so its sleeps and waits "
                "may be longer than shown."
            )
        if len(within) < len(file.children) or self._roots > 1:
            yield (
                "The files do not show when every thread and child began and ended, so the process "
                "may have taken longer than shown."
            )


def _has_gap(line: str) -> bool:
    start = START.match(line)
    return bool(start and start[5] and not start[3] and float(start[5]) < EARLIEST_DATE)


def _reaped_by(call: SystemCall) -> str | None:
    if call.name == "waitid":
        return reaped[1] if (reaped := REAPED.search(call.arguments)) else None
    return pid[0] if (pid := PID.match(call.result)) else None


def _may_block(call: SystemCall) -> bool:
    return call.name not in NEVER_BLOCKS and "FUTEX_WAKE" not in call.arguments
