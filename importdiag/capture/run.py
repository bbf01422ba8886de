"""Runs a target once under the collectors."""

from __future__ import annotations

import logging
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from importdiag.capture.assemble import Outcome, assemble
from importdiag.capture.host.cpus import throttled_ns
from importdiag.capture.launch.guardian import guardian
from importdiag.capture.launch.plan import WITHOUT_HOOKS, Launch, plan_launch
from importdiag.capture.launch.readiness import Readiness
from importdiag.capture.launch.repeated_input import RepeatedInput
from importdiag.capture.launch.signals import (
    CaughtSignals,
    catching_signals,
    has_terminal,
    terminal_signals_our_group,
)
from importdiag.capture.launch.streams import TargetStreams
from importdiag.capture.notifier import Notifier
from importdiag.capture.watch.monitor import Monitor
from importdiag.capture.watch.stopping import Stop
from importdiag.capture.watch.tracing import Burst, has_outlived_target
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError
from importdiag.model.paths import is_python_program
from importdiag.model.progress import Listener
from importdiag.model.recording import MILLISECOND, ProcessRecording, Recording
from importdiag.model.report import Status
from importdiag.model.target import Settings, Target

log = logging.getLogger(__name__)

# How long a command, and any other target, may take to clean up after Ctrl-C.
COMMANDS_GRACE_S, STATEMENTS_GRACE_S = 10, 3
PORT_INTERVAL = 10 * MILLISECOND
# An orphan is known only once it has written to its journal.
TIME_TO_SHOW_UP = 500 * MILLISECOND


@dataclass(frozen=True)
class Audience:
    """Who is told of progress, and what the user gives the target to read. Without `input`, a
    target whose output is discarded reads nothing, and any other has our standard input."""

    listener: Listener | None = None
    input: RepeatedInput | None = None


def record(
    target: Target,
    settings: Settings,
    folder: Path,
    audience: Audience,
    wrapper: Sequence[str] = (),
) -> Recording:
    """`wrapper` is a command to run the target under, such as strace."""
    if audience.listener is None:
        return _record_with_fallback(target, settings, folder, audience, wrapper)
    with closing(Notifier(audience.listener)) as notifier:
        audience = replace(audience, listener=notifier.tell)
        recording = _record_with_fallback(target, settings, folder, audience, wrapper)
    if error := notifier.error:
        recording.notes.append(f"The on_event listener raised {error!r} and was not called again.")
    return recording


def _record_with_fallback(
    target: Target, settings: Settings, folder: Path, audience: Audience, wrapper: Sequence[str]
) -> Recording:
    launch = plan_launch(target, settings, folder)
    recording = _Run(target, settings, launch, folder, audience, wrapper).record()
    if not launch.has_hooks or wrapper:
        return recording
    if _failed_to_load(recording, launch, folder):
        log.info("the loader failed before any code ran, so the target starts again without hooks")
        for journal in folder.glob("*.journal"):
            journal.unlink()
        launch = plan_launch(target, replace(settings, native=False), folder)
        note = f"The target could not start with the native hooks, so {WITHOUT_HOOKS}."
        launch = replace(launch, notes=[note])
        return _Run(target, settings, launch, folder, audience, wrapper).record()
    main = recording.processes[0]
    if main.has_probe and not (main.has_hooks or main.was_forked):
        recording.notes.append(f"The native hooks did not load into Python, so {WITHOUT_HOOKS}.")
    elif recording.status == "failed" and any(map(_never_began, recording.processes)):
        recording.notes.append("A program ended before its code ran. Try again with --no-native.")
    return recording


def _never_began(process: ProcessRecording) -> bool:
    """The auditor saw the loader at work in it, but no constructor."""
    ran_code = process.has_probe or any(span.kind == "constructors" for span in process.spans)
    return bool(process.libraries) and not (process.has_hooks or ran_code)


def _failed_to_load(recording: Recording, launch: Launch, folder: Path) -> bool:
    """True only if none of the target's code has run, so that a second try repeats nothing."""
    (first, *others) = recording.processes
    if others or first.has_probe or recording.status not in ("failed", "crashed"):
        return False
    if first.libraries or not is_python_program(launch.arguments[0]):
        return _never_began(first)
    # Not even the auditor loaded. Whether Python can start at all is safe to try.
    trial = [launch.arguments[0], "-I", "-S", "-c", "pass"]
    environment = {**launch.environment, "IMPORTDIAG_JOURNAL": str(folder / "nowhere")}
    return bool(subprocess.run(trial, env=environment, capture_output=True).returncode)


class _Run:
    def __init__(
        self,
        target: Target,
        settings: Settings,
        launch: Launch,
        folder: Path,
        audience: Audience,
        wrapper: Sequence[str],
    ) -> None:
        self.target, self.settings, self.launch, self.folder = target, settings, launch, folder
        self.listener, self.wrapper = audience.listener, wrapper
        is_unattended = settings.streams == "discard" and not audience.input
        # With no terminal to keep, a statement is set apart. An interrupt then reaches only us, so
        # its stacks can be read before it unwinds.
        self.shares_terminal = not is_unattended and (bool(target.command) or has_terminal())
        no_input = nullcontext(subprocess.DEVNULL if is_unattended else None)
        self.input = audience.input.for_a_run() if audience.input else no_input
        self.readiness = Readiness(settings)
        self.streams = TargetStreams(settings.streams, self.readiness)
        self._last_seen_alive = 0

    def record(self) -> Recording:
        throttled = throttled_ns()
        with (
            catching_signals() as caught,
            self.readiness.asking(caught),
            guardian() as guard,
            self.input as stdin,
        ):
            launched = time.perf_counter_ns()
            child = self._start(stdin, {} if self.shares_terminal else guard.apart)
            if not (self.shares_terminal and self.target.command):
                guard(child.pid)
            log.info("started pid %d", child.pid)
            monitor = Monitor(
                self.folder, child.pid, launched, self.listener, self.readiness.is_awaited
            )
            burst = Burst(self.folder, self.settings.syscalls == "auto" and not self.wrapper)
            try:
                stopped_as, end = self._follow(child, monitor, burst, caught, launched)
                burst.stop()
                if stopped_as in ("timeout", "interrupted"):
                    monitor.take_snapshots(stopped_as == "interrupted" and self.shares_terminal)
                if stopped_as:
                    monitor.cut_off(end)
                monitor.finish(end)
                client = self.readiness.client
                # What it says once the server is being stopped tells nothing.
                unanswered = client.give_up(is_patient=not stopped_as) if client else None
                if stopped_as:
                    self._stop(child, monitor, caught)
            except BaseException:
                burst.stop()
                self._stop(child, monitor, caught)
                raise
            finally:
                child.wait()
                self.streams.drain()

        how = f"stopped by importdiag ({stopped_as})" if stopped_as else "ended"
        log.info("pid %d %s, with code %d", child.pid, how, child.returncode)
        throttled = throttled_ns() - throttled
        outcome = Outcome(launched, end, stopped_as, child.returncode, throttled, unanswered)
        recording = assemble(self.target, self.settings, monitor, outcome)
        recording.notes[:0] = self.launch.notes
        recording.attempt_time = client.time_alone if client else 0
        if monitor.ran_out_of_room and monitor.has_lost_records:
            recording.notes.append("The temporary folder is full. Set TMPDIR to one with room.")
        burst.mark()
        return recording

    def _start(self, stdin: int | None, grouping: dict[str, Any]) -> subprocess.Popen[bytes]:
        sandbox = self.settings.sandbox
        try:
            return (sandbox.start if sandbox else subprocess.Popen)(
                [*self.wrapper, *self.launch.arguments],
                env=self.launch.environment,
                cwd=self.settings.folder,
                stdin=stdin,
                stdout=self.streams.stdout,
                stderr=self.streams.stderr,
                # Descriptors that were handed to us are the target's, as in `3<file`.
                close_fds=os.name == "nt",
                **grouping,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UsageError(f"cannot start {self.launch.arguments[0]}: {reason}") from None
        finally:
            self.streams.hand_over()

    def _follow(
        self,
        child: subprocess.Popen[bytes],
        monitor: Monitor,
        burst: Burst,
        caught: CaughtSignals,
        launched: int,
    ) -> tuple[Status | None, int]:
        """Returns the status if we end the run ourselves, and when it ended."""
        root = monitor.followed[child.pid]
        while True:
            monitor.step()
            now = time.perf_counter_ns()
            if root.exit_descriptor is None and root.ended is None and child.poll() is not None:
                monitor.note_exit(root, now)
            if caught.interrupts:
                if self.shares_terminal:
                    monitor.cut_off(caught.interrupts[0])
                return "interrupted", caught.interrupts[0]
            if root.ended is not None and (end := self._end(child, monitor, root.ended, now)):
                return None, end
            while caught.to_pass_on:
                child.send_signal(caught.to_pass_on.pop(0))
            self.readiness.check_ports(monitor.family.members.values(), PORT_INTERVAL)
            if ready_at := self.readiness.ready_at:
                if not self.readiness.client:
                    return "ok", ready_at
                # Only a look after the answer tells which threads were done by then.
                monitor.look_at_every_thread()
                return "ok", time.perf_counter_ns()
            if self.settings.timeout is not None and now - launched >= self.settings.timeout * 1e9:
                return "timeout", now
            burst.step(monitor, now)
            if self.wrapper and not self.readiness.is_awaited and has_outlived_target(self.folder):
                child.kill()  # That is strace alone. What it still traces goes on, untraced.

    def _end(
        self, child: subprocess.Popen[bytes], monitor: Monitor, exited: int, now: int
    ) -> int | None:
        """A start script may leave the awaited server in the background, and exit."""
        if not self.readiness.is_awaited or child.wait():
            return exited
        if monitor.family.refresh():
            self._last_seen_alive = now
        end = max(exited, self._last_seen_alive)
        return end if now - end > TIME_TO_SHOW_UP else None

    def _stop(
        self, child: subprocess.Popen[bytes], monitor: Monitor, caught: CaughtSignals
    ) -> None:
        presses = len(caught.interrupts)
        stop = Stop(child, monitor.family, lambda: len(caught.interrupts) > presses)
        if presses:
            has_reached_it = self.shares_terminal and terminal_signals_our_group()
            grace_s = COMMANDS_GRACE_S if self.target.command else STATEMENTS_GRACE_S
            stop.after_interrupt(has_reached_it, grace_s)
        # strace takes no notice of being asked.
        stop.end_all(root_first=not self.wrapper)
