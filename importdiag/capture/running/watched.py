"""One process of the window, from when it is first seen to its recording."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

import psutil

from importdiag.capture.host.mounts import NamedPipes
from importdiag.capture.journal.process_records import set_ranks
from importdiag.capture.running.access import may_read
from importdiag.capture.running.open_folders import OpenFolders
from importdiag.capture.running.proc_facts import (
    ProcessFacts,
    interpreter_of,
    link_of,
    root_of,
    variables_of,
)
from importdiag.capture.running.stacks import UnhookedStacks
from importdiag.capture.running.times import set_times
from importdiag.capture.watch.blocked_calls import BlockedCalls
from importdiag.capture.watch.family import Family, command_of, is_alive
from importdiag.capture.watch.last_seen import threads_last_seen
from importdiag.capture.watch.proc_watcher import ProcWatcher
from importdiag.capture.watch.thread_watcher import Instruments
from importdiag.capture.watch.usage import UsageReader
from importdiag.model.paths import basename, is_python_program
from importdiag.model.recording import MILLISECOND, ProcessRecording, Worker
from importdiag.model.stack import NO_STACK, THREAD_RUNNERS, Frame
from importdiag.probe.variables import JOB_VARIABLES

RUNS_A_WORKER = "/multiprocessing/process.py"
# Less running than this, with no native stacks, is not worth a note.
NOTABLE_SHARE = 0.03
# A child that runs another program this soon was only ever on its way to that.
TIME_TO_EXEC = 400 * MILLISECOND


class Watched:
    def __init__(
        self,
        handle: psutil.Process,
        facts: ProcessFacts,
        pipes: NamedPipes,
        usage: UsageReader,
        family: Family,
    ) -> None:
        pid, now = handle.pid, time.perf_counter_ns()
        self.handle, self.root = handle, root_of(pid)
        self.process = ProcessRecording(pid, now, now, facts.parent, main_thread=pid)
        self.process.was_forked, self.process.folder = facts.was_forked, link_of(pid, "cwd")
        self.stacks = UnhookedStacks(self.process)
        self.has_ended = self.lacks_native_samples = False
        calls = BlockedCalls(pid, peer_of=lambda inode: None)
        instruments = Instruments(self.process, self.stacks, pipes, calls, family)
        self.watcher = ProcWatcher(instruments, awaits_any_thread=True, is_new=False)
        self._folders = OpenFolders(self.process)
        self._usage = usage
        self.look_over()
        self._usage_before = self.process.major_faults, self.process.bytes_read

    def look_over(self) -> None:
        """Call it now and then: a child may go on to run another program."""
        self.has_ended = not is_alive(self.handle)
        if not self.has_ended:
            self._describe()
        if self.process.is_python and not self.has_ended:
            self._usage.read(self.process, self.handle)

    def _describe(self) -> None:
        process, pid = self.process, self.process.pid
        if not (command := command_of(pid)):
            return
        is_readable = may_read(pid)
        if is_readable:
            self.stacks.refresh()
        interpreter = self.stacks.interpreter
        polls = process.polls
        if polls and not interpreter and polls[-1].time - polls[0].time > TIME_TO_EXEC:
            self.has_ended = True  # It has left Python, and what was seen of that is kept.
            self._forget_what_followed_python()
            return
        process.is_python = bool(interpreter) or (not is_readable and is_python_program(command[0]))
        process.is_seen_from_outside = bool(interpreter)
        process.python_version = interpreter.version if interpreter else None
        if command != process.command:
            process.was_forked &= not process.command
            process.command, variables = command, variables_of(pid)
            process.executable = interpreter_of(pid, command, variables)
            given = (name for name in JOB_VARIABLES if variables.get(name, "").isdecimal())
            set_ranks(process, {name: int(variables[name]) for name in given})

    def _forget_what_followed_python(self) -> None:
        process = self.process
        looks = [(it.time, it.stack) for it in process.samples]
        looks += [(it.time, it.blocked.stack) for it in process.polls if it.blocked]
        if last := max((time for time, stack in looks if stack.python), default=0):
            process.polls[:] = [poll for poll in process.polls if poll.time <= last]

    def poll(self) -> None:
        if self.process.is_seen_from_outside:
            self.watcher.poll()
            self._folders.look()
        self.process.end = time.perf_counter_ns()

    def finish(self) -> None:
        process = self.process
        unsampled = (thread for thread, sampler in self.stacks.samplers.items() if not sampler)
        looks = sum(len(process.samples_of(thread)) for thread in unsampled)
        self.lacks_native_samples = looks > NOTABLE_SHARE * len(process.polls) + 1
        process.is_seen_from_outside &= bool(process.polls)
        if process.is_seen_from_outside and not self.has_ended:
            process.threads_at_stop = self.watcher.thread_states()
            self._usage.read(process, self.handle, is_last=True)
        self.stacks.stop_sampling()
        if not process.is_seen_from_outside:
            process.spans.clear()
            return
        process.major_faults -= self._usage_before[0]
        process.bytes_read -= self._usage_before[1]
        set_times(process)
        self._learn_from_stack(
            (process.threads_at_stop or threads_last_seen(process))[0].stack.python
        )

    def _learn_from_stack(self, main: Sequence[Frame]) -> None:
        process = self.process
        process.worker = worker_in(main, process.pid)
        if main and main[-1].function == "_shutdown" and main[-1].file.endswith(THREAD_RUNNERS):
            stacks = (poll.blocked.stack for poll in process.polls if poll.blocked)
            if next(stacks, NO_STACK).python[-1:] == (main[-1],):
                process.finished = process.start
        if main and main[-1].is_body and not main[-1].file.startswith("<"):
            process.script = script = main[-1].file
            # Python 3.8 names a script as it was typed, and the process may have moved since.
            first_folder = variables_of(process.pid).get("PWD", "")
            if not os.path.isabs(script) and os.path.isfile(f"{self.root}{first_folder}/{script}"):
                process.folder = first_folder


def worker_in(frames: Sequence[Frame], pid: int) -> Worker | None:
    """A multiprocessing worker is known by its stack. Its number is not to be had."""
    for depth, frame in enumerate(frames):
        if frame.function == "_bootstrap" and frame.file.endswith(RUNS_A_WORKER):
            inner = (it for it in reversed(frames[:depth]) if not it.file.endswith(RUNS_A_WORKER))
            function = next(inner, frame)
            module = basename(function.file).removesuffix(".py")
            return Worker(str(pid), f"{module}.{function.function}", None)
    return None
