"""Times a target with no collector in it, leaving out the time that other jobs took its CPU."""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path

import psutil

from importdiag.capture.launch.plan import plain_arguments
from importdiag.capture.launch.scratch import scratch_folder
from importdiag.capture.launch.signals import CaughtSignals
from importdiag.capture.launch.workspace import plain_environment
from importdiag.capture.watch.family import UNREADABLE
from importdiag.model.target import Settings, Target
from importdiag.timing.timed_run import Timing, time_run

SHORTEST_MS = 0.001
BARE_RUNS = 5

# Runs a statement as `python -c` would. It imports only what is built in, so that every module is
# still on the statement's bill.
TIMED_STATEMENT = """\
def _timed(statement, path, cpu):
    import time
    del globals()["_timed"]
    if cpu is not None:
        try:
            import posix
            allowed = posix.sched_getaffinity(0)
            posix.sched_setaffinity(0, allowed & {cpu} or allowed)
            posix.sched_setaffinity(0, allowed)
        except (OSError, AttributeError):
            pass
    def now():
        try:
            with open("/proc/self/schedstat", "rb") as file:
                return time.perf_counter_ns(), int(file.read().split()[1])
        except (OSError, IndexError):
            return time.perf_counter_ns(), 0
    code = compile(statement, "<string>", "exec")
    start = now()
    try:
        exec(code, globals())
    finally:
        end = now()
        with open(path, "wb") as file:
            file.write(b"%d %d" % (end[0] - start[0], end[1] - start[1]))
"""


def free_cpu() -> int | None:
    """A virtual CPU can run at half speed for minutes, so both runs of a pair should get the same.
    Ours is free while we wait for them."""
    with suppress(*UNREADABLE):
        return psutil.Process().cpu_num()
    return None


class RunFailed(Exception):
    """The message follows the word "failed", and says how."""


class Stopwatch:
    def __init__(self, target: Target, settings: Settings, interpreter: str | None) -> None:
        """`interpreter` is the one that a command starts; its own start-up is not counted."""
        self._target, self._settings, self._interpreter = target, settings, interpreter
        self._arguments = plain_arguments(target, settings)
        self._environment = plain_environment(settings.environment)
        self.bare_ms: float | None = None
        self._held_at_start_ms: float | None = None

    def time_ms(self, cpu: int | None = None) -> float:
        """A statement begins on that CPU, and is free to leave it."""
        with scratch_folder() as folder:
            arguments, reading = self._arguments, folder / "reading"
            if self._target.statement is not None and not self._settings.has_until:
                call = f"_timed({arguments[-1]!a}, {str(reading)!a}, {cpu})"
                arguments = [*arguments[:-1], TIMED_STATEMENT + call]
            timing = self._run(arguments, folder, self._settings)
            # There is no reading of a command or a server, or after os._exit or exec.
            if reading.exists() and (nanoseconds := reading.read_bytes().split()):
                elapsed_ms, queued_ms = (int(it) / 1e6 for it in nanoseconds)
                ms = elapsed_ms - timing.queued.excused_ms(queued_ms) - self._held_ms(folder)
            else:
                ms = _own_ms(timing) - self._start_up_ms(folder)
            return max(SHORTEST_MS, round(ms, 3))

    def _held_ms(self, folder: Path) -> float:
        """The sandbox's delays would make a regression look smaller. Those of the interpreter's
        start-up are no part of a statement's time."""
        if not (sandbox := self._settings.sandbox):
            return 0.0
        held_ms = sandbox.held_ms
        if held_ms and self._held_at_start_ms is None:
            self._run_bare(self._arguments[0], folder)
            self._held_at_start_ms = sandbox.held_ms
        return max(0.0, held_ms - (self._held_at_start_ms or 0))

    def _start_up_ms(self, folder: Path) -> float:
        if self.bare_ms is None:
            python = self._interpreter or ""
            # The least, as too much would hide a part of the target's own time.
            runs = (_own_ms(self._run_bare(python, folder)) for _ in range(BARE_RUNS))
            self.bare_ms = min(runs) if python else 0.0
        return self.bare_ms

    def _run_bare(self, python: str, folder: Path) -> Timing:
        return self._run([python, "-c", "pass"], folder, self._settings.without_until())

    def _run(self, arguments: list[str], folder: Path, settings: Settings) -> Timing:
        limit_s, log = settings.timeout or math.inf, folder / "output"
        timing = time_run(arguments, self._environment, settings, log, limit_s, CaughtSignals())
        if timing.status != "ok":
            raise RunFailed(f"in a timed run: {timing.error}")
        return timing


def _own_ms(timing: Timing) -> float:
    return timing.ms - timing.queued.excused_ms()
