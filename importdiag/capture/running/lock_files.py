"""Says who holds a file's lock, and names the lock file that a sleeping loop polls."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from importdiag.capture.host.small_files import read_text, with_patience
from importdiag.capture.running.proc_facts import link_of
from importdiag.capture.running.stacks import UnhookedStacks
from importdiag.model.blocking import LOCK_FILE
from importdiag.model.recording import ProcessRecording
from importdiag.model.stack import Frame

# As in torch's FileBaton.wait and filelock's acquire.
WAITING_FUNCTION = re.compile(r"wait|acquire|lock", re.IGNORECASE)
EXISTENCE_CHECKS, LOCKING_CALLS = {"exists", "isfile", "is_file"}, {"flock", "lockf"}
# How many pointers lead to a constant, a name or a global, and to a Path in an attribute.
NEAR, FAR = 2, 4
# The loop may wake while its variables are read.
MOST_TRIES = 3
# A row of /proc/locks. That of a process which waits for the lock has an arrow.
HELD = re.compile(r"^\d+: +\w+ +\w+ +\w+ +(\d+) +\w+:\w+:(\d+) ", re.MULTILINE)
LARGEST_TABLE = 1 << 22


class Polled(NamedTuple):
    path: str
    # False if the loop tries to lock the file, which is never stale then.
    waits_for_removal: bool


class LockFiles:
    def __init__(self, process: ProcessRecording, stacks: UnhookedStacks, root: str) -> None:
        self._process, self._stacks, self._root = process, stacks, root
        self._tries: Counter[tuple[int, Frame]] = Counter()
        # By the thread and the line that sleeps.
        self.polled: dict[tuple[int, Frame], Polled] = {}

    def look(self) -> None:
        """A loop's checks are too quick to be seen from outside, so the name is looked for among
        its variables. Call it just after a poll."""
        for thread in (self._process.main_thread, *self._process.threads):
            blocked = next((poll.blocked for poll in self._process.polls_of(thread)[-1:]), None)
            if not blocked or blocked.kind != "sleep" or blocked.stack.is_native:
                continue
            for key in ((thread, frame) for frame in blocked.stack.python[:1]):
                self._tries[key] += 1
                is_due = key not in self.polled and self._tries[key] <= MOST_TRIES
                if is_due and (polled := self._polled_by(*key)):
                    self.polled[key] = polled

    def _polled_by(self, thread: int, sleeper: Frame) -> Polled | None:
        """None unless the code seems to check for a file, and just one such lock file exists."""
        near = self._stacks.strings_at_hand(thread, NEAR)
        checks = (EXISTENCE_CHECKS | LOCKING_CALLS).intersection(near)
        if not (checks or WAITING_FUNCTION.search(sleeper.function)):
            return None
        if not (holders := self._holders(self._lock_files(near))):
            # Further out lie the import system's listings, with bare names such as uv.lock.
            far = [text for text in self._stacks.strings_at_hand(thread, FAR) if "/" in text]
            holders = self._holders(self._lock_files(far))
        # A daemon has its own lock at hand, and does not wait for that.
        others = [path for path, holder in holders.items() if holder != self._process.pid]
        if len(others) != 1:
            return None
        return Polled(others[0], bool(checks & EXISTENCE_CHECKS) and not holders[others[0]])

    def _lock_files(self, strings: Iterable[str]) -> set[str]:
        folder = link_of(self._process.pid, "cwd")
        names = (it for it in strings if LOCK_FILE.fullmatch(os.path.basename(it)))
        return {os.path.normpath(os.path.join(folder, it)) for it in names if it[-4:] != ".pid"}

    def _holders(self, paths: Iterable[str]) -> dict[str, int | None]:
        """For each that exists, the process on this machine that has it locked."""
        inodes: dict[str, int] = {}

        def look_up() -> None:
            for path in paths:
                with suppress(OSError, ValueError):
                    inodes[path] = os.stat(self._root + path).st_ino

        if not (paths and with_patience(look_up) and inodes):
            return {}
        held = {
            int(it[2]): int(it[1]) for it in HELD.finditer(read_text("/proc/locks", LARGEST_TABLE))
        }
        return {path: held.get(inode) or None for path, inode in inodes.items()}

    def explain_waits(self) -> None:
        """Adds what was found to the process's blocked calls."""
        for (thread, sleeper), (path, waits_for_removal) in self.polled.items():
            calls = dict.fromkeys(it.blocked for it in self._process.polls_of(thread) if it.blocked)
            for turn, blocked in enumerate(it for it in calls if it.stack.python[:1] == (sleeper,)):
                if waits_for_removal:
                    blocked.last_path, blocked.paths_asked = path, turn
                else:
                    blocked.kind, blocked.subject = "file-lock", path
        waits = {it.blocked for it in self._process.all_polls() if it.blocked}
        waits = {it for it in waits if it.kind == "file-lock"}
        holders = self._holders({it.subject for it in waits if it.subject})
        for blocked in waits:
            blocked.holder = holders.get(blocked.subject or "")
