"""What failed before a hang. A wait is often for something that has died, or never began."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.waits.activity import is_in, meets_other_ranks
from importdiag.analysis.waits.roles import endings_of
from importdiag.analysis.waits.stay import Stay
from importdiag.model.paths import basename
from importdiag.model.recording import MILLISECOND, ImportSpan, LibrarySpan, ProcessRecording
from importdiag.model.report import RoleKind

# Optional imports and libraries fail all the time, so only one this near the halt counts.
JUST_BEFORE = 250 * MILLISECOND
MOST_NAMED = 3


def failures_before(case: Case, stay: Stay) -> list[str]:
    last = stay.pieces[-1]
    # A call may work for a while before it fails, and the stay is then the whole of it.
    loads = _of_loads(case, last.thread, stay.module, stay.pieces[0].start)
    lost = _processes_lost(case, stay)
    ended = (f"Before that, {it}." for it in endings_of(lost, case.graph.roles))
    found = [*ended, *_of_threads(case, stay), *loads]
    more = [f"And {len(found) - MOST_NAMED:,} more."] * (len(found) > MOST_NAMED)
    return [*found[:MOST_NAMED], *more]


def ranks_waiting_for(case: Case) -> list[str]:
    """Those that are at a meeting point, which this rank has not come to."""
    graph, chains = case.graph, case.graph.chains
    ranks = [pid for pid, role in graph.roles.items() if role.kind == RoleKind.RANK]
    alive = (pid for pid in ranks if graph.was_stopped(case.recording.by_pid[pid]))
    there = [
        pid for pid in alive if meets_other_ranks(chains.state(graph.threads(pid).party()).stack)
    ]
    if case.process.pid not in ranks or case.process.pid in there or not there:
        return []
    names = ", ".join(graph.roles[pid].name for pid in there[:MOST_NAMED])
    more = f" and {len(there) - MOST_NAMED:,} more" * (len(there) > MOST_NAMED)
    return [f"Waiting for it in torch.distributed: {names}{more}."]


def _processes_lost(case: Case, stay: Stay) -> Iterator[ProcessRecording]:
    """Its children, and its fellow workers or ranks. A rank is missed even if it left in order."""
    graph, roles = case.graph, case.graph.roles
    is_rank = roles[case.process.pid].kind == RoleKind.RANK
    for process in case.recording.processes:
        role = roles.get(process.pid)
        is_peer = is_rank and role is not None and role.kind == RoleKind.RANK
        # Tools fail all the time, as git does outside a repository.
        is_telling = role or process.start >= stay.pieces[0].start
        has_failed = process.error or (is_telling and (process.exit_code or 0) > 0)
        # Without the hooks the code is not seen, but a pool's worker should have stayed.
        is_a_pools = process.worker and process.worker.function == "multiprocessing.pool.worker"
        has_vanished = is_a_pools and process.exit_code is None and not process.finished
        is_a_fellow = process.worker and process.parent_pid == case.process.parent_pid
        is_related = is_peer or is_a_fellow or process in graph.descendants(case.process)
        is_missed = has_failed or has_vanished or is_peer
        if is_related and is_missed and process.end < case.process.end:
            yield process


def _of_threads(case: Case, stay: Stay) -> Iterator[str]:
    """One that has caught its error shows only by having ended while the wait went on."""
    last, since = stay.pieces[-1], stay.pieces[0].start - JUST_BEFORE
    is_for_a_signal = (
        last.blocked and is_in(last.blocked.stack, ["threading.wait"]) and not last.child
    )
    threads = case.process.threads
    ended = [it for it, its in threads.items() if (its.finished or since) > since and not its.error]
    if ended and is_for_a_signal:
        more = f" and {len(ended) - 1:,} more" * bool(ended[1:])
        yield f"Meanwhile, thread {case.process.thread_name(ended[0])}{more} ended."
    for thread, its in threads.items():
        if error := its.error:
            place = f" at {case.place(error.file, error.line)}" if error.file and error.line else ""
            name = case.process.thread_name(thread)
            yield f"Before that, thread {name} ended with {error.type}{place}."
        if error or (is_for_a_signal and thread in ended[:MOST_NAMED]):
            yield from _of_loads(case, thread, None, its.finished or its.start)


def _of_loads(case: Case, thread: int, module: ImportSpan | None, halted: int) -> Iterator[str]:
    """In the module where that thread halted."""
    loaded, since = {basename(it.path) for it in case.process.libraries}, halted - JUST_BEFORE
    recent = [it for it in case.process.spans if it.thread == thread and it.end >= since]
    searches = (it for it in recent if isinstance(it, LibrarySpan) and it.kind == "search")
    for span in list(searches)[-1:]:
        is_here = case.imports.running_at(span.thread, span.start) is module
        if is_here and basename(span.name) not in loaded:
            yield f"Just before, the library {span.name} could not be loaded."
    imports = (it for it in case.imports.spans if it.thread == thread and it.ended)
    failed = max(imports, key=lambda span: span.end, default=None)
    if isinstance(failed, ImportSpan) and failed.error and failed.end >= since:
        asker = next(iter(failed.asked_by), None)
        if case.imports.parents[failed] is module and asker and not standard_module(asker.file):
            place = case.place(asker.file, asker.line)
            tries = sum(it.name == failed.name and it.end >= since for it in case.imports.spans)
            lead, times = ("The", f" {tries:,} times") if tries > 1 else ("Just before, the", "")
            yield f"{lead} import of {failed.name} at {place} failed{times} with {failed.error}."
