"""Notes the folders that a process has open, which is all that can be seen of a walk."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress

from importdiag.capture.host.small_files import read_proc
from importdiag.capture.running.proc_facts import kernel_ticks, link_of
from importdiag.model.recording import MILLISECOND, Listing, ProcessRecording
from importdiag.model.stack import Stack

FLAGS = re.compile(rb"^flags:\s*([0-7]+)$", re.MULTILINE)
# A process may have thousands of descriptors, so looking at them gets this share of our time.
SHARE_FOR_DESCRIPTORS = 0.3
# A thread that was last seen longer ago may have gone on to other work.
LATELY = 50 * MILLISECOND
MOST_SIGHTINGS = 20_000


class OpenFolders:
    def __init__(self, process: ProcessRecording) -> None:
        self._process = process
        self._links: dict[str, str] = {}
        self._next_look = 0

    def look(self) -> None:
        """Call it just after a poll. It asks /proc alone, as the folder may be on a hung mount."""
        now, began = time.perf_counter_ns(), time.thread_time_ns()
        listings, pid = self._process.listings, self._process.pid
        if now < self._next_look or len(listings) > MOST_SIGHTINGS:
            return
        if not (walkers := self._possible_walkers(now)):
            return
        before, self._links, folders = self._links, {}, []
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                link = self._links[name] = link_of(pid, f"fd/{name}")
                if link != before.get(name) and link.startswith("/") and self._is_folder(name):
                    folders.append(link)
        if folders:
            # A walk spends much of its time in the kernel.
            thread, stack = max(walkers, key=lambda it: kernel_ticks(pid, it[0]))
            listings += (Listing(thread, now, now, folder, stack, folders=1) for folder in folders)
        self._next_look = now + int((time.thread_time_ns() - began) / SHARE_FOR_DESCRIPTORS)

    def _is_folder(self, descriptor: str) -> bool:
        flags = FLAGS.search(read_proc(f"/proc/{self._process.pid}/fdinfo/{descriptor}"))
        return bool(flags and int(flags[1], 8) & os.O_DIRECTORY)

    def _possible_walkers(self, now: int) -> list[tuple[int, Stack]]:
        """Each thread that is running, waiting for a file or pausing, with its stack."""
        found: dict[bool, list[tuple[int, Stack]]] = {True: [], False: []}
        for thread in (self._process.main_thread, *self._process.threads):
            polls, samples = self._process.polls_of(thread), self._process.samples_of(thread)
            if not polls or now - polls[-1].time > LATELY:
                continue
            if (blocked := polls[-1].blocked) is None:
                found[True] += [(thread, it.stack) for it in samples[-1:]]
            elif blocked.kind in ("file", "sleep"):
                found[blocked.kind == "file"].append((thread, blocked.stack))
        return found[True] or found[False]
