"""Reads the stacks of a process that has no hooks, and samples its running threads."""

from __future__ import annotations

import ctypes
import os
import time
from collections import defaultdict
from functools import cache, partial

from importdiag.capture.host.capabilities import reader_library
from importdiag.capture.journal.records import NEXT_FIELD
from importdiag.capture.journal.stacks import StackDecoder
from importdiag.capture.running.image import Image, Interpreter
from importdiag.capture.running.open_spans import IMPORT, OpenSpans, within_innermost_body
from importdiag.capture.running.proc_facts import inner_id, link_of
from importdiag.capture.running.tearing import Tearing
from importdiag.capture.watch.stack_reader import ReaderBuffers, ThreadReading
from importdiag.model.recording import MILLISECOND, ProcessRecording, Sample
from importdiag.model.stack import GENERATED_CODE, THREAD_RUNNERS, Stack

# The libraries are listed again this often, and sooner if a stack leads outside those known.
REFRESH_INTERVAL, SOONEST = 250 * MILLISECOND, 25 * MILLISECOND
# Each sampler takes some of the memory that a user may lock.
MOST_SAMPLERS = 64
# Python need not have been started by a process's first thread.
MOST_THREADS_TRIED = 8


class UnhookedStacks:
    def __init__(self, process: ProcessRecording) -> None:
        self.image, self.decoder = Image(process.pid), StackDecoder()
        self.spans = OpenSpans(process)
        self.interpreter: Interpreter | None = None
        # By thread. None where the kernel refused.
        self.samplers: dict[int, int | None] = {}
        self._process, self._buffers = process, ReaderBuffers()
        self._inner_id = cache(partial(inner_id, process.pid))
        # The reader keeps only the addresses of these.
        self._names: list[ctypes.Array[ctypes.c_char]] = []
        self._refreshed, self._has_threads = 0, False
        self._tearing: dict[int, Tearing] = defaultdict(Tearing)

    def refresh(self, unless_within: int = REFRESH_INTERVAL) -> bool:
        """Gives whether the libraries have changed."""
        if (now := time.perf_counter_ns()) - self._refreshed < unless_within:
            return False
        self._refreshed = now
        has_changed, known = self.image.refresh(), self.interpreter
        # One that has only just started has yet to write its version, and to make its first thread.
        if (has_changed and not self._is_where_it_was()) or (known and not known.version):
            self.decoder.program = link_of(self._process.pid, "exe")
            self.interpreter = self.image.interpreter()
        if self.interpreter and (has_changed or not self._has_threads):
            self._tell_reader_of_objects()
            self._has_threads = self._find_threads(self.interpreter)
            self._process.has_stacks |= self._has_threads
        return has_changed

    def _is_where_it_was(self) -> bool:
        """It is not once the process has gone on to run another program."""
        evaluator = self.interpreter.evaluator if self.interpreter else 0
        is_same_program = self.decoder.program == link_of(self._process.pid, "exe")
        return is_same_program and any(evaluator in each.code for each in self.image.objects)

    def _tell_reader_of_objects(self) -> None:
        objects = self.image.objects
        # As with the loader, the program's own name is empty.
        names = (b"" if each.is_program else os.fsencode(each.path) for each in objects)
        self._names = list(map(ctypes.create_string_buffer, names))
        words: list[int] = []
        for it, name in zip(objects, map(ctypes.addressof, self._names), strict=True):
            words += it.code.start, it.code.stop, it.bias, name, it.frame_index
        state, table = self._buffers.state_and_output[0], (ctypes.c_size_t * len(words))(*words)
        reader_library().importdiag_set_objects(state, table, len(objects))

    def _find_threads(self, interpreter: Interpreter) -> bool:
        pid, state = self._process.pid, self._buffers.state_and_output[0]
        find = partial(reader_library().importdiag_find_interpreter, state, pid)
        threads = [pid, *self._process.threads][:MOST_THREADS_TRIED]
        return any(find(self._inner_id(thread), *interpreter[1:]) for thread in threads)

    def note_running(self, thread: int, time: int) -> None:
        if thread not in self.samplers and len(self.samplers) < MOST_SAMPLERS:
            self.samplers[thread] = reader_library().importdiag_start_sampler(thread)
        if stack := self._whole_stack(thread):
            self.spans.note(thread, stack)
            self._process.samples_of(thread).append(Sample(time, within_innermost_body(stack)))

    def read(self, thread: int, pc: int = 0, sp: int = 0, whole: bool = False) -> ThreadReading:
        if not (stack := self._whole_stack(thread, pc, sp)):
            return ThreadReading()
        if whole:
            python = tuple(frame for frame in stack.python if frame.file != IMPORT)
            return ThreadReading(Stack(python, stack.native))
        self.spans.note(thread, stack)
        return ThreadReading(within_innermost_body(stack))

    def _whole_stack(self, thread: int, pc: int = 0, sp: int = 0) -> Stack | None:
        """None if every reading was torn."""

        def read() -> Stack:
            stack = self._read_once(thread, pc, sp)
            is_unknown = any(address.library == GENERATED_CODE for address in stack.native)
            return (
                self._read_once(thread, pc, sp) if is_unknown and self.refresh(SOONEST) else stack
            )

        first, other = read(), self._process.threads.get(thread)
        runs_python = self._has_threads and (first.python or not other or other.is_python)
        stack = self._tearing[thread].untorn(first, read, bool(pc)) if runs_python else first
        if stack and stack.python and other and not other.is_python:
            # Python keeps a thread's name to itself, so its function stands in.
            own = (it for it in reversed(stack.python) if not it.file.endswith(THREAD_RUNNERS))
            other.is_python, other.name = True, next(own, stack.python[0]).function
        return stack

    def _read_once(self, thread: int, pc: int, sp: int) -> Stack:
        state, output = self._buffers.state_and_output
        length = reader_library().importdiag_read_unhooked(
            *(state, self._process.pid, self._inner_id(thread)),
            *(pc, sp, self.samplers.get(thread), output, len(output)),
        )
        python, _, native = os.fsdecode(output[:length]).partition(NEXT_FIELD)
        return self.decoder.stack(python, native)

    def list_frames(self, thread: int, futex: int) -> str:
        return self._buffers.list_frames(self._process.pid, self.inner_id(thread), 0, futex)

    def inner_id(self, thread: int) -> int:
        return self._inner_id(thread)

    def stop_sampling(self) -> None:
        for thread, sampler in self.samplers.items():
            if sampler:
                reader_library().importdiag_stop_sampler(sampler)
                self.samplers[thread] = None
