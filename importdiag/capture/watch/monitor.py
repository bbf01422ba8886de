"""Follows every process of a running target: reads its journal, and watches it from outside."""

from __future__ import annotations

import logging
import os
import select
import time
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from importdiag.capture.host.capabilities import capabilities
from importdiag.capture.host.mounts import NamedPipes
from importdiag.capture.journal.files import JournalFile, pids_with_journals
from importdiag.capture.journal.process_records import ProcessRecords
from importdiag.capture.journal.records import Record
from importdiag.capture.launch.workspace import is_full, is_sealed
from importdiag.capture.watch.blocked_calls import BlockedCalls
from importdiag.capture.watch.family import UNREADABLE, Family, command_of, exit_code_of, is_alive
from importdiag.capture.watch.proc_watcher import ProcWatcher
from importdiag.capture.watch.psutil_watcher import PsutilWatcher
from importdiag.capture.watch.snapshot import snapshot_if_stuck, snapshot_threads
from importdiag.capture.watch.stack_reader import HookedStacks, ReaderBuffers
from importdiag.capture.watch.thread_watcher import Instruments
from importdiag.capture.watch.usage import UsageReader
from importdiag.capture.watch.watcher import Watcher
from importdiag.model.blocking import describe_blocked
from importdiag.model.dataclass import dataclass
from importdiag.model.paths import is_python_program
from importdiag.model.progress import Listener, Progress, ProgressKind
from importdiag.model.recording import MILLISECOND

log = logging.getLogger(__name__)

FIRST_POLL_INTERVAL = 2 * MILLISECOND
POLL_INTERVAL_WHEN_BUSY = 10 * MILLISECOND
YOUNG = 150 * MILLISECOND
READ_INTERVAL = 40 * MILLISECOND
# An exit that we had no CPU to notice for this long is put at the last sign of life.
NOTICED_LATE = 2 * READ_INTERVAL
RECENT_CALLS = 1000
FAMILY_INTERVAL = 100 * MILLISECOND
# The interval is at least this fraction of a process's age, and of how long it has been computing.
POLLS_PER_AGE, POLLS_PER_BUSY_TIME = 1000, 25
# It grows by one step for this many live processes.
PROCESSES_PER_STEP = 4
POLLS_PER_USAGE_READING = 8
# A thread has stalled when this share of the polls in this long found it blocked.
STALL, STALLED_SHARE = 500 * MILLISECOND, 0.8
MOST_POLLS_IN_A_STALL = STALL // FIRST_POLL_INTERVAL + 1
MOST_OTHERS = 64


@dataclass(eq=False)
class Followed:
    records: ProcessRecords
    journal: JournalFile
    watcher: Watcher | None = None
    # Becomes readable when the process exits, which times the exit exactly.
    exit_descriptor: int | None = None
    ended: int | None = None
    seen_alive: int = 0
    next_poll: int = 0
    next_usage: int = 0
    announced: bool = False
    stall: str | None = None


class Monitor:
    def __init__(
        self, folder: Path, root: int, launched: int, listener: Listener | None, has_until: bool
    ) -> None:
        self._has_until = has_until
        self.family = Family(root)
        self.followed: dict[int, Followed] = {}
        self.ran_out_of_room = self.has_lost_records = False
        self._folder = folder
        self._launched = launched
        self._listener = listener
        self._buffers, self._pipes, self._usage = ReaderBuffers(), NamedPipes(), UsageReader()
        self._live: list[Followed] = []
        self._next_read = self._next_family = 0
        self._until: int | None = None
        self._main: Followed | None = None
        self._watch(self._follow(root))

    def step(self) -> None:
        """Does what is due, then sleeps until more is, or until a process exits."""
        now = time.perf_counter_ns()
        for each in self._live:
            self._poll_if_due(each, now)
            self._keep_up_with_main()
        self._discover()
        if now >= self._next_read:
            self._next_read = now + READ_INTERVAL
            self._read_all(now)
        if now >= self._next_family:
            self._next_family = now + FAMILY_INTERVAL
            self._find_silent_pythons(now)
        polls_due = (each.next_poll for each in self._live if each.watcher)
        due = min(polls_due, default=self._next_read)
        due = min(due, now + READ_INTERVAL)
        self._sleep(max(0, due - time.perf_counter_ns()))

    def look_at_every_thread(self) -> None:
        for each in self._live:
            if each.watcher and each.ended is None:
                each.watcher.poll_every_thread()

    def _poll_if_due(self, each: Followed, now: int) -> None:
        if each.watcher and each.ended is None and now >= each.next_poll:
            each.watcher.poll()
            each.next_poll = now + self._poll_interval(each, now)

    def _keep_up_with_main(self) -> None:
        """Dozens of workers can leave us so little of a CPU that one step takes seconds."""
        if self._main:
            self._poll_if_due(self._main, time.perf_counter_ns())

    def _poll_interval(self, each: Followed, now: int) -> int:
        """It grows with a process's age, which bounds memory, and with their number. It also grows
        while the process computes, as our own work then competes with it and finds nothing."""
        age = now - (each.records.process.start or self._launched)
        busy_for = min(age, now - each.watcher.last_blocked) if each.watcher else 0
        shortest = FIRST_POLL_INTERVAL * (1 + (age > YOUNG) + len(self._live) // PROCESSES_PER_STEP)
        return max(
            shortest,
            age // POLLS_PER_AGE,
            min(busy_for // POLLS_PER_BUSY_TIME, POLL_INTERVAL_WHEN_BUSY),
        )

    def _sleep(self, nanoseconds: int) -> None:
        waited_for = {
            each.exit_descriptor: each for each in self._live if each.exit_descriptor is not None
        }
        if not waited_for:
            time.sleep(min(nanoseconds, FIRST_POLL_INTERVAL) / 1e9)
            return
        poller = select.poll()
        for descriptor in waited_for:
            poller.register(descriptor, select.POLLIN)
        exits = poller.poll(nanoseconds / MILLISECOND)
        now = time.perf_counter_ns()
        for descriptor, _ in exits:
            self.note_exit(waited_for[descriptor], now)
            self._keep_up_with_main()
        for each in self._live:
            each.seen_alive = now

    def note_exit(self, each: Followed, now: int) -> None:
        if each.ended is not None:
            return
        each.ended = now
        if each.watcher:
            each.watcher.poll_at_exit(now)
        each.records.process.exit_code = exit_code_of(each.records.process.pid)
        self._release(each)
        self._read_the_rest(each)
        if each.stall:
            self._tell("resume", "", each)
        pid, last_sign = each.records.process.pid, max(each.seen_alive, each.records.last_time)
        if pid != self.family.root and last_sign and now - last_sign > NOTICED_LATE:
            each.ended = last_sign
        self.ran_out_of_room |= is_full(self._folder)
        # A job that starts children for hours would otherwise fill the folder.
        each.journal.remove()

    def _release(self, each: Followed) -> None:
        self._live = [other for other in self._live if other is not each]
        if each.exit_descriptor is not None:
            os.close(each.exit_descriptor)
            each.exit_descriptor = None

    def _follow(self, pid: int) -> Followed:
        journal = JournalFile(self._folder / f"{pid}.journal")
        each = self.followed[pid] = Followed(ProcessRecords(pid), journal)
        self._live.append(each)
        self.family.add(pid)
        return each

    def _watch(self, each: Followed) -> None:
        if each.watcher or each.ended is not None:
            return
        pid = each.records.process.pid
        if self.family.is_older(pid):
            return
        if not capabilities().has_proc:
            if handle := self.family.members.get(pid):
                each.watcher = PsutilWatcher(each.records.process, handle)
            return
        calls = BlockedCalls(pid, partial(self._peer_of, each))
        stacks = HookedStacks(each.records, self._buffers, partial(self._read, each))
        instruments = Instruments(
            each.records.process,
            stacks,
            self._pipes,
            calls,
            self.family,
            each.records.looks.own_threads,
        )
        each.watcher = ProcWatcher(instruments, self._has_until, is_new=True)
        try:
            each.exit_descriptor = os.pidfd_open(pid)
        except (AttributeError, OSError) as error:
            log.info("pid %d: its exit is timed by polling, as it has no pidfd: %s", pid, error)

    def _peer_of(self, each: Followed, inode: int) -> str | None:
        self._read(each)
        recent = islice(reversed(each.records.process.calls), RECENT_CALLS)
        return next((call.subject for call in recent if call.inode == inode), None)

    def _discover(self) -> None:
        for pid in pids_with_journals(self._folder) - self.followed.keys():
            self._read(self._follow(pid))
            self._keep_up_with_main()

    def _read(self, each: Followed, is_last: bool = False) -> None:
        process = each.records.process
        for texts in each.journal.new_records(is_last):
            if record := each.records.take(texts, self._until):
                self._react_to(record, each)
        if process.is_python:
            self._watch(each)
            is_main_a_launcher = self._main is not None and not self._main.records.process.has_probe
            if self._main is None or (is_main_a_launcher and process.has_probe):
                self._main = each

    def _read_the_rest(self, each: Followed) -> None:
        """Once its process has gone, a journal that ends inside a record was cut off."""
        self._read(each, is_last=True)
        if each.journal.ends_inside_a_record:
            each.records.note_unreadable("the journal ends in the middle of it")

    def _react_to(self, record: Record, each: Followed) -> None:
        process = each.records.process
        if record.kind == "forked" and (parent := self.followed.get(process.parent_pid or 0)):
            each.records.inherit(parent.records)
        if record.kind == "python" and each.records.has_launcher and process.parent_pid:
            self.family.note_parent_of(process.parent_pid, record.time)
        if record.kind == "python" and each.records.lacks_its_command:
            each.records.set_command(command_of(process.pid) or process.command)
        if not self._listener or not record.fields:
            return
        if record.kind in ("import", "import-end"):
            self._tell(
                "import" if record.kind == "import" else "imported", str(record.fields[0]), each
            )
        elif process.has_probe and not each.announced:
            each.announced = True
            self._tell("process", " ".join(process.command), each)

    def _read_all(self, now: int) -> None:
        for each in self._live:
            self._read(each)
            handle = self.family.members.get(each.records.process.pid)
            # The root is our own child, so its exit is known without asking /proc.
            is_heard_of = (
                each.exit_descriptor is not None or each.records.process.pid == self.family.root
            )
            if not (is_heard_of or (handle and is_alive(handle))):
                # It exited some time since the last look: its last record is the better guess.
                self.note_exit(each, each.records.last_time or now)
            elif handle and each.records.process.is_python and now >= each.next_usage:
                each.next_usage = now + POLLS_PER_USAGE_READING * self._poll_interval(each, now)
                self._usage.read(each.records.process, handle)
            self._report_stall(each, now)
            self._keep_up_with_main()

    def _report_stall(self, each: Followed, now: int) -> None:
        if not (each.watcher and each.announced):
            return
        recent = [
            poll
            for poll in each.records.process.polls[-MOST_POLLS_IN_A_STALL:]
            if poll.time > now - STALL
        ]
        waits = [poll.blocked for poll in recent if poll.blocked]
        is_stalled = now - each.records.process.start > STALL and len(waits) > STALLED_SHARE * len(
            recent
        )
        stall = describe_blocked(waits[-1]) if is_stalled else None
        if stall != each.stall:
            each.stall = stall
            self._tell("stall" if stall else "resume", stall or "", each)

    def _tell(self, kind: ProgressKind, name: str, each: Followed) -> None:
        if not self._listener:
            return
        at = each.records.last_time if kind.startswith("import") else time.perf_counter_ns()
        pid = each.records.process.pid
        self._listener(Progress(kind, name, pid, (at - self._launched) / MILLISECOND))

    def _find_silent_pythons(self, now: int) -> None:
        """A Python that was started with a cleared environment writes no journal."""
        for member in self.family.refresh():
            known = self.followed.get(member.pid)
            if known and known.records.process.is_python:
                continue
            command = command_of(member.pid)
            with suppress(*UNREADABLE):
                # Until a fork has called exec, it shows its parent's command.
                if (
                    command
                    and is_python_program(command[0])
                    and command != command_of(member.ppid())
                ):
                    process = (known or self._follow(member.pid)).records.process
                    process.is_python, process.command = True, command
                    process.parent_pid = member.ppid()
                    self.followed[member.pid].records.first_seen = now

    def take_snapshots(self, may_have_reacted: bool) -> None:
        """A process that Ctrl-C has reached is left out, unless that did not move it."""
        for each in self._live:
            is_unmoved = each.watcher is not None and each.watcher.is_still_in_its_call()
            if self.family.is_older(each.records.process.pid):
                continue
            if each.records.process.has_probe and (is_unmoved or not may_have_reacted):
                each.records.process.threads_at_stop = snapshot_threads(
                    each.records,
                    each.watcher,
                    self._folder,
                    lambda: self._read(each),  # noqa: B023
                )
        if not may_have_reacted and capabilities().has_proc:
            self._snapshot_other_programs()

    def _snapshot_other_programs(self) -> None:
        """They are not polled as they run, but one may be stuck on a full pipe or a lock too."""
        others = [each for each in self._live if not each.records.process.is_python][:MOST_OTHERS]
        for each in others:
            self._watch(each)
        snapshot_if_stuck([(it.records.process, it.watcher) for it in others if it.watcher])

    def cut_off(self, moment: int) -> None:
        """What the target does after this moment is a reaction to being stopped."""
        self._until = moment

    def finish(self, end: int) -> None:
        self.ran_out_of_room |= is_full(self._folder)
        self._discover()
        for each in self._live:
            handle = self.family.members.get(each.records.process.pid)
            is_gone = self._until is None and not (handle and is_alive(handle))
            (self._read_the_rest if is_gone else self._read)(each)
            each.ended = each.records.last_time or end if is_gone else end
            self._release(each)
        self.has_lost_records = not is_sealed(self._folder)
