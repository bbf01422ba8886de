"""Takes every thread's stacks just before a target is stopped."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from importdiag.capture.host.small_files import read_text
from importdiag.capture.journal.process_records import ProcessRecords
from importdiag.capture.watch.family import UNREADABLE
from importdiag.capture.watch.stack_reader import signal_thread
from importdiag.capture.watch.watcher import Watcher
from importdiag.model.recording import ProcessRecording, ThreadState
from importdiag.model.stack import Frame, Stack
from importdiag.probe.dumps import dump_signal

TIME_TO_ANSWER_S = 0.05
DUMPED_FRAME = re.compile(r'^ +File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def snapshot_threads(
    records: ProcessRecords, watcher: Watcher | None, folder: Path, catch_up: Callable[[], None]
) -> list[ThreadState]:
    """The main thread comes first."""
    threads = watcher.thread_states() if watcher else []
    _add_native_stacks_of_running(threads, records, catch_up)
    if records.dumps_stacks:
        _add_dumped_stacks(threads, records.process.pid, folder)
    return threads


def snapshot_if_stuck(watched: Sequence[tuple[ProcessRecording, Watcher]]) -> None:
    """For processes that have not been polled before. Those that move on get no state."""
    for _, watcher in watched:
        watcher.poll()
    time.sleep(2 * TIME_TO_ANSWER_S * bool(watched))
    for process, watcher in watched:
        if watcher.is_still_in_its_call():
            process.threads_at_stop = watcher.thread_states()[:1]


def _add_native_stacks_of_running(
    threads: list[ThreadState], records: ProcessRecords, catch_up: Callable[[], None]
) -> None:
    """A running thread's registers cannot be seen from outside, so it is asked for a sample."""
    running = [thread for thread in threads if thread.blocked is None]
    if not (running and records.sample_signal):
        return
    for thread in running:
        signal_thread(records.process.pid, thread.thread, records.sample_signal)
    time.sleep(TIME_TO_ANSWER_S)
    catch_up()
    for thread in running:
        if sample := records.latest_samples.get(thread.thread):
            thread.stack = Stack(thread.stack.python or sample.stack.python, sample.stack.native)


def _would_dump(pid: int, path: Path) -> bool:
    """The target may have reset the signal, which would then kill it. And if it has closed the
    file, the dump could land in one of its own."""
    caught = re.search(r"\nSigCgt:\s*(\w+)", read_text(f"/proc/{pid}/status"))
    if caught and not int(caught[1], 16) >> (dump_signal(signal) - 1) & 1:
        return False
    return any(Path(file.path).name == path.name for file in psutil.Process(pid).open_files())


def _add_dumped_stacks(threads: list[ThreadState], pid: int, folder: Path) -> None:
    text, path = "", folder / f"{pid}.stacks"
    with suppress(*UNREADABLE):
        if _would_dump(pid, path):
            os.kill(pid, dump_signal(signal))
        time.sleep(2 * TIME_TO_ANSWER_S)
        text = path.read_text(errors="replace")
    # faulthandler gives no kernel thread ids, but it lists the main thread last.
    for position, block in enumerate(reversed(text.strip().split("\n\n") if text else [])):
        frames = [Frame(file, int(line), name) for file, line, name in DUMPED_FRAME.findall(block)]
        python = tuple(frame for frame in frames if not frame.file.startswith("<frozen importlib"))
        if frames and not python and position:
            continue  # It is the probe's sampler.
        if position == 0 and threads:
            threads[0].stack = Stack(python, threads[0].stack.native)
        else:
            threads.append(ThreadState(0 if position else pid, "python", Stack(python), None))
