"""Builds a process's recording from its journal."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import cast, get_args

from importdiag.capture.host.machine import LocalMachine
from importdiag.capture.host.syscall_numbers import system_call_name
from importdiag.capture.journal.files import StackDecoder, split_items
from importdiag.capture.journal.import_records import ImportRecords
from importdiag.capture.journal.importtime import OWN_OPTIONS, parse_row
from importdiag.capture.journal.loader_records import LoaderRecords
from importdiag.model.paths import is_python_program
from importdiag.model.recording import (
    Call,
    CallKind,
    CompileSpan,
    Listing,
    ProcessRecording,
    Sample,
    Span,
    Worker,
)
from importdiag.model.report import TargetError
from importdiag.model.stack import Stack

NOT_A_CALL, UNKNOWN_CALL = -1, -2


class ProcessRecords:
    """Each record's kind names the `on_` method, here or in a part, that takes its fields."""

    def __init__(self, pid: int, machine: LocalMachine) -> None:
        self.process = ProcessRecording(pid, main_thread=pid)
        self.decoder = StackDecoder(machine)
        self.map_address: int | None = None
        self.sample_signal = 0
        self.dumps_stacks = False
        self.times_imports = True
        self.last_time = 0
        self.programs_run = 0
        # When it was noticed from outside, for a process that has written no record.
        self.first_seen = 0
        # When each `-X importtime` row was printed, if the native hooks saw it.
        self.row_times: list[int] = []
        self.latest_samples: dict[int, Sample] = {}

        self._imports = ImportRecords(self.process, self.decoder)
        self._loader = LoaderRecords(self.process, self.decoder)
        self._observer_start: int | None = None
        self._exec_time: int | None = None
        self._run_at = 0
        self._listings: dict[int, Listing] = {}
        self._lookups: dict[int, Span] = {}
        self._handlers: dict[str, Callable[..., None]] = {
            name[3:].replace("_", "-"): getattr(part, name)
            for part in (self, self._imports, self._loader)
            for name in dir(type(part))
            if name.startswith("on_")
        }

    def read(self, records: Iterable[list[str]], until: int | None = None) -> None:
        process = self.process
        for fields in records:
            try:
                time, cpu, thread = int(fields[1]), int(fields[2]), int(fields[3])
                if until is not None and time > until:
                    continue
                self._handlers[fields[0]](time, thread, *fields[4:])
            except (ValueError, LookupError, TypeError):
                continue  # Cut off by a full disk or a kill.
            process.start = process.start or time
            process.record_count += 1
            self.last_time = max(self.last_time, time)
            if cpu >= 0:
                process.cpu_clocks[thread].append((time, cpu))

    def inherit(self, parent: ProcessRecords) -> None:
        """A forked child has its parent's libraries without loading them."""
        self.decoder.absolute_paths.update(parent.decoder.absolute_paths)

    def on_exec(self, time: int, thread: int, parent_pid: str, command: str) -> None:
        process = self.process
        self._imports.end_all(time)
        self.map_address, self._exec_time = None, time
        self.programs_run += 1
        if not process.has_probe or process.was_forked:
            self._start_afresh(time)
            process.parent_pid, process.command = int(parent_pid), split_items(command)
            process.first_command = process.first_command or process.command
            process.is_python = any(map(is_python_program, process.command[:1]))

    def _start_afresh(self, time: int) -> None:
        """What ran in this process before Python, such as a shell wrapper, is not Python's time."""
        process = self.process
        if process.command and not process.was_forked:
            process.start = time
            process.spans.clear()
            process.libraries.clear()
            process.cpu_clocks.clear()
        process.has_probe = process.was_forked = process.has_hooks = False
        process.main_start = None

    def on_hooks(self, time: int, thread: int, map_address: str, program: str) -> None:
        self.map_address, self.decoder.program = int(map_address), program
        self.process.has_hooks = self.process.is_python = True

    def on_sampler(self, time: int, thread: int, signal: str) -> None:
        self.sample_signal = int(signal)

    def on_observer(self, time: int, thread: int) -> None:
        self._observer_start = time

    def on_python(self, time: int, thread: int, *description: str) -> None:
        process = self.process
        if process.has_probe and not process.was_forked:
            # Python has replaced itself. The timeline goes on, with a second start-up.
            since = self._exec_time or self.last_time
            self._imports.end_all(since)
            process.spans.append(Span("start-up", "", thread, since, time))
            process.finished = None
        else:
            process.was_forked, process.main_start = False, None
            self._describe(thread, *description)
        process.spans.append(Span("observer", "probe", thread, self._observer_start or time, time))

    def on_forked(self, time: int, thread: int, *description: str) -> None:
        self._describe(thread, *description)
        self.process.was_forked, self.process.main_start = True, time

    def _describe(self, thread: int, *description: str) -> None:
        parent_pid, version, executable, command, folder, abilities, rank, preloaded = description
        process = self.process
        process.is_python = process.has_probe = True
        process.main_thread, process.parent_pid = thread, int(parent_pid)
        process.python_version, process.executable, process.folder = version, executable, folder
        # Before 3.10, Python does not keep its own options or the code of -c.
        if not (version.startswith(("3.8.", "3.9.")) and process.command and self.programs_run):
            process.command = split_items(command)
        if process.command[1:5] == OWN_OPTIONS:
            del process.command[1:5]
        process.rank = int(rank) if rank.isdecimal() else None
        process.preloaded = [
            path for path in re.split(r"[:\s]+", preloaded) if path and "libimportdiag_" not in path
        ]
        process.has_stacks = "stacks" in split_items(abilities)
        self.dumps_stacks = "dumps" in split_items(abilities)
        self.times_imports = "imports" in split_items(abilities)

    def on_worker(self, time: int, thread: int, name: str, function: str, number: str) -> None:
        self.process.worker = Worker(name, function, int(number) if number else None)

    def on_main(self, time: int, thread: int) -> None:
        self._imports.end_site_hook(time)
        self._run_at = time
        self.process.main_start = self.process.main_start or time

    def on_script_compiled(self, time: int, thread: int, path: str) -> None:
        self.process.script = path
        self.process.spans.append(CompileSpan("compile", path, thread, self._run_at, time))

    def on_finished(self, time: int, thread: int) -> None:
        self.process.finished = self.process.finished or time

    def on_tracemalloc(self, time: int, thread: int) -> None:
        self.process.traces_allocations = True

    def on_exit(self, time: int, thread: int) -> None:
        """Only its clocks matter."""

    def on_error(self, time: int, thread: int, kind: str, message: str, place: str) -> None:
        error = self.process.error = TargetError(kind, message)
        for frame in self.decoder.frames(place):
            error.file, error.line = frame.file, frame.line

    def on_importtime(self, time: int, thread: int, line: str) -> None:
        if row := parse_row(line):
            self.process.importtime.append(row)
            self.row_times.append(time)

    def on_gc(self, time: int, thread: int, start: str, cpu: str, generation: str) -> None:
        self._imports.add_finished("gc", generation, thread, start, cpu, time)

    def on_sample(self, time: int, thread: int, python: str, native: str, *details: str) -> None:
        number, path, in_callback, hook, cost = details
        sample = Sample(time, self.decoder.stack(python, native), path=path or None)
        if int(number) != NOT_A_CALL:
            is_known = int(number) != UNKNOWN_CALL
            sample.system_call = system_call_name(int(number)) if is_known else "?"
        sample.in_callback, sample.hook = in_callback == "1", self.decoder.address(hook)
        self.process.sampling_cost += int(cost)
        self.latest_samples[thread] = sample
        if thread == self.process.main_thread:
            self.process.samples.append(sample)

    def on_call(
        self, time: int, thread: int, kind: str, subject: str, number: str, python: str, native: str
    ) -> None:
        stack = self.decoder.stack(python, native)
        if kind == "dlopen":
            self._loader.caller = stack
        elif kind == "list":
            self._add_audited_listing(time, thread, subject, stack)
        elif kind in get_args(CallKind):
            call = Call(cast(CallKind, kind), thread, time, subject, int(number), stack)
            self.process.calls.append(call)
        if kind == "resolve" and self.process.has_hooks:
            self._lookups[thread] = Span("resolve", subject, thread, time, time, ended=False)
            self.process.spans.append(self._lookups[thread])

    def on_return(self, time: int, thread: int) -> None:
        span = self._lookups.pop(thread)
        span.end, span.ended = time, True

    def _add_audited_listing(self, time: int, thread: int, folder: str, stack: Stack) -> None:
        """An audit event tells of a folder, but not of its entries."""
        if folder:
            root = os.path.normpath(folder)
            self.process.listings.append(Listing(thread, time, time, root, stack, folders=1))

    def on_listing(
        self, time: int, thread: int, root: str, missing: str, python: str, native: str
    ) -> None:
        stack = self.decoder.stack(python, native)
        self._listings[thread] = Listing(thread, time, time, root, stack, missing=missing or None)
        self.process.listings.append(self._listings[thread])

    def on_listed(self, time: int, thread: int, root: str, folders: str, entries: str) -> None:
        listing = self._listings[thread]
        listing.end, listing.root = time, os.path.normpath(root)
        listing.folders += int(folders)
        listing.entries += int(entries)
