"""Puts a chain of waits into words: each party's line, what it holds and what it wants."""

from __future__ import annotations

from dataclasses import replace
from itertools import count, takewhile

from importdiag.analysis.case import Case
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.thread_rows import frame_name
from importdiag.analysis.waits.chains import Chain
from importdiag.analysis.waits.edges import Edge, Party
from importdiag.analysis.waits.roles import program_of
from importdiag.model.blocking import WRITES, describe_blocked
from importdiag.model.recording import Blocked
from importdiag.model.report import RoleKind, Wait
from importdiag.model.stack import LOADER

MOST_CANDIDATES, LONGEST_NAME, FRAMES_OF_A_PLACE = 8, 32, 4
LOADERS_LOCK = "the loader's lock"
WAITS_FOR = {
    "thread": "waits for {} to end",
    "future": "waits for a task in {}",
    "pipe": "waits for {} to write to a pipe",
    "socket": "waits for an answer from {}",
}


def party_name(case: Case, party: Party) -> str:
    """A thread of the process at hand goes by its own name, and any other by its process's role."""
    process, role = case.recording.by_pid.get(party.pid), case.graph.roles.get(party.pid)
    if not (process and role):
        return program_of(" ".join(process.command if process else ())) or f"process {party.pid}"
    name = role.name if len(role.name) <= LONGEST_NAME else f"child {party.pid}"
    thread = process.thread_name(party.thread)
    thread = f"thread {thread}" if thread == str(party.thread) else thread
    if party.thread == process.main_thread:
        is_named_so = role.kind == RoleKind.MAIN or (process.threads and name != role.name)
        return thread if process is case.process and is_named_so else name
    return thread if process is case.process else f"{thread} of {name}"


def is_in_loader(blocked: Blocked) -> bool:
    """Whether it is the dynamic loader that waits."""
    runtime = takewhile(lambda address: address.role == "runtime", blocked.stack.native)
    return any(LOADER.search(address.library) for address in runtime)


def _thing(edge: Edge, blocked: Blocked, number: int) -> str | None:
    """What the one wants and the other holds, if the wait is for a thing."""
    return {
        "lock": f"lock {number}",
        "mutex": LOADERS_LOCK if is_in_loader(blocked) else f"native lock {number}",
        "gil": "the GIL",
        "import": f"the import of {blocked.module_lock}",
        "file-lock": f"the lock on {blocked.subject or blocked.last_path}",
    }.get(edge.on)


def wait_rows(case: Case, chain: Chain) -> list[Wait]:
    chains, rows = case.graph.chains, {party: _row(case, party) for party in chain.parties}
    numbers = count(1)
    for party, edge in zip(chain.parties, chain.edges, strict=False):
        blocked = chains.state(party).blocked or Blocked("other")
        name = party_name(case, edge.awaited)
        number = next(numbers) if edge.on in ("lock", "mutex") and not is_in_loader(blocked) else 0
        state = WAITS_FOR.get(edge.on, "waits for {}").format(name)
        if edge.on == "pipe" and blocked.call in WRITES:
            state = f"waits for {name} to read a full pipe"
        if thing := _thing(edge, blocked, number):
            state = f"wants {thing}"
            if edge.awaited in rows:
                holder = rows[edge.awaited]
                held = thing if edge.is_sure else f"{thing} (inferred)"
                holder.holds = " and ".join(dict.fromkeys([holder.holds or held, held]))
        rows[party].state = state if thing or edge.is_sure else f"{state} (inferred)"
        rows[party].is_in_cycle = party in chain.cycle
    last = chain.parties[-1]
    wait = chains.state(last).blocked
    is_open = len(chain.edges) < len(chain.parties) and wait and wait.kind == "lock"
    # Hundreds of threads may be at one line.
    alike: dict[object, list[Party]] = {}
    for other in [last, *(it for it in chains.others(last) if it not in rows)] if is_open else ():
        place = chains.state(other).stack.python if other.pid == last.pid else ()
        alike.setdefault(place[:FRAMES_OF_A_PLACE] or other, []).append(other)
    for first, *rest in list(alike.values())[: 1 + MOST_CANDIDATES]:
        row = rows.setdefault(first, replace(_row(case, first), is_candidate=True))
        row.state += f", with at least {len(rest):,} more" * bool(rest)
    return list(rows.values())


def _row(case: Case, party: Party) -> Wait:
    state = case.graph.chains.state(party)
    threads = case.graph.threads(party.pid)
    doing = "running" if state.stack.python or state.stack.native else "not seen"
    doing = describe_blocked(replace(state.blocked, call=None)) if state.blocked else doing
    if state.blocked and state.blocked.kind == "lock" and state.blocked.has_time_limit:
        doing = "waiting, with a time limit"
    doing = "waiting for the GIL" if threads.is_gil_wait(state.blocked) else doing
    row = Wait(party.pid, party.thread, party_name(case, party), doing)
    frames = state.stack.python
    if frame := next((it for it in frames if not standard_module(it.file)), None):
        row.file, row.line = case.reported_path(frame.file), frame.line
    its = case.cases.get(party.pid)
    if (own := next((it for it in frames if its and its.own.has(it.file)), frame)) != frame and own:
        row.own_file, row.own_line = case.reported_path(own.file), own.line
    row.native = next((frame_name(case, address) for address in state.stack.foreign), None)
    return row
