"""Times a target with no collector in it, leaving out the time that it waited for a CPU."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress

from importdiag.capture.launch import plain_arguments
from importdiag.capture.workspace import plain_environment
from importdiag.model.target import Settings, Target

SHORTEST_MS = 0.001
BARE_RUNS = 5

# Runs a statement as `python -c` would. It imports only what is built in, so that every module is
# still on the statement's bill.
TIMED_STATEMENT = """\
def _timed(statement, path):
    import time
    del globals()["_timed"]
    def now():
        try:
            with open("/proc/self/schedstat", "rb") as file:
                return time.perf_counter_ns() - int(file.read().split()[1])
        except OSError:
            return time.perf_counter_ns()
    code = compile(statement, "<string>", "exec")
    start = now()
    try:
        exec(code, globals())
    finally:
        elapsed = now() - start
        with open(path, "wb") as file:
            file.write(b"%d" % elapsed)
"""


class RunFailed(Exception):
    """The message follows the word "failed", and says how."""


class Stopwatch:
    def __init__(self, target: Target, settings: Settings, interpreter: str | None) -> None:
        """`interpreter` is the one that a command starts; its own start-up is not counted."""
        self._target, self._settings, self._interpreter = target, settings, interpreter
        self._arguments = plain_arguments(target, settings)
        self._environment = plain_environment(settings.environment)
        self.bare_ms: float | None = None

    def time_ms(self) -> float:
        if self._target.statement is None:
            whole = self._run(self._arguments)
        else:
            with tempfile.NamedTemporaryFile(prefix="importdiag-") as reading:
                call = f"_timed({self._target.statement!a}, {reading.name!a})"
                whole = self._run([*self._arguments[:-1], TIMED_STATEMENT + call])
                # There is no reading after os._exit or exec.
                if nanoseconds := reading.read():
                    return max(SHORTEST_MS, round(int(nanoseconds) / 1e6, 3))
        return max(SHORTEST_MS, round(whole - self._start_up_ms(), 3))

    def _start_up_ms(self) -> float:
        if self.bare_ms is None:
            bare = [self._interpreter or "", "-c", "pass"]
            # The least, as too much would hide a part of the target's own time.
            self.bare_ms = min(self._run(bare) for _ in range(BARE_RUNS)) if bare[0] else 0.0
        return self.bare_ms

    def _run(self, arguments: list[str]) -> float:
        with tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            try:
                child = subprocess.Popen(
                    arguments,
                    cwd=self._settings.folder,
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                raise RunFailed(f"to start {arguments[0]}: {error.strerror}") from None
            limit = self._settings.timeout or threading.TIMEOUT_MAX
            # Waiting with a timeout polls, which would blur the reading.
            alarm = threading.Timer(limit, _kill, [child])
            alarm.start()
            try:
                queued_s = _wait(child)
                elapsed_s = time.perf_counter() - start
            except BaseException:
                _kill(child)
                raise
            finally:
                alarm.cancel()
                code = child.wait()
            if code and elapsed_s >= limit:
                raise RunFailed(f"in a timed run: no end after {limit:g} s")
            if code:
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - 500))
                last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise RunFailed(f"in a timed run: {last or f'exit code {code}'}")
        return (elapsed_s - queued_s) * 1000


def _wait(child: subprocess.Popen[bytes]) -> float:
    """Gives its seconds in the run queue, which can be read only before it is reaped."""
    if not hasattr(os, "waitid"):
        child.wait()
        return 0.0
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    with suppress(OSError), open(f"/proc/{child.pid}/schedstat", "rb") as file:
        return int(file.read().split()[1]) / 1e9
    return 0.0


def _kill(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(child.pid, signal.SIGKILL)
        else:
            child.kill()
