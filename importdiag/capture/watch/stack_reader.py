"""Reads a target thread's stacks from outside, through the reader library."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from importdiag.capture.host.capabilities import reader_library
from importdiag.capture.journal.process_records import ProcessRecords
from importdiag.capture.journal.records import NEXT_FIELD
from importdiag.model.blocking import SOCKET_LINK
from importdiag.model.stack import NO_STACK, Stack

CURRENT_FOLDER = -100  # AT_FDCWD


class ThreadReading(NamedTuple):
    stack: Stack = NO_STACK
    last_path: str | None = None
    paths_asked: int = 0
    children_polled: int = 0
    # The one child that it keeps polling.
    only_child: int = 0


class ThreadStacks(Protocol):
    """Reads the stacks of one process's threads."""

    def read(self, thread: int, pc: int = 0, sp: int = 0, whole: bool = False) -> ThreadReading:
        """The kernel shows `pc` and `sp` only for a blocked thread."""

    def note_running(self, thread: int, time: int) -> None:
        """The thread was just found on a CPU, or queued for one."""

    def list_frames(self, thread: int, futex: int) -> str:
        """As reader/frames.c does. It is empty for a thread whose frames cannot be read."""

    def inner_id(self, thread: int) -> int:
        """The id that it has inside its container."""


def path_at(pid: int, descriptor: int, path: str = "") -> str | None:
    """Resolves `path` as the process would, relative to one of its descriptors."""
    if not path.startswith("/"):
        link = "cwd" if descriptor == CURRENT_FOLDER else f"fd/{descriptor}"
        try:
            base = os.readlink(f"/proc/{pid}/{link}")
        except OSError:
            return None
        path = f"{base}/{path}" if path else base
    return os.path.normpath(path)


def signal_thread(pid: int, thread: int, signal: int) -> None:
    reader_library().importdiag_signal_thread(pid, thread, signal)


class ReaderBuffers:
    @cached_property
    def state_and_output(self) -> tuple[Any, Any]:
        """The library's state, and room for its answer. Without the hooks, ctypes is not needed."""
        from ctypes import create_string_buffer as buffer

        return buffer(reader_library().importdiag_reader_size()), buffer(1 << 17)

    def list_frames(self, pid: int, thread: int, map_address: int, futex: int) -> str:
        state, output = self.state_and_output
        length = reader_library().importdiag_list_frames(
            state, pid, thread, map_address, futex, output, len(output)
        )
        return os.fsdecode(output[:length])


class HookedStacks:
    def __init__(
        self, records: ProcessRecords, buffers: ReaderBuffers, catch_up: Callable[[], None]
    ) -> None:
        """`catch_up` reads the journal, which says where the stacks and libraries are."""
        self._records, self._buffers, self._catch_up = records, buffers, catch_up

    def note_running(self, thread: int, time: int) -> None:
        """The hooks sample it from inside."""

    def list_frames(self, thread: int, futex: int) -> str:
        pid, address = self._records.process.pid, self._records.map_address
        return self._buffers.list_frames(pid, thread, address, futex) if address else ""

    def inner_id(self, thread: int) -> int:
        return thread

    def read(self, thread: int, pc: int = 0, sp: int = 0, whole: bool = False) -> ThreadReading:
        records = self._records
        if records.map_address is None:
            self._catch_up()
        if records.map_address is None:
            return ThreadReading()
        pid, (state, output) = records.process.pid, self._buffers.state_and_output
        asked = records.threads.asked_addresses.get(thread, 0)
        length = reader_library().importdiag_read_thread(
            state, pid, thread, records.map_address, asked, pc, sp, whole, output, len(output)
        )
        match os.fsdecode(output[:length]).split(NEXT_FIELD):
            case [python, native, paths_asked, children_polled, only_child, descriptor, path]:
                is_file = path and not SOCKET_LINK.fullmatch(path)
                return ThreadReading(
                    records.decoder.stack(python, native),
                    path_at(pid, int(descriptor), path) if is_file else path or None,
                    int(paths_asked),
                    int(children_polled),
                    int(only_child),
                )
        return ThreadReading()
