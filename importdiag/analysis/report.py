"""Makes the report of one recorded run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from importdiag.analysis.case import Case
from importdiag.analysis.events import timeline_events
from importdiag.analysis.findings import diagnose, findings_of_run
from importdiag.analysis.gaps import gaps_in
from importdiag.analysis.libraries import library_rows
from importdiag.analysis.module_names import ModuleNames
from importdiag.analysis.notes import notes_on
from importdiag.analysis.own_code import OwnCode, unmatched_own
from importdiag.analysis.sources import Sources
from importdiag.analysis.storage.kits import kit_use_of
from importdiag.analysis.storage.requests import storage_of
from importdiag.analysis.thread_rows import thread_rows
from importdiag.analysis.timeline.import_hooks import hooked_time
from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.memory import growth_by_import
from importdiag.analysis.timeline.sighted_walks import sighted_walks
from importdiag.analysis.timeline.slices import (
    Slice,
    ledger_of,
    program_start,
    to_ms,
)
from importdiag.analysis.timeline.walks import book_walks, find_walks
from importdiag.analysis.tree.breakdown import Breakdown, Explained
from importdiag.analysis.tree.building import tree_of
from importdiag.analysis.tree.call_names import call_name
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.own_lines import OwnLines
from importdiag.analysis.unexplained import unexplained_kernel_ms
from importdiag.analysis.waits.focus import awaited_children, focus_of
from importdiag.analysis.waits.graph import Graph
from importdiag.analysis.waits.path import slow_path
from importdiag.analysis.waits.subtrees import add_childrens_rows
from importdiag.analysis.waits.uv_helpers import program_behind_uv
from importdiag.model.paths import absolute_path
from importdiag.model.recording import ImportSpan, ProcessRecording, Recording
from importdiag.model.report import (
    Collectors,
    Import,
    Interpreter,
    MemoryReading,
    Process,
    Report,
    Run,
    TargetError,
    Window,
)
from importdiag.model.source_facts import SourceFiles
from importdiag.model.storage import Storage
from importdiag.model.units import to_mb

# What writing one record costs the target, as measured by the benchmarks.
RECORD_COST_NS = 5000
MOST_MEMORY_READINGS = 200


class Analysis(NamedTuple):
    report: Report
    # Time in the kernel that tracing the system calls could explain.
    unexplained_kernel_ms: float


def analyse(recording: Recording, files: SourceFiles | None = None) -> Analysis:
    """What it draws from `files` is added to the recording, so a replay needs none."""
    main, *others = recording.processes
    graph = Graph(recording, Sources(recording.machine, files))
    cases: dict[int, Case] = {}
    storage = storage_of(recording)
    for process in (main, *(process for process in others if process.is_python)):
        cases[process.pid] = _open_case(graph, process, cases, storage)
    # Children first, as a wait for one leads on into its findings and its rows.
    judged = {pid: _judge(case) for pid, case in reversed(cases.items())}
    analysis = _analysis(recording, cases[main.pid], [judged[pid] for pid in cases])
    analysis.report.focus = focus_of(cases, judged, (program_behind_uv(recording) or main).pid)
    return analysis


def _judge(case: Case) -> Process:
    process = _describe(case)
    explained: list[Explained] = []
    if case.process.is_instrumented or case.process.has_hooks:
        explained, process.minor_findings = diagnose(case)
    process.findings = [each.finding for each in explained]
    breakdown = _breakdown(case, explained)
    breakdown.add_to(process)
    if len(case.cases) > 1:
        case.finding_of = {piece: each.finding for each in explained for piece in each.pieces}
        case.row_of = {piece: row for row, pieces in breakdown.parts for piece in pieces}
        add_childrens_rows(case)
    return process


def _analysis(recording: Recording, case: Case, processes: list[Process]) -> Analysis:
    main, unmatched = case.process, unmatched_own(recording)
    first = processes[0]
    report = Report(
        status=recording.status,
        wall_ms=first.wall_ms,
        ledger=first.ledger,
        findings=findings_of_run(processes),
        processes=processes,
        notes=[
            *recording.notes,
            *notes_on(recording, processes, case.graph.roles),
            *(f"{text}." for text in unmatched),
        ],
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
            main.has_looks,
        ),
        observer_ms=None if main.is_seen_from_outside else _observer_ms(main, first),
        importtime_log=list(map(str, main.importtime)),
        rank=main.rank,
        unmatched_own=unmatched,
        until_text=recording.until_text,
        until_port=recording.until_port,
        until_ok=recording.until_ok,
        python_option=recording.python_option,
        gaps=gaps_in(recording),
        shell=recording.machine.shell,
        storage=case.storage,
        kit=kit_use_of(recording),
    )
    if main.is_seen_from_outside:
        report.window = Window(to_ms(main.start - recording.launched), not main.threads_at_stop)
    return Analysis(report, unexplained_kernel_ms(main, case.timeline, case.walks))


def _open_case(
    graph: Graph, process: ProcessRecording, cases: Mapping[int, Case], storage: Storage | None
) -> Case:
    recording, threads = graph.recording, graph.threads(process.pid)
    imports, timeline = ImportTree(threads.spans), slow_path(graph, process)
    trace = recording.trace if process is recording.processes[0] else None
    if process.is_seen_from_outside:
        walks = list(sighted_walks(process, imports, timeline))
    else:
        walks = find_walks(process, imports, timeline, trace)
    book_walks(walks)
    modules = ModuleNames(process)
    own = OwnCode(recording, process, modules)
    return Case(
        recording,
        process,
        graph,
        threads,
        imports,
        modules,
        timeline,
        walks=walks,
        own=own,
        tree=tree_of(process, imports, modules, own, timeline),
        sources=graph.sources,
        hooked=hooked_time(process, imports, modules, timeline, threads.wrappers),
        cases=cases,
        storage=storage,
    )


def _describe(case: Case) -> Process:
    """The caller adds the findings and the breakdown."""
    recording, process = case.recording, case.process
    lines, role = OwnLines(case), case.graph.roles[process.pid]
    origin, slices = recording.processes[0].start, _slices_of_each_thread(case)
    at_work = {piece.thread for piece in (*slices, *case.timeline)}
    begun = program_start(process)
    step = len(process.memory) // MOST_MEMORY_READINGS + 1
    return Process(
        pid=process.pid,
        role=role.name,
        wall_ms=to_ms(process.end - process.start),
        imports=_import_rows(case, slices, lines),
        libraries=library_rows(process, case.imports, slices, recording.machine),
        ledger=ledger_of(case.timeline),
        parent_pid=process.parent_pid,
        command=process.command,
        instrumented=process.is_instrumented,
        folder=process.folder,
        script=process.script and absolute_path(process.script, process.folder),
        search_path=list(process.search_path),
        start_ms=to_ms(process.start - origin),
        start_up_ms=to_ms(begun - process.start) if process.has_probe else None,
        program_ms=to_ms((process.finished or process.end) - begun) if process.has_probe else None,
        events=timeline_events(case, origin),
        memory=[
            MemoryReading(to_ms(time - origin), round(to_mb(resident), 1))
            for time, resident in process.memory[::step]
        ],
        threads=thread_rows(case),
        role_kind=role.kind,
        role_number=role.number,
        own=case.own.described,
        lines=lines.rows,
        rank_is_local=role.is_local,
        job_size=process.job_size,
        exit_code=process.exit_code,
        awaited=awaited_children(case),
        thread_names={it: process.thread_name(it) for it in process.threads if it in at_work},
        private_mb=None if process.most_private is None else round(to_mb(process.most_private), 1),
    )


def _breakdown(case: Case, explained: Sequence[Explained]) -> Breakdown:
    def name_function(line: Node) -> str:
        return case.function_name(line.frame) if line.frame else ""

    return Breakdown(
        case.tree,
        case.timeline,
        explained,
        partial(call_name, case),
        name_function,
        case.imports.index,
        origin=case.recording.processes[0].start,
        own=case.own.described,
    )


def _slices_of_each_thread(case: Case) -> list[Slice]:
    """For the rows of imports and libraries. An import that waits for a thread takes its causes."""
    process, main = case.process, case.process.main_thread
    others = {span.thread for span in process.spans} - {main}
    slices = [piece for thread in sorted(others) for piece in case.threads.timeline(thread)]
    if any(piece.thread != main and not piece.waiter for piece in case.timeline):
        # With --until, the timeline has left the main thread.
        return [*case.threads.timeline(main), *slices]
    for piece in case.timeline:
        waiter = piece.waiter
        slices.append(replace(piece, owner=waiter.owner, phase=waiter.phase) if waiter else piece)
    return slices


def _import_rows(case: Case, slices: Sequence[Slice], lines: OwnLines) -> list[Import]:
    rows = case.imports.rows(case.process, slices, case.recording.processes[0].start)
    growth = growth_by_import(case.process, case.imports)
    for row, span in zip(rows, case.imports.spans, strict=True):
        if own := case.tree.imports[span].own_line:
            row.line_index = lines.positions.get(own.place)
        if span in growth:
            row.memory_mb, row.private_mb = growth[span]
    lines.add_memory(rows)
    for piece, hooked in case.hooked.items():
        # What a hook imports for itself has rows of its own.
        if piece.owner and hooked.module in (piece.owner, piece.stack_owner):
            row = rows[case.imports.index[piece.owner]]
            row.hook, row.hook_ms = hooked.package, round(row.hook_ms + to_ms(piece.length), 3)
    return rows


def _error_of(case: Case) -> TargetError | None:
    """Adds the innermost import that the error came out of, or that the crash cut short."""
    error, status = case.process.error, case.recording.status
    if error is None or status not in ("failed", "crashed"):
        return case.recording.unanswered and replace(case.recording.unanswered)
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
