"""Every kind of journal record, with its fields.

A record is its kind, the wall clock, the thread's CPU clock (-1 if it was not read), the thread's
id, and then the fields that are listed here. Times are in nanoseconds. A Python stack's items are
frames, whose parts are the file, the line and the function. A native stack's items are addresses,
whose parts are the library and the offset.

Each kind is taken by the `on_` method of that name in one of the `*_records` modules. Only
`mapped-journal`, whose one field is our descriptor for a process's second file, is taken by
`files.py`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from importdiag.model.shell import words_of_windows_line

END_OF_RECORD, NEXT_FIELD, NEXT_ITEM, NEXT_PART = "\x1e", "\x1f", "\x1d", "\x1c"
HEAD_FIELDS = 4
# In a `spawn`, spaces part the words, and this stands for a space inside one.
INNER_SPACE = "\x1a"


def items(field: str) -> list[str]:
    return field.split(NEXT_ITEM) if field else []


def _words(field: str) -> list[str]:
    words = [word.replace(INNER_SPACE, " ") for word in field.split(" ")] if field else []
    # On Windows, `subprocess` has joined them already.
    return words_of_windows_line(words[0]) if os.name == "nt" and len(words) == 1 else words


def _numbers(field: str) -> list[int]:
    return list(map(int, items(field)))


def _number_if_any(field: str) -> int | None:
    return int(field) if field.removeprefix("-").isdecimal() else None


def _named_numbers(field: str) -> dict[str, int]:
    pairs = (item.partition(NEXT_PART) for item in items(field))
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}


def _flag(field: str) -> bool:
    return bool(int(field))


def _use_kind(field: str) -> str:
    if field not in ("read", "list", "look"):
        raise ValueError(field)
    return sys.intern(field)


Fields = dict[str, Callable[[str], object]]

_STACKS: Fields = {"python": str, "native": str}
_BEGUN: Fields = {"start": int, "start_cpu": int}
_PROCESS: Fields = {
    "parent_pid": int, "version": str, "executable": str, "command": items, "folder": str,
    "abilities": items, "rank_variables": _named_numbers, "preloaded": str,
}  # fmt: skip

RECORDS: dict[str, Fields] = {
    # Either native library tells of each program.
    "exec": {"parent_pid": int, "command": items},
    # The auditor tells of the loader's work on each library.
    "search": {"name": str},
    "not-found": {"tries": int, "tries_in_variable": int},
    "mapped": {
        "name": str, "path": str, "address": int, "last_try": int, "tries": int,
        "tries_in_variable": int, "relocation_weight": int, "has_constructors": _flag,
    },
    "all-mapped": {},
    "unloaded": {},
    "init": {"name": str},
    "constructor": {"name": str, "offset": int, "start": int},
    "init-end": {"name": str, "count": int},
    # The preloaded library tells of itself, and of what it samples and intercepts.
    "hooks": {"map_address": int, "program": str},
    "late-python": {"path": str, "age": int},
    "sampler": {"signal": int},
    "sample": {
        **_STACKS, "system_call": int, "path": str, "in_callback": _flag, "hook": str, "cost": int,
    },
    "listing": {"root": str, "missing": str, **_STACKS},
    "listed": {"root": str, "folders": int, "entries": int},
    "importtime": {"line": str},
    "long-wait": {"call": str, "start": int, **_STACKS},
    "child-ended": {"pid": int, "exit_code": int},
    "exit": {},
    # It tells of each Python thread, and of who ends whose wait. The probe gives their names.
    "thread": {"creator": int, "asked_address": int},
    "thread-name": {"name": str},
    "thread-finished": {"name": str},
    "thread-failed": {"kind": str, "place": str},
    "thread-end": {},
    "waited": {**_BEGUN, "waker": int},
    "counts": {"schedstat": str, "sleeps": int, "bytes_read": int},
    "nudged": {"start": int},
    "message": {},
    "green-sleep": {"length": int, "python": str},
    # The probe's sampler tells of its own thread, of each other one that has moved or has used CPU
    # time where it was, of whom one that stays is waiting for, and then of the whole round.
    # A thread that has gone has an empty stack.
    "looker": {},
    "look": {"python": str, "within": str},
    "still": {"columns": _numbers},
    "awaits": {"awaited": str, "holder": int, "module": str},
    "looked": {"process_cpu": int, "cost": int},
    # Calls that are about to be made, from libc's hooks or from audit events.
    "spawn": {"words": _words, **_STACKS},
    "not-spawned": {},
    "signal": {"pid": int, "number": int},
    "without-hooks": {"words": _words, "folder": str, "keeps_path": _flag},
    "shell": {"line": str, **_STACKS},
    "connect": {"peer": str, "inode": int, **_STACKS},
    "connected": {"inode": int},
    "listen": {"address": str, **_STACKS},
    "ready": {"subject": str, **_STACKS},
    "resolve": {"host": str, **_STACKS},
    "resolved": {},
    "sleep": {"subject": str, **_STACKS},
    "dlopen": {"name": str, **_STACKS},
    "hook": {"installer": str, **_STACKS},
    "list": {"folder": str, **_STACKS},
    # The hooks tell of an open that has succeeded, and an audit event of one that should.
    "open": {"path": str, "is_write": _flag, "python": str},
    # Either tells, once, of each path that is read, listed or looked at, until it reaches a cap.
    "used": {"how": _use_kind, "path": str},
    "uses-capped": {"how": _use_kind},
    # Any collector tells of what it had to leave out.
    "gap": {"name": str},
    # The probe tells of the process's life.
    "observer": {},
    "python": _PROCESS,
    "forked": _PROCESS,
    "worker": {"name": str, "function": str, "number": _number_if_any},
    "site-hook": {"path": str},
    "main": {},
    "script-compiled": {"path": str},
    "tracemalloc": {},
    "variable": {"name": str, "value": str},
    # In pages. `shared` is the part that files back.
    "memory": {"resident": int, "shared": int},
    # From a worker whose work is done, in kilobytes. It is 0 for any but a fork.
    "unshared": {"size": int},
    "gc": {**_BEGUN, "generation": str},
    "error": {"kind": str, "message": str, "place": str},
    "finished": {},
    # It passes on what a kit tells it, and marks each fork in which the kit reads ahead.
    "kit": {"what": str, "subject": str},
    "kit-reader": {},
    # The probe tells of each import and its phases.
    "import": {"name": str, "asked_by": str},
    "import-end": {"name": str, "error": str},
    "by-hand": {"origin": str},
    "path": {"entries": str},
    "finders": {"names": items},
    "find": {**_BEGUN, "name": str, "origin": str, "asked_at": _numbers, "loader": str},
    "bytecode": _BEGUN,
    "compile": {"path": str, "cache": str, "was_stale": _flag, "may_write": _flag},
    # `begin` opens the spans in PLAIN_SPANS, and `end` closes those and a compile.
    "begin": {"kind": str, "name": str},
    "end": {"kind": str, "name": str},
}  # fmt: skip


class Record(NamedTuple):
    kind: str
    time: int
    cpu: int
    thread: int
    fields: list[object]


def parse_record(texts: Sequence[str]) -> Record:
    """Raises ValueError. The message never quotes a field, which could hold a secret."""
    kind = texts[0]
    if kind not in RECORDS:
        raise ValueError("its kind is unknown")
    parsers = RECORDS[kind].values()
    if len(texts) != HEAD_FIELDS + len(parsers):
        raise ValueError(f"{kind} has {len(texts)} fields, not {HEAD_FIELDS + len(parsers)}")
    try:
        fields = [parse(text) for parse, text in zip(parsers, texts[HEAD_FIELDS:], strict=True)]
        return Record(kind, int(texts[1]), int(texts[2]), int(texts[3]), fields)
    except ValueError:
        raise ValueError(f"{kind} has text in place of a number") from None
