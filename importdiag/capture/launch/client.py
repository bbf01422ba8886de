"""Runs the command of `--until-ok` again and again, with no collector in it, until it succeeds."""

from __future__ import annotations

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable

from importdiag.capture.launch.signals import OWN_SESSION
from importdiag.capture.launch.workspace import plain_environment
from importdiag.capture.watch.family import Family
from importdiag.model.errors import UsageError
from importdiag.model.report import UNANSWERED, TargetError
from importdiag.model.target import Settings

# How long the first attempt has to end before the target starts, and the last one after it exited.
HEAD_START_S, LAST_CHANCE_S = 1.0, 3.0
# Attempts take a CPU from the target, so a pause is this many times as long as the quickest one.
PAUSE_FACTOR, SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 3, 0.01, 0.2
CANNOT_RUN = (126, 127)
TAIL_BYTES = 400


class Client:
    def __init__(self, settings: Settings, on_answer: Callable[[int], None]) -> None:
        self._settings, self._on_answer = settings, on_answer
        self._thread = threading.Thread(target=self._keep_trying, daemon=True)
        self._is_due, self._has_tried = threading.Event(), threading.Event()
        # An attempt must not begin unseen while the last one is being ended.
        self._starting = threading.Lock()
        self._is_over = False
        self._attempt: subprocess.Popen[bytes] | None = None
        self._code: int | None = None
        self._output = ""
        # In nanoseconds. It stays 0 for a command that waits for the server by itself.
        self.time_alone = 0

    def start(self) -> None:
        """A command that succeeds with no target would time someone else's server, or nothing."""
        began = time.perf_counter_ns()
        self._thread.start()
        try:
            if self._has_tried.wait(HEAD_START_S):
                self.time_alone = time.perf_counter_ns() - began
            if self._code == 0:
                raise UsageError(
                    "--until-ok succeeds before the target has started. Stop the other server "
                    "that answers it, or give a command that only the target can make succeed"
                )
            if self._code in CANNOT_RUN:
                raise UsageError(f"--until-ok failed: {self._output} (exit code {self._code})")
        except BaseException:
            self.stop()
            raise

    def try_now(self) -> None:
        self._is_due.set()

    def give_up(self, is_patient: bool) -> TargetError | None:
        """None if it has succeeded. With patience, an attempt that is under way may still do so."""
        was_under_way = self.stop(LAST_CHANCE_S * is_patient)
        if self._code == 0:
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
                self._code, self._output = CANNOT_RUN[0], error.strerror or ""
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
            output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
            lines = output.read().decode(errors="replace").strip().splitlines()
            self._code, self._output = code, lines[-1].strip() if lines else self._output
        return True
