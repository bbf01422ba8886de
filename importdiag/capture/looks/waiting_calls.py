"""Tells what a thread would be waiting for, by the call on its line and by the audit events."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from importdiag.capture.host.small_files import with_patience
from importdiag.capture.journal.look_records import Stay
from importdiag.capture.source.parsing import read_source
from importdiag.model.paths import below_standard_library, with_slashes
from importdiag.model.recording import Blocked, BlockKind, Call, ProcessRecording
from importdiag.model.stack import Frame
from importdiag.model.target import code_in_command

LOOK_UPS = ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr", "getnameinfo")
READS = ("read", "read1", "readline", "readlines", "readinto", "_read", "ReadFile")
EVENT_LOOPS = ("select", "_select", "poll", "control", "GetQueuedCompletionStatus")
# A thread that is found in one of these is waiting, whatever a coarse clock says.
ONLY_WAIT: dict[str, BlockKind] = {
    **dict.fromkeys(("sleep", "usleep", "Sleep", "pause"), "sleep"),
    **dict.fromkeys(("waitpid", "_waitpid", "wait4", "waitid", "system"), "child"),
    **dict.fromkeys(("recv", "recv_into", "recvfrom", "do_handshake", *LOOK_UPS), "socket"),
    **dict.fromkeys(("flock", "lockf", "locking"), "file-lock"),
    **dict.fromkeys(("accept", "_accept"), "listening"),
    "input": "input",
}
# Much that computes has these names too.
MAY_WAIT: dict[str, BlockKind] = {
    **dict.fromkeys(("connect", "connect_ex", "send", "sendall"), "socket"),
    **dict.fromkeys(("acquire", "__enter__", "get", "WaitForSingleObject"), "lock"),
    **dict.fromkeys(("WaitForMultipleObjects", "GetOverlappedResult", *EVENT_LOOPS), "pipe"),
    **dict.fromkeys(("open", "stat", "lstat", "listdir", "scandir", "fsync", *READS), "file"),
}
# The standard library's modules in which a thread stays put only to wait, and what for.
KIND_BY_MODULE: dict[str, BlockKind] = {
    **dict.fromkeys(("threading", "concurrent/futures/thread"), "lock"),
    **dict.fromkeys(("multiprocessing/synchronize", "multiprocessing/queues"), "lock"),
    **dict.fromkeys(("selectors", "asyncio/windows_events", "multiprocessing/connection"), "pipe"),
    **dict.fromkeys(("multiprocessing/popen_fork", "multiprocessing/popen_spawn_win32"), "child"),
    **dict.fromkeys(("socket", "ssl"), "socket"),
    "subprocess": "child",
}
# The import system's functions that work on files, with their calls.
IMPORTERS_CALLS = {
    "get_data": "read",
    "_path_stat": "stat",
    "_fill_cache": "listdir",
    "_write_atomic": "write",
}
CALLED = re.compile(r"(\w+)\s*\(")
# The call that ends an expression, with up to one level of brackets in its arguments.
CALLED_LAST = re.compile(r"(\w+)\s*\((?:[^()]|\([^()]*\))*\)$")
# As in `waiter.acquire(True, timeout)`. A join has such a line with or without a limit.
WITH_TIME_LIMIT = re.compile(r"acquire\((True, )?timeout")
RENAMED = re.compile(r"^from (?:time|os|socket) import .*?\b(\w+) as (\w+)", re.MULTILINE)
GREEN_HUB = "gevent/hub.py"
# How many of the latest calls are searched for the one that a wait belongs to.
RECENT_CALLS = 50


class Guess(NamedTuple):
    blocked: Blocked
    is_sure: bool


def _standard_module(frame: Frame) -> str:
    return (below_standard_library(frame.file) or "").removesuffix(".py").replace("\\", "/")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class WaitingCalls:
    def __init__(self, process: ProcessRecording, children_at: Callable[[int], list[int]]) -> None:
        self._process, self._children_at = process, children_at
        self._calls = sorted(process.calls, key=lambda call: call.time)
        self._lines, self._has_given_up = cache(self._read), False
        self._renamed = cache(
            lambda file: {new: old for old, new in RENAMED.findall("\n".join(self._lines(file)))}
        )

    def _read(self, file: str) -> list[str]:
        if file == "<string>":
            return (code_in_command(self._process.command) or "").splitlines()
        lines: list[str] = []
        path = os.path.join(self._process.folder or "", file)
        if not (self._has_given_up or file.startswith("<")):
            self._has_given_up = not with_patience(
                lambda: lines.extend(read_source(path).split("\n"))
            )
        return lines

    def _expression(self, stay: Stay) -> str:
        frame = stay.stack.python[0]
        line = "".join(self._lines(frame.file)[frame.line - 1 : frame.line])
        if not stay.columns:
            return line
        return line.encode(errors="replace")[slice(*stay.columns)].decode(errors="replace")

    def may_be_in_a_call(self, stay: Stay) -> bool:
        if stay.within or not stay.stack.python or len(stay.rounds) == 1:
            return True
        text = self._expression(stay).strip()
        # Entering a block and going through a pipe's lines are calls too.
        return "range(" not in text and (
            not text or "(" in text or text.startswith(("with ", "for "))
        )

    def is_on_a_lock(self, stay: Stay) -> bool:
        """False where a wait on a lock can only be one for the GIL."""
        if stay.within or not stay.stack.python:
            return stay.within == "acquire"
        kind = KIND_BY_MODULE.get(_standard_module(stay.stack.python[0]))
        return kind == "lock" or bool(re.search(r"\b(acquire|with|get)\b", self._expression(stay)))

    def is_polling(self, stay: Stay, blocked: Blocked) -> bool:
        """Whether it sleeps in the body of a `while`."""
        if blocked.kind != "sleep":
            return False
        frame = stay.stack.python[0]
        *above, line = self._lines(frame.file)[: frame.line]
        outer = (it for it in reversed(above) if it.strip() and _indent(it) < _indent(line))
        return any(it.lstrip().startswith("while ") for it in (line, next(outer, "")))

    def guess(self, stay: Stay, thread: int, time: int) -> Guess:
        """`time` is within the stay."""
        blocked = Blocked("other", stack=stay.stack, children=tuple(self._children_at(time)))
        if stay.within or not stay.stack.python:
            blocked.call = IMPORTERS_CALLS.get(stay.within)
            blocked.kind = (
                "file" if blocked.call else "lock" if stay.within == "acquire" else "other"
            )
            return Guess(blocked, is_sure=False)
        text = self._expression(stay)
        name = self._waiting_call(stay, text)
        standard = list(takewhile(bool, map(_standard_module, stay.stack.python)))
        by_module = KIND_BY_MODULE.get(standard[0]) if standard else None
        is_sure = name in ONLY_WAIT or bool(by_module and len(stay.rounds) > 1)
        blocked.kind = ONLY_WAIT.get(name) or by_module or MAY_WAIT.get(name, "other")
        blocked.call = "select" if name in EVENT_LOOPS else name or None
        if "subprocess" in standard:
            blocked.kind = "child"
        elif blocked.kind == "lock":
            blocked.call, blocked.has_time_limit = "acquire", bool(WITH_TIME_LIMIT.search(text))
        elif name in READS and blocked.kind == "file":
            blocked.kind = _what_is_read(text, blocked)
        elif blocked.kind == "socket" or name in EVENT_LOOPS:
            is_sure = self._add_peer(blocked, thread, time) and (is_sure or name == "connect")
        if blocked.kind == "listening" or (blocked.kind, blocked.call) == ("pipe", "select"):
            self._add_address(blocked, thread, time)
        return Guess(blocked, is_sure)

    def _waiting_call(self, stay: Stay, text: str) -> str:
        """The name of the one on its line that is likeliest to wait, if any may."""
        file = stay.stack.python[0].file
        if with_slashes(file).endswith(GREEN_HUB):
            return "select"
        last = CALLED_LAST.search(text) if stay.columns else None
        names = [last[1]] if last else CALLED.findall(text)
        names = [self._renamed(file).get(name, name) for name in names]
        names += ["__enter__"] * (not names and text.lstrip().startswith("with "))
        return next((it for table in (ONLY_WAIT, MAY_WAIT) for it in names if it in table), "")

    def _recent(self, kind: str, time: int) -> list[Call]:
        end = bisect_right(self._calls, time, key=lambda call: call.time)
        return [it for it in self._calls[max(0, end - RECENT_CALLS) : end] if it.kind == kind]

    def _add_address(self, blocked: Blocked, thread: int, time: int) -> None:
        """An event loop with no connection of its own is idle, if its thread opened a port."""
        is_served = blocked.kind == "listening" or any(
            frame.function == "serve_forever" for frame in blocked.stack.python
        )
        opened = [it for it in self._recent("listen", time) if is_served or it.thread == thread]
        if opened:
            blocked.kind, blocked.subject = "listening", opened[-1].subject

    def _add_peer(self, blocked: Blocked, thread: int, time: int) -> bool:
        """Returns False if the name was all that spoke for a wait, as with `sqlite3.connect`."""
        recent = self._recent("resolve" if blocked.call in LOOK_UPS else "connect", time)

        def is_of_this_line(call: Call) -> bool:
            return call.thread == thread and call.stack.body in (blocked.stack.body, None)

        if blocked.call in ("select", "connect", "connect_ex"):
            recent = list(filter(is_of_this_line, recent))
        if recent:
            call = max(recent, key=lambda it: (is_of_this_line(it), it.thread == thread, it.time))
            blocked.kind, blocked.subject = "socket", call.subject
        elif blocked.call in ("connect", "connect_ex", "send"):
            blocked.kind = "other"
            return False
        return True


def _what_is_read(text: str, blocked: Blocked) -> BlockKind:
    if "stdin" in text:
        return "input"
    return "child" if blocked.children and "open(" not in text.replace("popen(", "") else "file"
