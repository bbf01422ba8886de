"""Makes the report of one recorded run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from importdiag.analysis.case import Case
from importdiag.analysis.events import timeline_events
from importdiag.analysis.findings import diagnose, findings_of_run
from importdiag.analysis.ledger.import_tree import ImportTree
from importdiag.analysis.ledger.nesting import with_packages_first
from importdiag.analysis.ledger.timeline import build_timeline, ledger_of, program_start, to_ms
from importdiag.analysis.ledger.walks import find_walks
from importdiag.analysis.libraries import library_rows
from importdiag.analysis.module_names import ModuleNames
from importdiag.analysis.notes import notes_on
from importdiag.analysis.roles import MAIN, role_of
from importdiag.analysis.rules.hang import thread_rows
from importdiag.analysis.syscalls import unexplained_kernel_ms
from importdiag.model.paths import absolute_path
from importdiag.model.recording import ImportSpan, ProcessRecording, Recording, Span, TraceSummary
from importdiag.model.report import (
    Collectors,
    Interpreter,
    MemoryReading,
    Process,
    Report,
    Run,
    TargetError,
)

# What writing one record costs the target, as measured by the benchmarks.
RECORD_COST_NS = 5000
MOST_MEMORY_READINGS = 200


class Analysis(NamedTuple):
    report: Report
    # Time in the kernel that tracing the system calls could explain.
    unexplained_kernel_ms: float


def analyse(recording: Recording) -> Analysis:
    main, *others = recording.processes
    pythons = [process for process in others if process.is_python]
    described: dict[int, Process] = {}
    # Children first, as a parent that waits for one gives the child's own cause as evidence.
    for process in reversed(pythons):
        described[process.pid] = _describe(_open_case(recording, process, described, None))
    case = _open_case(recording, main, described, recording.trace)
    processes = [_describe(case), *(described[process.pid] for process in pythons)]

    first = processes[0]
    report = Report(
        status=recording.status,
        wall_ms=first.wall_ms,
        ledger=first.ledger,
        findings=findings_of_run(processes),
        processes=processes,
        notes=[*recording.notes, *notes_on(recording, processes)],
        target=recording.target,
        python=Interpreter(main.executable, main.python_version),
        exit_code=recording.exit_code,
        error=_error_of(case),
        runs=[Run(first.wall_ms, recording.status, first.program_ms, described=True)],
        syscalls=recording.trace.syscalls if recording.trace else None,
        collectors=Collectors(
            main.has_probe,
            bool(main.importtime),
            main.has_hooks,
            main.has_stacks,
            recording.sees_blocked_calls,
        ),
        observer_ms=_observer_ms(main, first),
        importtime_log=list(map(str, main.importtime)),
        rank=main.rank,
    )
    return Analysis(report, unexplained_kernel_ms(main, case.timeline, case.walks))


def _open_case(
    recording: Recording,
    process: ProcessRecording,
    others: Mapping[int, Process],
    trace: TraceSummary | None,
) -> Case:
    by_thread: dict[int, list[Span]] = defaultdict(list, {process.main_thread: []})
    for span in process.spans:
        by_thread[span.thread].append(span)
    spans = {thread: with_packages_first(its_spans) for thread, its_spans in by_thread.items()}
    timelines = {thread: build_timeline(process, thread, spans[thread]) for thread in spans}
    timeline, imports = timelines.pop(process.main_thread), ImportTree(spans)
    walks = find_walks(process, imports, timeline, trace)
    case = Case(
        recording, process, imports, ModuleNames(process), timeline, timeline, walks, others
    )
    case.in_other_threads = [each for slices in timelines.values() for each in slices]
    return case


def _describe(case: Case) -> Process:
    recording, process = case.recording, case.process
    origin, is_main = recording.processes[0].start, process is recording.processes[0]
    role = MAIN if is_main else role_of(process, recording.by_pid.get(process.parent_pid))
    shown, minor = diagnose(case) if process.has_probe or process.has_hooks else ([], [])
    slices = [*case.timeline, *case.in_other_threads]
    begun = program_start(process)
    step = len(process.memory) // MOST_MEMORY_READINGS + 1
    return Process(
        pid=process.pid,
        role=role.name,
        wall_ms=to_ms(process.end - process.start),
        imports=case.imports.rows(process, slices, origin),
        libraries=library_rows(process, case.imports, slices, recording.machine),
        ledger=ledger_of(case.timeline),
        findings=shown,
        minor_findings=minor,
        parent_pid=process.parent_pid,
        command=process.command,
        instrumented=process.has_probe,
        folder=process.folder,
        script=process.script and absolute_path(process.script, process.folder),
        search_path=list(process.search_path),
        start_ms=to_ms(process.start - origin),
        start_up_ms=to_ms(begun - process.start) if process.has_probe else None,
        program_ms=to_ms((process.finished or process.end) - begun) if process.has_probe else None,
        events=timeline_events(case, origin),
        memory=[
            MemoryReading(to_ms(time - origin), round(resident / 2**20, 1))
            for time, resident in process.memory[::step]
        ],
        threads=thread_rows(case),
        role_kind=role.kind,
        role_number=role.number,
    )


def _error_of(case: Case) -> TargetError | None:
    """Adds the innermost import that the error came out of, or that the crash cut short."""
    error, status = case.process.error, case.recording.status
    if error is None or status not in ("failed", "crashed"):
        return None
    last: ImportSpan | None = None
    for span in case.imports.spans:
        was_ended_by_it = span.error == error.type if status == "failed" else not span.ended
        if was_ended_by_it and span.thread == case.process.main_thread:
            parent = case.imports.parents[span]
            last = (
                span
                if parent is None or parent is last or parent in case.imports.chain(last)
                else last
            )
    return replace(error, module=last.name if last else None)


def _observer_ms(process: ProcessRecording, described: Process) -> float:
    measured = sum(row.ms for row in described.ledger if row.cause == "observer")
    return round(measured + to_ms(process.sampling_cost + RECORD_COST_NS * process.record_count), 3)
