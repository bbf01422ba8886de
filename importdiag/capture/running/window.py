"""Watches a running process and its descendants for a while, and makes their recording."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator
from threading import Event

from importdiag.capture.host.cpus import cpu_count, cpu_quota
from importdiag.capture.host.machine import describe_machine
from importdiag.capture.host.mounts import NamedPipes
from importdiag.capture.running.proc_facts import facts_of
from importdiag.capture.running.watched import Watched
from importdiag.capture.watch.family import Family
from importdiag.capture.watch.monitor import FAMILY_INTERVAL, FIRST_POLL_INTERVAL, POLLS_PER_AGE
from importdiag.capture.watch.usage import UsageReader
from importdiag.model.errors import UsageError
from importdiag.model.paths import basename
from importdiag.model.recording import Recording
from importdiag.model.target import DEFAULT_WINDOW_S, Settings, Target

log = logging.getLogger(__name__)

MOST_NAMED = 5
NO_NATIVE_SAMPLES = (
    "The native stacks of running threads could not be sampled, so their time counts as Python's. "
    "That needs root, or kernel.perf_event_paranoid no higher than 2."
)


def record_window(target: Target, settings: Settings, launched: int, interrupt: Event) -> Recording:
    """Raises UsageError if the process is not Python."""
    assert target.pid, "the target is a running process"
    window = _Window(target.pid)
    try:
        window.require_python()
        window.watch((settings.timeout or DEFAULT_WINDOW_S) * 1e9, interrupt)
    finally:
        for each in window.watched.values():
            each.finish()
    main, *others = watched = list(window.watched.values())
    if not main.process.is_seen_from_outside:
        raise UsageError(f"process {target.pid} ended, or left Python, before it could be read")
    processes = [each.process for each in watched]
    for child in (each.process for each in others if each.process.is_python):
        if parent := window.watched.get(child.parent_pid or 0):
            parent.process.python_children.append(child.pid)
    stale = {it.path for each in watched for it in each.stacks.image.objects if it.is_stale}
    addresses = (it for each in watched for it in each.stacks.decoder.addresses)
    for each in watched:
        _log_collectors(each)
    return Recording(
        target,
        "interrupted" if interrupt.is_set() else "ok",
        exit_code=None,
        processes=processes,
        machine=describe_machine(
            processes, (it for it in addresses if it.library not in stale), main.root
        ),
        launched=launched,
        notes=list(_notes(watched)),
        cpu_count=cpu_count(),
        cpu_quota=cpu_quota(),
        sees_blocked_calls=main.watcher.sees_calls,
        own=list(settings.own),
    )


class _Window:
    def __init__(self, pid: int) -> None:
        self._pid, self._family = pid, Family(pid)
        self._pipes, self._usage = NamedPipes(), UsageReader()
        # The process that was asked for comes first.
        self.watched: dict[int, Watched] = {}
        self._look_around()

    def require_python(self) -> None:
        if not (main := self.watched.get(self._pid)):
            raise UsageError(f"process {self._pid} has just ended")
        if not main.process.is_python:
            name = "".join(f" ({basename(word)})" for word in main.process.command[:1])
            pythons = [str(pid) for pid, each in self.watched.items() if each.process.is_python]
            hint = f"; among its children, try {', '.join(pythons[:MOST_NAMED])}" * bool(pythons)
            raise UsageError(f"process {self._pid}{name} is not Python{hint}")

    def watch(self, length: float, interrupt: Event) -> None:
        main, began = self.watched[self._pid], time.perf_counter_ns()
        log.info("watching pid %d and %d of its descendants", self._pid, len(self.watched) - 1)
        next_look_around = began + FAMILY_INTERVAL
        while not main.has_ended:
            before = time.perf_counter_ns()
            for each in self._live():
                each.poll()
            now = time.perf_counter_ns()
            if is_over := before - began >= length or interrupt.is_set():
                next_look_around = now
            if now >= next_look_around:
                self._look_around()
                next_look_around = time.perf_counter_ns() + FAMILY_INTERVAL
            if is_over:
                return
            # However many processes there are, polling them takes at most half of a CPU.
            pause = max(FIRST_POLL_INTERVAL, now - before, (now - began) // POLLS_PER_AGE)
            time.sleep(max(0, min(pause, began + length - now)) / 1e9)

    def _look_around(self) -> None:
        for each in self._live():
            each.look_over()
        for handle in self._family.refresh():
            # importdiag is itself a descendant when a notebook asks about its own kernel.
            is_new = handle.pid not in self.watched and handle.pid != os.getpid()
            if is_new and (facts := facts_of(handle.pid)):
                self.watched[handle.pid] = Watched(
                    handle, facts, self._pipes, self._usage, self._family
                )

    def _live(self) -> list[Watched]:
        return [each for each in self.watched.values() if not each.has_ended]


def _notes(watched: list[Watched]) -> Iterator[str]:
    if any(each.lacks_native_samples for each in watched):
        yield NO_NATIVE_SAMPLES


def _log_collectors(each: Watched) -> None:
    process = each.process
    if process.is_seen_from_outside:
        stacks = "its stacks were read" if process.has_stacks else "its stacks could not be read"
        log.info("pid %d: Python %s, %s", process.pid, process.python_version, stacks)
        counts = len(process.polls), len(process.samples), len(process.listings)
        log.info("pid %d: %d polls, %d samples, %d sightings of folders", process.pid, *counts)
