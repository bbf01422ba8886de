"""Connects capture to analysis: runs a target as often as asked, and makes its report.

Analysis is imported only once the target has run, so that nothing delays the launch.
"""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Event
from types import NoneType
from typing import TYPE_CHECKING, Literal

from importdiag import __version__
from importdiag.capture.host.capabilities import capabilities
from importdiag.capture.host.machine import name_tables
from importdiag.capture.host.own_names import own_names
from importdiag.capture.launch import page_cache
from importdiag.capture.launch.interpreter import with_environment_first
from importdiag.capture.launch.repeated_input import RepeatedInput
from importdiag.capture.launch.signals import putting_off_interrupt
from importdiag.capture.launch.workspace import plain_environment, workspace
from importdiag.capture.run import Audience, record
from importdiag.capture.watch import tracing
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError
from importdiag.model.kinds import is_worth_showing
from importdiag.model.progress import Listener, Progress
from importdiag.model.recording import Masker, Measurement, Recording, Trace, TraceSummary
from importdiag.model.report import Report
from importdiag.model.target import Settings, Streams, SyscallMode, Target

if TYPE_CHECKING:
    from importdiag.analysis.report import Analysis

log = logging.getLogger(__name__)

Keeper = Callable[[Measurement], None]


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
    until_ok: str | None = None,
    output: Streams = "inherit",
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str | None] | None = None,
    own: Sequence[str | os.PathLike[str]] = (),
    pid: int | None = None,
) -> Report:
    """Measures modules, a statement or a command in a new process, or watches a running one.

    A target that fails still gives a report: see its `status`. Wrong arguments raise UsageError.
    `on_event` is called while the target runs. `env` adds to the environment; None removes.
    `own` names the packages or folders that are the user's; one that matches nothing gets a note.
    """
    if isinstance(command, str):
        raise UsageError("command is a list of words, not one string")
    if isinstance(own, str):
        raise UsageError("own is a list of names, not one string")
    for name, kinds, values in (
        ("a name in own", (str, os.PathLike), own),
        ("a module", (str,), modules),
        ("code, until and until_ok", (str, NoneType), (code, until, until_ok)),
        ("a word of command", (str, os.PathLike), command or ()),
        ("python and cwd", (str, os.PathLike, NoneType), (python, cwd)),
        ("a value of env", (str, NoneType), (env or {}).values()),
        ("runs", (int,), (runs,)),
        ("until_port", (int, NoneType), (until_port,)),
        ("pid", (int, NoneType), (pid,)),
        ("timeout", (int, float, NoneType), (timeout,)),
    ):
        for value in (value for value in values if not isinstance(value, kinds)):
            raise UsageError(f"{name} must be {kinds[0].__name__}, not {type(value).__name__}")
    target = Target(list(modules), code, [os.fspath(word) for word in command or ()], pid)
    settings = Settings(
        python=None if python is None else os.fspath(python),
        runs=runs,
        timeout=timeout,
        native=native,
        syscalls=syscalls,
        cold=cold,
        until_text=until,
        until_port=until_port,
        until_ok=until_ok,
        streams=output,
        folder=None if cwd is None else os.fspath(cwd),
        environment=env or {},
        own=own_names([os.fspath(name) for name in own], None if cwd is None else os.fspath(cwd)),
    )
    return measure(target, settings, Audience(on_event, RepeatedInput(is_repeated(settings))))


def is_repeated(settings: Settings) -> bool:
    """Whether the user has asked for more than one run."""
    return settings.runs > 1 or settings.cold or settings.syscalls == "on"


def measure(
    target: Target,
    settings: Settings,
    audience: Audience | None = None,
    keep: Keeper | None = None,
    mask: Masker | None = None,
) -> Report:
    """`keep` is given what was recorded, even if analysing it fails. `mask` may change each
    recording before it is analysed."""
    target.validate()
    settings.validate(target)
    settings = with_environment_first(target, settings)
    with putting_off_interrupt() as interrupt:
        if target.pid is not None:
            return _watch(target, settings, interrupt, keep, mask)
        series = _Series(target, settings, audience or Audience(), interrupt, bool(keep), mask)
        try:
            return series.report()
        finally:
            if keep and series.measurement:
                keep(series.measurement)


def _watch(
    target: Target, settings: Settings, interrupt: Event, keep: Keeper | None, mask: Masker | None
) -> Report:
    from importdiag.capture.running.access import require_watchable

    facts = require_watchable(target.pid or 0)
    # A window needs ctypes, which has only just been found to be there.
    from importdiag.analysis.runs import whole_report
    from importdiag.capture.host.environment import describe_environment
    from importdiag.capture.running.proc_facts import variables_of
    from importdiag.capture.running.window import record_window

    variables = variables_of(facts.leader)
    recording = record_window(target, settings, facts.started, interrupt)
    measurement = Measurement(recording, host=socket.gethostname(), tool_version=__version__)
    if keep:
        keep(measurement)
    if mask:
        mask(recording)
    report = analyse(recording).report
    measurement.environment = describe_environment(report, variables, not recording.machine.root)
    return replace(whole_report(report, report, measurement), tool_version=__version__)


def analyse(recording: Recording) -> Analysis:
    """What the verdict draws from source files is added to the recording."""
    from importdiag.analysis import report
    from importdiag.capture.source.answers import SourceReader

    return report.analyse(recording, SourceReader(recording))


def _summary_of(trace: Trace, source: Literal["rerun", "burst"]) -> TraceSummary:
    from importdiag.analysis.syscalls import summarise_trace

    return summarise_trace(trace, source)


def _add_trace(recording: Recording, trace: TraceSummary) -> None:
    calls = sum(group.calls for group in trace.syscalls.by_module)
    log.info("strace: %d calls in the busiest modules, %d walks", calls, len(trace.walks))
    recording.trace = trace
    if trace.walks:
        recording.machine.name_tables |= name_tables(recording.processes, trace.walks)


@dataclass
class _AnalysedRun:
    report: Report
    recording: Recording | None
    is_unexplained: bool


class _Series:
    def __init__(
        self,
        target: Target,
        settings: Settings,
        audience: Audience,
        interrupt: Event,
        keeps_all: bool,
        mask: Masker | None,
    ) -> None:
        self.target, self.settings, self.audience = target, settings, audience
        self.interrupt, self.keeps_all, self.mask = interrupt, keeps_all, mask
        self.notes: list[str] = []
        # Of the latest run, until it is known which one the report describes.
        self.measurement: Measurement | None = None

    def report(self) -> Report:
        runs = self._run_all()
        from importdiag.analysis.runs import median_position, whole_report
        from importdiag.fixes.candidates import count_candidates

        listed = [run.report.runs[0] for run in runs]
        position = median_position(listed)
        first, described = runs[0], runs[position]
        measurement = self.measurement
        assert measurement, "a run has been made"
        measurement.runs = [replace(run, described=at == position) for at, run in enumerate(listed)]
        wants_trace = self.settings.syscalls == "on" and described.report.status != "interrupted"
        if described.is_unexplained and not wants_trace:
            obstacle = capabilities().no_strace
            self.notes.append(
                "Some time in the kernel is not fully explained. --syscalls on runs the target "
                f"again, under strace{f', but {obstacle}' if obstacle else ''}."
            )
        if recording := described.recording:
            measurement.described = recording
            measurement.first = first.recording if position else None
            if (
                wants_trace
                and not self.interrupt.is_set()
                and (trace := self._trace_again(recording))
            ):
                _add_trace(recording, trace)
                described.report = analyse(recording).report
        variables = plain_environment(self.settings.environment)
        if self.settings.describes_environment:
            from importdiag.capture.host.environment import describe_environment

            measurement.environment = describe_environment(described.report, variables)
        measurement.was_interrupted = self.interrupt.is_set()
        report = whole_report(described.report, first.report, measurement)
        report.candidates = count_candidates(report, variables)
        report.tool_version = __version__
        return report

    def _run_all(self) -> list[_AnalysedRun]:
        files_to_evict = self._files_to_evict() if self.settings.cold else set()
        runs: list[_AnalysedRun] = []
        for position in range(self.settings.runs):
            if runs and not self._can_run_again():
                break
            if self.settings.runs > 1:
                self._announce(f"run {position + 1} of {self.settings.runs}")
            if files_to_evict:
                log.info("evicted %d files from the page cache", page_cache.evict(files_to_evict))
            if self.interrupt.is_set():
                break
            runs.append(self._run_once())
            if runs[-1].report.status != "ok":
                break
        if not runs:
            raise KeyboardInterrupt
        return runs

    def _can_run_again(self) -> bool:
        if obstacle := self.audience.input and self.audience.input.obstacle:
            self.notes.append(f"The target was not run again, as {obstacle}.")
        return not obstacle

    def _announce(self, name: str) -> None:
        if self.audience.listener:
            with suppress(Exception, SystemExit):  # It is reported if it raises during a run.
                self.audience.listener(Progress("run", name))

    def _run_once(self) -> _AnalysedRun:
        with workspace() as folder:
            recording = record(self.target, self.settings, folder, self.audience)
            self.measurement = Measurement(
                recording, notes=self.notes, host=socket.gethostname(), tool_version=__version__
            )
            if burst := tracing.read_burst(folder, recording):
                _add_trace(recording, _summary_of(burst, "burst"))
        if self.mask:
            self.mask(recording)
        report, unexplained_ms = analyse(recording)
        log.info("%.1f ms in the kernel or blocked are not explained", unexplained_ms)
        is_unexplained = (
            report.status == "ok"
            and not recording.trace
            and recording.machine.platform == "linux"
            and is_worth_showing(unexplained_ms, report.wall_ms)
        )
        # A recording is several times the size of its report, so it is let go if it can be.
        is_needed = self.settings.syscalls == "on" or self.keeps_all
        return _AnalysedRun(report, recording if is_needed else None, is_unexplained)

    def _trace_again(self, measured: Recording) -> TraceSummary | None:
        if obstacle := tracing.why_strace_cannot_run():
            log.info("strace cannot run: %s", obstacle)
            self.notes.append(f"System calls were not traced: {obstacle}.")
            return None
        if not self._can_run_again():
            return None
        log.info("running the target again, under strace")
        self._announce("tracing system calls")
        environment = tracing.traceable(self.settings.environment)
        settings = replace(self.settings, streams="discard", environment=environment)
        audience = replace(self.audience, listener=None)
        with workspace() as folder:
            wrapper = tracing.strace_wrapper(folder)
            recording = record(self.target, settings, folder, audience, wrapper)
            if recording.status == "interrupted":
                self.interrupt.set()
            is_complete = recording.status not in ("timeout", "interrupted")
            trace = tracing.read_trace(folder, recording.processes[0], is_complete)
            summary = _summary_of(trace, "rerun")
        cut = ""
        if not summary.syscalls.complete:
            cut = " It was cut short, so its counts are lower bounds."
        elif measured.status == "ok" != recording.status:
            cut = " That run failed, so it may not have done the same."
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
        if obstacle := self.audience.input and self.audience.input.obstacle:
            raise UsageError(f"--cold has run the target once and cannot again, as {obstacle}")
        self.notes.append(
            "--cold ran the target once to find its modules and libraries, then evicted them. "
            "Folders, data files and pages that another process maps stayed in memory."
        )
        return page_cache.files_used(recording)
