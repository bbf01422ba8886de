"""Builds a process's recording from its journal."""

from __future__ import annotations

import logging
import mmap
import re
from collections.abc import Callable, Sequence
from typing import Any

from importdiag.capture.host.programs import runs_python
from importdiag.capture.host.syscall_numbers import system_call_name
from importdiag.capture.journal.call_records import CallRecords
from importdiag.capture.journal.import_records import ImportRecords
from importdiag.capture.journal.importtime import OWN_OPTIONS, parse_row
from importdiag.capture.journal.kit_records import KitRecords
from importdiag.capture.journal.loader_records import LoaderRecords
from importdiag.capture.journal.look_records import LookRecords
from importdiag.capture.journal.open_records import OpenRecords
from importdiag.capture.journal.records import Record, parse_record
from importdiag.capture.journal.stacks import StackDecoder
from importdiag.capture.journal.thread_records import ThreadRecords
from importdiag.capture.journal.wait_records import WaitRecords
from importdiag.model.imports import HEADER
from importdiag.model.paths import is_python_program
from importdiag.model.recording import (
    LOCAL_RANK,
    CompileSpan,
    MemoryUse,
    ProcessRecording,
    Sample,
    Span,
    Worker,
)
from importdiag.model.target import interpreter_flags
from importdiag.probe.variables import RANK_VARIABLES, SIZE_VARIABLES

log = logging.getLogger(__name__)

NOT_A_CALL, UNKNOWN_CALL = -1, -2
MOST_LOGGED = 20


def set_ranks(process: ProcessRecording, variables: dict[str, int]) -> None:
    process.rank_variables = {name: n for name, n in variables.items() if name in RANK_VARIABLES}
    given = [name for name in process.rank_variables if name != LOCAL_RANK]
    process.rank = variables[given[0]] if given else None
    process.job_size = variables.get(SIZE_VARIABLES[given[0]]) if given else None


class ProcessRecords:
    """Each record's kind names the `on_` method, here or in a part, that takes its fields."""

    def __init__(self, pid: int) -> None:
        self.process = ProcessRecording(pid, main_thread=pid)
        self.decoder = StackDecoder()
        self.map_address: int | None = None
        self.sample_signal = 0
        self.dumps_stacks = self.has_launcher = self.lacks_its_command = False
        self.times_imports = True
        self.last_time = 0
        # When the hooks stopped recording, to spare a process that was entering a sandbox.
        self.silent_since: int | None = None
        self.programs_run = 0
        # When it was noticed from outside, for a process that has written no record.
        self.first_seen = 0
        # When each `-X importtime` row was printed, if the native hooks saw it.
        self.row_times: list[int] = []
        self.latest_samples: dict[int, Sample] = {}
        self.waits = WaitRecords(self.process, self.decoder)
        self.threads = ThreadRecords(self.process, self.decoder)
        self.looks = LookRecords(self.process, self.decoder)
        # When the library of a Python that was loaded late had been written to disk.
        self.python_written: int | None = None

        self._imports = ImportRecords(self.process, self.decoder)
        self.kit = KitRecords(self.process, self._imports)
        self._observer_start: int | None = None
        self._exec_time: int | None = None
        self._run_at = 0
        self._start_up: Span | None = None
        parts: list[object] = [
            part(self.process, self.decoder) for part in (LoaderRecords, CallRecords, OpenRecords)
        ]
        parts += [self._imports, self.threads, self.waits, self.looks, self.kit]
        self._handlers: dict[str, Callable[..., None]] = {
            name[3:].replace("_", "-"): getattr(part, name)
            for part in (self, *parts)
            for name in dir(type(part))
            if name.startswith("on_")
        }

    def take(self, texts: Sequence[str], until: int | None = None) -> Record | None:
        """Gives the record, unless it is from after `until` or cannot be read."""
        try:
            record = parse_record(texts)
            if until is not None and record.time > until:
                return None
            self._handlers[record.kind](record.time, record.thread, *record.fields)
        except ValueError as error:
            self.note_unreadable(str(error))
            return None
        except LookupError:
            self.note_unreadable(f"{texts[0]} does not fit the records before it")
            return None
        process = self.process
        process.start = process.start or record.time
        process.record_count += 1
        self.last_time = max(self.last_time, record.time)
        if record.cpu >= 0:
            process.cpu_clocks[record.thread].append((record.time, record.cpu))
        return record

    def note_unreadable(self, reason: str) -> None:
        self.process.unreadable_records += 1
        if self.process.unreadable_records <= MOST_LOGGED:
            log.info("pid %d: a record cannot be read: %s", self.process.pid, reason)

    def inherit(self, parent: ProcessRecords) -> None:
        """A forked child has its parent's libraries without loading them."""
        self.decoder.absolute_paths.update(parent.decoder.absolute_paths)

    def on_exec(self, time: int, thread: int, parent_pid: int, command: list[str]) -> None:
        process = self.process
        self._imports.end_all(time)
        self.map_address, self._exec_time = None, time
        self.programs_run += 1
        if not process.has_probe or process.was_forked:
            self._start_afresh(time)
            process.parent_pid, process.command = parent_pid, command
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
        process.memory_steps.clear()
        process.inherited_memory = process.most_private = None
        process.has_probe = process.was_forked = process.has_hooks = False
        process.main_start = None

    def on_hooks(self, time: int, thread: int, map_address: int, program: str) -> None:
        self.map_address, self.decoder.program = map_address, program
        self.process.has_hooks = self.process.is_python = True

    def on_late_python(self, time: int, thread: int, path: str, age: int) -> None:
        self.process.late_python, self.python_written = path, time - age
        self.decoder.may_be_frozen = True

    def on_sampler(self, time: int, thread: int, signal: int) -> None:
        self.sample_signal = signal

    def on_observer(self, time: int, thread: int) -> None:
        self._observer_start = time

    def on_python(self, time: int, thread: int, *description: Any) -> None:
        process = self.process
        if process.has_probe and not process.was_forked:
            # Python has replaced itself. The timeline goes on, with a second start-up.
            since = self._exec_time or self.last_time
            self._imports.end_all(since)
            self._start_up = Span("start-up", "", thread, since, time)
            process.spans.append(self._start_up)
            process.finished = None
        else:
            process.was_forked, process.main_start = False, None
            self._describe(thread, *description)
        process.spans.append(Span("observer", "probe", thread, self._observer_start or time, time))

    def on_forked(self, time: int, thread: int, *description: Any) -> None:
        self._describe(thread, *description)
        self.process.was_forked, self.process.main_start = True, time
        self._imports.is_starting_up = False

    def _describe(
        self,
        thread: int,
        parent_pid: int,
        version: str,
        executable: str,
        command: list[str],
        folder: str,
        abilities: list[str],
        rank_variables: dict[str, int],
        preloaded: str,
    ) -> None:
        process = self.process
        process.is_python = process.has_probe = True
        process.main_thread, process.parent_pid = thread, parent_pid
        process.python_version, process.executable, process.folder = version, executable, folder
        # Before 3.10, Python does not keep its own options or the code of -c.
        is_partial = version.startswith(("3.8.", "3.9."))
        self.lacks_its_command = is_partial and not (process.command and self.programs_run)
        self.set_command(process.command if is_partial and not self.lacks_its_command else command)
        set_ranks(process, rank_variables)
        process.preloaded = [
            path for path in re.split(r"[:\s]+", preloaded) if path and "libimportdiag_" not in path
        ]
        process.has_stacks = "stacks" in abilities
        process.has_looks = "looks" in abilities
        self.dumps_stacks, self.has_launcher = "dumps" in abilities, "launcher" in abilities
        self.times_imports = "imports" in abilities

    def set_command(self, words: list[str]) -> None:
        self.process.command = [words[0], *words[5:]] if words[1:5] == OWN_OPTIONS else words

    def on_worker(
        self, time: int, thread: int, name: str, function: str, number: int | None
    ) -> None:
        self.process.worker = Worker(name, function, number)

    def on_main(self, time: int, thread: int) -> None:
        self._imports.end_site_hook(time)
        self._imports.is_starting_up, self._run_at = False, time
        if self._start_up:
            self._start_up.end, self._start_up = time, None
        self.process.main_start = self.process.main_start or time

    def on_script_compiled(self, time: int, thread: int, path: str) -> None:
        self.process.script = path
        self.process.spans.append(CompileSpan("compile", path, thread, self._run_at, time))

    def on_finished(self, time: int, thread: int) -> None:
        self.process.finished = self.process.finished or time

    def on_without_hooks(
        self, time: int, thread: int, words: list[str], folder: str, keeps_path: bool
    ) -> None:
        # PYTHONPATH alone brings the probe in, unless Python is told to ignore it.
        is_observed = keeps_path and not set("IES").intersection(interpreter_flags(words))
        if not is_observed and runs_python(words, folder):
            self.on_gap(time, thread, "unseen-python")

    def on_gap(self, time: int, thread: int, name: str) -> None:
        if name not in self.process.gaps:
            self.process.gaps.append(name)
        if name == "signal-stack":
            self.sample_signal = 0  # Sending it from outside could overflow that stack too.
        if name == "sandbox":
            self.silent_since = time

    def on_memory(self, time: int, thread: int, resident: int, shared: int) -> None:
        sizes = resident * mmap.PAGESIZE, (resident - shared) * mmap.PAGESIZE
        process, use = self.process, MemoryUse(time, thread, *sizes)
        process.memory_steps.append(use)
        if process.was_forked and process.inherited_memory is None:
            process.inherited_memory = use.anonymous
        process.note_private(use)

    def on_unshared(self, time: int, thread: int, size: int) -> None:
        if size:
            self.process.note_unshared(size * 1024)

    def on_tracemalloc(self, time: int, thread: int) -> None:
        self.process.traces_allocations = True

    def on_variable(self, time: int, thread: int, name: str, value: str) -> None:
        self.process.variables.add((name, value))

    def on_exit(self, time: int, thread: int) -> None:
        """Only its clocks matter."""

    def on_error(self, time: int, thread: int, kind: str, message: str, place: str) -> None:
        self.process.error = self.decoder.error(kind, message, place)

    def on_importtime(self, time: int, thread: int, line: str) -> None:
        if row := parse_row(line):
            self.process.importtime.append(row)
            self.row_times.append(time)
        elif line.strip() != HEADER:
            raise ValueError("importtime holds no row")

    def on_gc(self, time: int, thread: int, start: int, start_cpu: int, generation: str) -> None:
        self._imports.add_finished("gc", generation, thread, start, start_cpu, time)

    def on_sample(
        self,
        time: int,
        thread: int,
        python: str,
        native: str,
        system_call: int,
        path: str,
        in_callback: bool,
        hook: str,
        cost: int,
    ) -> None:
        sample = Sample(time, self.decoder.stack(python, native), path=path or None)
        if system_call != NOT_A_CALL:
            is_known = system_call != UNKNOWN_CALL
            sample.system_call = system_call_name(system_call) if is_known else "?"
        sample.in_callback, sample.hook = in_callback, self.decoder.address(hook)
        self.process.sampling_cost += cost
        self.latest_samples[thread] = sample
        self.process.samples_of(thread).append(sample)
