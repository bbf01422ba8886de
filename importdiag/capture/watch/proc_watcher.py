"""Watches one Python process through /proc: its main thread always, and the others in turn."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from importdiag.capture.watch.thread_watcher import Instruments, ThreadWatcher
from importdiag.model.recording import MILLISECOND, ThreadRecording, ThreadState

# The other threads get about this share of our time, however many they are.
SHARE_FOR_OTHERS = 0.15
# One slow look must not blind us for long.
LONGEST_PAUSE = 100 * MILLISECOND
# A round takes this many of the lively threads, and as many of those that have gone quiet.
THREADS_IN_A_ROUND = 8
# The main thread is not looked at meanwhile, and a stack is slow to find among hundreds.
TIME_FOR_A_QUEUE = 2 * MILLISECOND
QUIET_AFTER = 200 * MILLISECOND
# While nothing waits for them, Python threads are looked at only this often, and others never.
UNAWAITED_INTERVAL = 25 * MILLISECOND
# No other thread can end these.
WAITS_FOR_A_DISK = ("file", "page-fault")
MOST_THREADS, MOST_AT_STOP = 10_000, 256
TIME_TO_SETTLE = 120 * MILLISECOND
# Ctrl-C ends a wait before it can be examined, so a long one is examined now and then.
EXAMINED_EVERY, SHARE_FOR_EXAMINING = 1000 * MILLISECOND, 0.02


def _next_of(queue: deque[ThreadWatcher]) -> Iterator[ThreadWatcher]:
    deadline = time.perf_counter_ns() + TIME_FOR_A_QUEUE
    for _ in range(min(THREADS_IN_A_ROUND, len(queue))):
        yield queue.popleft()
        if time.perf_counter_ns() > deadline:
            return


class ProcWatcher:
    def __init__(self, instruments: Instruments, awaits_any_thread: bool, is_new: bool) -> None:
        """With `--until`, any thread may turn out to be the one that matters. A process that is not
        new may have been waiting for long already."""
        self._next_examination = time.perf_counter_ns() + EXAMINED_EVERY * is_new
        self.process = instruments.process
        self.main = ThreadWatcher(instruments, self.process.pid, self.process.polls)
        self._instruments, self._awaits_any_thread = instruments, awaits_any_thread
        self._lively: deque[ThreadWatcher] = deque()
        self._quiet: deque[ThreadWatcher] = deque()
        self._known = {self.process.pid}
        self._next_round = self._last_round = self._last_wait = 0

    @property
    def sees_calls(self) -> bool:
        return self.main.sees_calls

    @property
    def last_blocked(self) -> int:
        return self.main.last_blocked

    def is_still_in_its_call(self) -> bool:
        return self.main.is_still_in_its_call()

    def poll(self) -> None:
        self.main.poll()
        now, blocked = time.perf_counter_ns(), self.main.blocked
        is_waiting = blocked is not None and blocked.kind not in WAITS_FOR_A_DISK
        self._last_wait = now if is_waiting else self._last_wait
        # A thread that ended the wait has to be seen once more, to tell that it has stopped.
        is_awaited = self._awaits_any_thread or now - self._last_wait < UNAWAITED_INTERVAL
        is_due = self.process.threads and now - self._last_round > UNAWAITED_INTERVAL
        if now >= self._next_round and (is_awaited or is_due):
            began = time.thread_time_ns()
            self._poll_others(now, with_native=is_awaited)
            self._last_round = now
            pause = int((time.thread_time_ns() - began) / SHARE_FOR_OTHERS)
            self._next_round = now + min(pause, LONGEST_PAUSE)
        if is_waiting and now >= self._next_examination:
            self._find_holders([self.main, *self._lively, *self._quiet][:MOST_AT_STOP])
            pause = int((time.perf_counter_ns() - now) / SHARE_FOR_EXAMINING)
            self._next_examination = now + max(pause, EXAMINED_EVERY)

    def poll_every_thread(self) -> None:
        self._next_round = 0
        self.poll()

    def _find_holders(self, watchers: Iterable[ThreadWatcher]) -> None:
        # A start that never waits for long need not load these.
        from importdiag.capture.holders.processes import ProcessHolders
        from importdiag.capture.holders.threads import ThreadHolders

        pid, stacks = self.process.pid, self._instruments.stacks
        ids = {stacks.inner_id(thread): thread for thread in self.thread_ids()}
        threads = ThreadHolders(pid, ids, stacks.list_frames)
        processes = ProcessHolders(pid, self._instruments.family.members)
        for watcher in watchers:
            if watcher.blocked and watcher.call and watcher.blocked.call == "futex":
                threads.explain(watcher.thread, watcher.blocked, watcher.call)
            elif watcher.blocked and watcher.call:
                processes.explain(watcher.blocked, watcher.call)

    def _poll_others(self, now: int, with_native: bool) -> None:
        self._discover(now, with_native)
        for watcher in chain(*map(_next_of, (self._lively, self._quiet))):
            thread = self.process.threads[watcher.thread]
            is_wanted = with_native or thread.is_python
            if is_wanted and not watcher.poll():
                thread.end = thread.end or time.perf_counter_ns()
                continue
            polls = watcher.polls
            # The first and the latest poll are all that a long wait needs.
            if len(polls) > 2 and watcher.blocked and polls[-3].blocked is watcher.blocked:
                del polls[-2]
            is_lively = now - watcher.last_moved < QUIET_AFTER
            (self._lively if is_lively else self._quiet).append(watcher)

    def _discover(self, now: int, with_native: bool) -> None:
        threads = self.process.threads
        listed = set(self.thread_ids() if with_native else threads)
        # Among hundreds, a thread's own poll comes too late to tell when it ended.
        for thread in (self._known - listed) & threads.keys():
            if not (threads[thread].end or os.path.exists(f"/proc/{thread}")):
                threads[thread].end = now
        new = listed - self._known - self._instruments.own_threads
        for thread in sorted(new)[: max(0, MOST_THREADS - len(self._known))]:
            self._known.add(thread)
            recording = threads.setdefault(thread, ThreadRecording(now))
            watcher = ThreadWatcher(self._instruments, thread, recording.polls)
            # One that was given no name has its program's.
            if not recording.is_python and watcher.kernel_name() != self.main.kernel_name():
                recording.name = watcher.kernel_name() or None
            self._lively.appendleft(watcher)

    def poll_at_exit(self, end: int) -> None:
        """The counters of a process that has exited stay readable until it is reaped."""
        counters = self.main.counters(end)
        if counters.cpu >= 0:
            self.process.polls.append(counters)

    def thread_ids(self) -> list[int]:
        with suppress(OSError):
            return sorted(map(int, os.listdir(f"/proc/{self.process.pid}/task")))
        return []

    def thread_states(self) -> list[ThreadState]:
        """Of too many, those that wait on a lock are left out, unless another waits for them."""
        ids = sorted(self.thread_ids(), key=lambda thread: thread != self.process.pid)
        watchers = [ThreadWatcher(self._instruments, thread, []) for thread in ids]
        if len(watchers) > MOST_AT_STOP:
            watchers[1:] = sorted(watchers[1:], key=ThreadWatcher.waits_on_a_lock)
        states: list[ThreadState] = []
        deadline = time.perf_counter_ns() + TIME_TO_SETTLE
        left_out = {watcher.thread: watcher for watcher in watchers[MOST_AT_STOP:]}

        def with_their_holders(unread: list[ThreadWatcher]) -> Iterator[ThreadWatcher]:
            for watcher in unread:  # Grows as it is read.
                states.append(watcher.state(deadline))
                yield watcher
                if watcher.blocked and watcher.blocked.holder in left_out:
                    unread.append(left_out.pop(watcher.blocked.holder or 0))

        self._find_holders(with_their_holders(watchers[:MOST_AT_STOP]))
        return states
