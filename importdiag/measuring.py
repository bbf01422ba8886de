"""Connects capture to analysis: runs a target as often as asked, and makes its report."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Event
from types import NoneType

from importdiag import __version__
from importdiag.analysis.case import is_worth_showing
from importdiag.analysis.report import analyse
from importdiag.analysis.runs import median_position, with_runs
from importdiag.analysis.syscalls import TraceSummary, summarise_trace
from importdiag.capture.host.environment import describe_environment
from importdiag.capture.launch import page_cache
from importdiag.capture.launch.signals import putting_off_interrupt
from importdiag.capture.launch.workspace import plain_environment, workspace
from importdiag.capture.run import Audience, record
from importdiag.capture.watch import tracing
from importdiag.fixes.candidates import count_candidates
from importdiag.model.errors import UsageError
from importdiag.model.progress import Listener, Progress
from importdiag.model.recording import Recording
from importdiag.model.report import Report
from importdiag.model.target import Settings, Streams, SyscallMode, Target

# `--syscalls auto` adds at most ten seconds: this long to trace, and this long to read the trace.
TRACE_LIMIT_S, READ_LIMIT_S = 5.0, 3.0


def profile(
    *modules: str,
    code: str | None = None,
    command: Sequence[str | os.PathLike[str]] | None = None,
    python: str | os.PathLike[str] | None = None,
    on_event: Listener | None = None,
    runs: int = 1,
    timeout: float | None = None,
    native: bool = True,
    syscalls: SyscallMode = "auto",
    cold: bool = False,
    until: str | None = None,
    until_port: int | None = None,
    output: Streams = "inherit",
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str | None] | None = None,
) -> Report:
    """Measures modules, a statement or a command in a new process.

    A target that fails still gives a report: see its `status`. Wrong arguments raise UsageError.
    `on_event` is called while the target runs. `env` adds to the environment; None removes.
    """
    if isinstance(command, str):
        raise UsageError("command is a list of words, not one string")
    for name, kinds, values in (
        ("a module", (str,), modules),
        ("code and until", (str, NoneType), (code, until)),
        ("a word of command", (str, os.PathLike), command or ()),
        ("python and cwd", (str, os.PathLike, NoneType), (python, cwd)),
        ("a value of env", (str, NoneType), (env or {}).values()),
        ("runs", (int,), (runs,)),
        ("until_port", (int, NoneType), (until_port,)),
        ("timeout", (int, float, NoneType), (timeout,)),
    ):
        for value in (value for value in values if not isinstance(value, kinds)):
            raise UsageError(f"{name} must be {kinds[0].__name__}, not {type(value).__name__}")
    target = Target(list(modules), code, [os.fspath(word) for word in command or ()])
    settings = Settings(
        python=None if python is None else os.fspath(python),
        runs=runs,
        timeout=timeout,
        native=native,
        syscalls=syscalls,
        cold=cold,
        until_text=until,
        until_port=until_port,
        streams=output,
        folder=None if cwd is None else os.fspath(cwd),
        environment=env or {},
    )
    return measure(target, settings, Audience(on_event))


def measure(target: Target, settings: Settings, audience: Audience | None = None) -> Report:
    target.validate()
    settings.validate(target)
    with putting_off_interrupt() as interrupt:
        return _Measurement(target, settings, audience or Audience(), interrupt).report()


class _Measurement:
    def __init__(
        self, target: Target, settings: Settings, audience: Audience, interrupt: Event
    ) -> None:
        self.target, self.settings, self.audience = target, settings, audience
        self.interrupt = interrupt
        self.notes: list[str] = []

    def report(self) -> Report:
        files_to_evict = self._files_to_evict() if self.settings.cold else set()
        reports: list[Report] = []
        # Kept only where a trace may follow, which means analysing the run again.
        to_trace: dict[int, Recording] = {}
        for position in range(self.settings.runs):
            if self.settings.runs > 1:
                self._announce(f"run {position + 1} of {self.settings.runs}")
            page_cache.evict(files_to_evict)
            if self.interrupt.is_set():
                break
            report, recording = self._run_once()
            reports.append(report)
            if recording:
                to_trace[position] = recording
            if report.status != "ok":
                break

        if not reports:
            raise KeyboardInterrupt
        runs = [report.runs[0] for report in reports]
        position = median_position(runs)
        report = reports[position]
        wants_trace = position in to_trace and not self.interrupt.is_set()
        if wants_trace and (trace := self._trace_second_run()):
            report = analyse(to_trace[position], trace).report
        report = with_runs(report, reports[0], runs, position)
        report.notes += self.notes
        report.candidates = count_candidates(report, plain_environment(self.settings.environment))
        report.environment = describe_environment(report, self.settings)
        report.tool_version, report.host = __version__, platform.node()
        if self.interrupt.is_set() and report.status == "ok":
            report.status = "interrupted"
            report.notes.append("Ctrl-C came after this run had ended, so the run is whole.")
        return report

    def _announce(self, name: str) -> None:
        if self.audience.listener:
            with suppress(Exception, SystemExit):  # It is reported if it raises during a run.
                self.audience.listener(Progress("run", name))

    def _run_once(self) -> tuple[Report, Recording | None]:
        """Also returns the recording if its system calls are worth tracing."""
        with workspace() as folder:
            recording = record(self.target, self.settings, folder, self.audience)
            burst = summarise_trace(recording.burst, "burst") if recording.burst else None
        report, unexplained_ms = analyse(recording, burst)
        if self.settings.syscalls == "on" and report.status != "interrupted":
            return report, recording
        if burst or not is_worth_showing(unexplained_ms, report.wall_ms) or report.status != "ok":
            return report, None
        if self.settings.syscalls == "auto" and not self.target.command:
            return report, recording
        report.notes.append(
            "Some time in the kernel is not fully explained. --syscalls on runs the target again, "
            "under strace."
        )
        return report, None

    def _trace_second_run(self) -> TraceSummary | None:
        if obstacle := tracing.why_strace_cannot_run():
            self.notes.append(f"System calls were not traced: {obstacle}.")
            return None
        self._announce("tracing system calls")
        is_bounded = self.settings.syscalls == "auto"
        limit = min(self.settings.timeout or TRACE_LIMIT_S, TRACE_LIMIT_S)
        timeout = limit if is_bounded else self.settings.timeout
        settings = replace(self.settings, streams="discard", timeout=timeout)
        with workspace() as folder:
            recording = record(
                self.target, settings, folder, Audience(), tracing.strace_wrapper(folder)
            )
            if recording.status == "interrupted":
                self.interrupt.set()
            is_complete = recording.status not in ("timeout", "interrupted")
            trace = tracing.read_trace(
                folder, recording.processes[0], is_complete, READ_LIMIT_S if is_bounded else None
            )
            summary = summarise_trace(trace, "rerun")
        cut = (
            ""
            if summary.syscalls.complete
            else " It was cut short, so its counts are lower bounds."
        )
        self.notes.append(f"System calls come from a second run under strace; times do not.{cut}")
        return summary

    def _files_to_evict(self) -> set[str]:
        page_cache.require_eviction()
        self._announce("finding the target's files")
        with workspace() as folder:
            quiet = replace(self.settings, streams="discard", syscalls="off")
            recording = record(self.target, quiet, folder, self.audience)
        if recording.status == "interrupted":
            raise KeyboardInterrupt
        self.notes.append(
            "--cold ran the target once to find its modules and libraries, then evicted them. "
            "Folders, data files and pages that another process maps stayed in memory."
        )
        return page_cache.files_used(recording)
