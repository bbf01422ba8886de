"""The processes of one run: their threads, their roles, and which of them ended the start."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from importdiag.analysis.sources import Sources
from importdiag.analysis.waits.answer import serving_thread, time_worked
from importdiag.analysis.waits.roles import roles_in
from importdiag.analysis.waits.threads import Threads
from importdiag.model.recording import Call, ProcessRecording, Recording
from importdiag.model.stack import NO_STACK

THIS_HOST = ("127.", "[::1]", "[::ffff:127.", "0.0.0.0", "[::]", "unix:")


class Job:
    def __init__(self, recording: Recording, sources: Sources) -> None:
        self.recording, self.sources, self.roles = recording, sources, roles_in(recording)
        self.threads = cache(lambda pid: Threads(recording.by_pid[pid], recording.machine))
        self.descendants = cache(self._descendants)
        # The first to print the text or open the port. A launcher may only have passed the text on.
        self.ready = min(self._signs_of_readiness(), key=lambda it: it[1].time, default=None)

    def _signs_of_readiness(self) -> Iterator[tuple[ProcessRecording, Call]]:
        recording, port = self.recording, str(self.recording.until_port)
        is_ended_by_us = recording.status == "ok" and recording.exit_code is None
        if is_ended_by_us and recording.until_ok:
            yield from self._answer()
        for process in recording.processes if is_ended_by_us else ():
            for it in process.calls:
                if it.kind == "ready" or (it.kind == "listen" and endpoint(it.subject) == port):
                    yield process, it

    def _answer(self) -> Iterator[tuple[ProcessRecording, Call]]:
        """Of workers that all listen, the one that answered has done the most."""
        end = max(process.end for process in self.recording.processes)
        alive = [it for it in self.recording.processes if it.is_python and it.end == end]
        every = [self.threads(process.pid) for process in alive]
        serving = [its for its in every if serving_thread(its)] or every[:1]
        if serving:
            its = max(serving, key=lambda its: sum(time_worked(its, it) for it in its.ids))
            yield its.process, Call("ready", serving_thread(its) or its.main, end, "", NO_STACK)

    def _descendants(self, process: ProcessRecording) -> list[ProcessRecording]:
        return [it for it in self.recording.processes if process in self.recording.ancestors_of(it)]

    def python_of(self, pid: int | None, start: int, end: int) -> ProcessRecording | None:
        """That process, or the slowest Python that it was a wrapper for in that time."""
        if not (process := self.recording.by_pid.get(pid)) or process.is_python:
            return process
        alive = (it for it in self.descendants(process) if it.start < end and start < it.end)
        return max((it for it in alive if it.is_python), key=_lifetime, default=None)

    def frames_at_fork(self, process: ProcessRecording) -> int:
        parent = self.recording.by_pid.get(process.parent_pid) if process.was_forked else None
        spawns = (it for it in reversed(parent.calls if parent else ()) if it.kind == "spawn")
        return next((len(it.stack.python) for it in spawns if it.time <= process.start), 0)

    def was_stopped(self, process: ProcessRecording) -> bool:
        """By a timeout, by Ctrl-C or by the end of the watching, and not by its own exit."""
        if process.is_seen_from_outside:
            return bool(process.threads_at_stop)
        was_cut_short = self.recording.status in ("timeout", "interrupted")
        return was_cut_short and process.end >= self.recording.processes[0].end


def _lifetime(process: ProcessRecording) -> int:
    return process.end - process.start


def endpoint(address: str | None) -> str | None:
    """What names a server on this host: its port, or its socket's path."""
    if not (address and address.startswith(THIS_HOST)):
        return None
    return address if address.startswith("unix:") else address.rpartition(":")[2]
