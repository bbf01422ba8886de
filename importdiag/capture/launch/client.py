"""Runs the command of `--until-ok` again and again, with no collector in it, until it succeeds."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from importdiag.capture.launch.interpreter import activating
from importdiag.capture.launch.signals import OWN_SESSION
from importdiag.capture.launch.workspace import plain_environment
from importdiag.capture.watch.family import Family
from importdiag.model.errors import UsageError
from importdiag.model.report import UNANSWERED, TargetError
from importdiag.model.target import Settings

# How long the first attempt has to end before the target starts, and the last one after it exited.
HEAD_START_S, LAST_CHANCE_S = 5.0, 3.0
# Attempts take a CPU from the target, so a pause is this many times as long as the quickest one.
PAUSE_FACTOR, SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 3, 0.01, 0.2
CANNOT_RUN = {126: "not executable", 127: "not found"}
TAIL_BYTES = 400

# Those that were seen to wait for the server by themselves. A head start only delays them.
_waiting_commands: set[str | None] = set()


class Client:
    def __init__(self, settings: Settings, on_answer: Callable[[int], None]) -> None:
        self._settings, self._on_answer = activating(settings), on_answer
        self._head_start_s = min(HEAD_START_S, settings.timeout or HEAD_START_S)
        self._thread = threading.Thread(target=self._keep_trying, daemon=True)
        self._is_due, self._has_tried = threading.Event(), threading.Event()
        # An attempt must not begin unseen while the last one is being ended.
        self._starting = threading.Lock()
        self._is_over = self._has_failed = False
        self._attempt: subprocess.Popen[bytes] | None = None
        self._code: int | None = None
        self._output = ""
        # In nanoseconds. It stays 0 for a command that waits for the server by itself.
        self.time_alone = 0

    def start(self, is_cancelled: Callable[[], bool]) -> None:
        """A command that succeeds with no target would time someone else's server, or nothing."""
        began, is_known = time.perf_counter_ns(), self._settings.until_ok in _waiting_commands
        deadline = time.monotonic() + (LONGEST_PAUSE_S if is_known else self._head_start_s)
        self._thread.start()
        try:
            while not self._has_tried.wait(SHORTEST_PAUSE_S) and time.monotonic() < deadline:
                if is_cancelled():
                    raise KeyboardInterrupt
            if self._has_tried.is_set():
                self.time_alone = time.perf_counter_ns() - began
            if self._code == 0:
                raise UsageError(
                    "--until-ok succeeds before the target has started. Stop the other server "
                    "that answers it, or give a command that only the target can make succeed"
                )
            if problem := CANNOT_RUN.get(self._code or 0):
                raise UsageError(f"--until-ok: a program is {problem}. {self._output}")
        except BaseException:
            self.stop()
            raise

    def _confirm(self) -> None:
        """A command that has never failed may wait for the server, or just be slow. The first kind
        is quick now."""
        if self._has_failed or self._settings.until_ok in _waiting_commands:
            return
        again = Client(self._settings, lambda _: None)
        again._thread.start()
        is_quick = again._has_tried.wait(self._head_start_s)
        again.stop()
        if not is_quick:
            raise UsageError(
                f"--until-ok takes over {self._head_start_s:g} s whether or not the target is up, "
                "so it cannot tell when that is. Give a command that fails at once until then"
            )
        _waiting_commands.add(self._settings.until_ok)

    def try_now(self) -> None:
        self._is_due.set()

    def give_up(self, is_patient: bool) -> TargetError | None:
        """None if it has succeeded. With patience, an attempt that is under way may still do so."""
        was_under_way = self.stop(LAST_CHANCE_S * is_patient)
        if self._code == 0:
            self._confirm()
            return None
        how = "was still under way" if was_under_way else f"exited with code {self._code}"
        return TargetError(f"{UNANSWERED}. Its last attempt {how}", self._output)

    def stop(self, patience_s: float = 0) -> bool:
        """Tells whether a long attempt had to be ended."""
        with self._starting:
            self._is_over = True
        self._is_due.set()
        # A quick one is left to end, as its output says more than a cut-off one's.
        self._thread.join(max(patience_s, LONGEST_PAUSE_S))
        if is_under_way := self._thread.is_alive():
            assert self._attempt
            Family(self._attempt.pid).kill()
            self._thread.join()
        return is_under_way

    def _keep_trying(self) -> None:
        pause_s = LONGEST_PAUSE_S
        while True:
            began = time.monotonic()
            self._is_due.clear()
            try:
                if not self._try():
                    return
            except OSError as error:
                self._code, self._output = min(CANNOT_RUN), error.strerror or ""
            finally:
                self._has_tried.set()
            if self._code == 0 or self._is_over:
                return
            pause_s = min(pause_s, PAUSE_FACTOR * (time.monotonic() - began))
            self._is_due.wait(max(pause_s, SHORTEST_PAUSE_S))

    def _try(self) -> bool:
        """False if it is too late for an attempt."""
        settings = self._settings
        # A file, as a process that the attempt leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as output:
            with self._starting:
                if self._is_over:
                    return False
                self._attempt = subprocess.Popen(
                    settings.until_ok or "",
                    shell=True,
                    cwd=settings.until_folder or settings.folder,
                    env=plain_environment(settings.environment),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    **OWN_SESSION,
                )
            if not (code := self._attempt.wait()):
                self._on_answer(time.perf_counter_ns())
            self._has_failed |= bool(code)
            with suppress(OSError, AttributeError):  # What it left behind would pile up.
                os.killpg(self._attempt.pid, signal.SIGKILL)
            output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
            lines = output.read().decode(errors="replace").strip().splitlines()
            self._code, self._output = code, lines[-1].strip() if lines else self._output
        return True
