"""The thread that a wait on a futex is for. Each says what it wants and what it has."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from importdiag.capture.host.small_files import read_memory, read_proc
from importdiag.capture.journal.records import NEXT_ITEM, NEXT_PART
from importdiag.capture.watch.blocked_calls import KernelCall
from importdiag.model.recording import NO_THREAD, Awaited, Blocked

FUTEX_WAIT, FUTEX_OPERATION = 0, 0x7F
# glibc's mutex: its state, a count, its owner's id and its number of users. 2 means contended.
MUTEX, CONTENDED = struct.Struct("iIiI"), 2
# The GIL's interval, its holder's state and whether it is held. Its futex lies a little later.
GIL, GIL_REACH = struct.Struct("QQi"), 80
# A wait in one of these is for the thread that has the same object in the other.
WANTED_IN: dict[tuple[str, str], Awaited] = {
    ("threading", "join"): "thread",
    ("_base", "result"): "future",
    ("_base", "exception"): "future",
}
RUNS_A_THREAD, RUNS_A_TASK = ("threading", "_bootstrap"), ("thread", "run")
JOINS_AT_EXIT = ("threading", "_shutdown")
IMPORT_SYSTEM = "<frozen importlib._bootstrap>"
ASKS_FOR_A_MODULE = ("_find_and_load", "_lock_unlock_module")
FRAMES_OF_A_WAIT = 3


class _Frame(NamedTuple):
    # The file's name without its suffix, and the function.
    place: tuple[str, str]
    first_text: str
    first: int
    first_attribute: int
    entered: list[int]


class _Listing(NamedTuple):
    """What reader/frames.c writes."""

    state: int
    pthread: int
    lock: int
    lock_owner: int
    lock_taker: int
    frames: list[_Frame]


def _parsed(text: str) -> _Listing | None:
    head, *rows = (item.split(NEXT_PART)[:-1] for item in text.split(NEXT_ITEM))
    # A thread that runs on while it is read can give anything.
    with suppress(ValueError):
        frames = [
            _Frame((_stem(file), function), name, int(first), int(inner), list(map(int, entered)))
            for file, function, name, first, inner, *entered in rows
        ]
        state, pthread, lock, owner, taker = map(int, head)
        return _Listing(state, pthread, lock, owner, taker, frames)
    return None


def _stem(file: str) -> str:
    return file.rpartition("/")[2].removesuffix(".py")


class ThreadHolders:
    def __init__(
        self, pid: int, threads: Mapping[int, int], list_frames: Callable[[int, int], str]
    ) -> None:
        """`threads` has each thread's id by the one that it has inside its container."""
        self._pid, self._threads = pid, threads
        self._listing = cache(lambda thread, futex: _parsed(list_frames(thread, futex)))

    def explain(self, thread: int, blocked: Blocked, call: KernelCall) -> None:
        futex, operation, expected = call.arguments[:3]
        its = self._listing(thread, futex)
        if its and blocked.has_time_limit and (holder := self._holder_of_the_gil(futex)):
            blocked.awaits, blocked.holder = "gil", holder
        elif operation & FUTEX_OPERATION == FUTEX_WAIT and expected == CONTENDED:
            _, _, owner, users = MUTEX.unpack(self._bytes(futex, MUTEX.size))
            blocked.awaits = "mutex"
            blocked.holder = self._threads.get(owner, owner) if owner > 0 and users else None
        elif expected in self._threads and expected > CONTENDED:
            # pthread_join waits until the kernel has cleared the thread's id.
            blocked.awaits, blocked.holder = "thread", self._threads[expected]
        elif its and not blocked.stack.is_native:
            self._explain_pythons(thread, its, blocked)

    def _explain_pythons(self, thread: int, its: _Listing, blocked: Blocked) -> None:
        for frame in its.frames[:FRAMES_OF_A_WAIT]:
            if frame.place[0] == IMPORT_SYSTEM and frame.place[1] in ASKS_FOR_A_MODULE:
                is_inside = its.frames[0].place == (IMPORT_SYSTEM, "acquire")
                blocked.module_lock = frame.first_text if is_inside else None
            elif awaited := WANTED_IN.get(frame.place):
                blocked.awaits, blocked.holder = awaited, self._who_has(frame.first)
        is_a_signal = its.frames and its.frames[0].place == ("threading", "wait")
        if its.lock and not (blocked.awaits or blocked.module_lock or is_a_signal):
            # Until 3.13 each thread holds a lock for as long as it lives.
            is_a_join = any(it.place == JOINS_AT_EXIT for it in its.frames[:1])
            blocked.awaits = "thread" if is_a_join else "lock"
            blocked.holder = self._holder_of_lock(thread, its)

    def _holder_of_lock(self, thread: int, its: _Listing) -> int | None:
        taker = self._threads.get(its.lock_taker, its.lock_taker)
        # A thread may take a lock twice on purpose, for another to release it.
        if taker and (taker != thread or len(self._listings) == 1):
            return taker
        if its.lock_owner:
            owners = (it for it, other in self._listings.items() if other.pthread == its.lock_owner)
            return next(owners, NO_THREAD)
        return self._who_has(its.lock)

    @cached_property
    def _listings(self) -> dict[int, _Listing]:
        listings = {}
        for thread in self._threads.values():
            call = KernelCall.parse(read_proc(f"/proc/{self._pid}/task/{thread}/syscall"))
            futex = call.arguments[0] if call and call.name == "futex" else 0
            if its := self._listing(thread, futex):
                listings[thread] = its
        return listings

    def _who_has(self, wanted: int) -> int | None:
        """None if several seem to, as one that waits on a condition has let its lock go."""
        holders = [thread for thread, its in self._listings.items() if wanted in _possessions(its)]
        return holders[0] if len(holders) == 1 else None

    def _holder_of_the_gil(self, futex: int) -> int | None:
        before = self._bytes(futex // 8 * 8 - GIL_REACH, GIL_REACH)
        for offset in range(0, GIL_REACH - GIL.size, 8):
            interval, state, is_held = GIL.unpack_from(before, offset)
            if is_held == 1 and 0 < interval < 2**32 < state * 2**12:
                return next((it for it, its in self._listings.items() if its.state == state), None)
        return None

    def _bytes(self, address: int, size: int) -> bytes:
        return read_memory(self._pid, address, size).ljust(size, b"\0")


def _possessions(its: _Listing) -> Iterator[int]:
    for depth, frame in enumerate(its.frames):
        if frame.place in (RUNS_A_THREAD, RUNS_A_TASK):
            yield frame.first if frame.place == RUNS_A_THREAD else frame.first_attribute
        # Some versions put __exit__ on the stack before they wait for the lock.
        yield from (it for it in frame.entered if depth or it != its.lock)
