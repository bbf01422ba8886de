"""A chain of waits that cannot end: a cycle, or a lock whose holder has gone."""

from __future__ import annotations

from importdiag.analysis.advice.thread_waits import unended_wait
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Wording
from importdiag.analysis.labels.parties import is_in_loader, party_name
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.waits import is_between_processes, is_in_event_loop
from importdiag.analysis.waits.activity import Activity
from importdiag.analysis.waits.chains import STALLED_FROM, Chain
from importdiag.analysis.waits.edges import Party
from importdiag.model.blocking import WRITES
from importdiag.model.paths import basename
from importdiag.model.recording import NO_THREAD, Blocked

# By what a cycle passes through. The first that applies is the likeliest to be the mistake.
REMEDIES = {
    "loader": (
        "A library's constructor runs with the loader's lock held, so it must not wait for a "
        "thread. Start that thread later, or do not wait for it there."
    ),
    "gil": (
        "Native code must let the GIL go before it waits for a lock. Until it does, make the first "
        "such call in one thread, before the others start."
    ),
    "import": (
        "No other thread can import a module until its import has ended. Wait for the thread after "
        "the import, or import nothing of it there."
    ),
    "full pipe": (
        "Read what the child sends before waiting for it: use communicate(), or empty its queue "
        "first."
    ),
    "file-lock": "Release the file's lock before waiting for whoever needs it.",
    "lock": "Take the locks in one order everywhere, and hold none while waiting for a thread.",
    "mutex": "Take the locks in one order everywhere, and hold none while waiting for a thread.",
    "future": "A task must not wait for another in its own pool. Give those a pool of their own.",
    "pipe": "One of them has to write first, or to close its end of the pipe.",
    "socket": "Answer it from another thread, or before waiting for it.",
    "signal": "Tell that thread to stop, or give it what it waits for, before waiting for it.",
    "thread": "Only one of them may wait for the other.",
}
AFTER_A_FORK = "Start the workers by spawn or forkserver, or fork before any thread is started."


def deadlock_wording(case: Case, chain: Chain) -> Wording | None:
    last = chain.parties[-1]
    if chain.cycle:
        return _for_a_cycle(case, chain)
    if not (last.pid in case.cases and (blocked := case.graph.chains.state(last).blocked)):
        return None
    if _has_nothing_to_wake_it(case, last, blocked):
        title = f"the event loop of {party_name(case, last)} has nothing left to wake it"
        remedy = "It has no timer, connection, child or thread at work. See what its tasks await."
        return Wording(f"probably a deadlock: {title}", remedy)
    if blocked.kind != "lock" or not case.graph.chains.has_stalled(last):
        return None
    holder = chain.edges[-1].awaited.thread if len(chain.edges) == len(chain.parties) else None
    lost = _for_a_lost_lock(case, last, blocked, holder) if holder else None
    return lost or _for_no_one(case, last, blocked)


def _has_nothing_to_wake_it(case: Case, party: Party, blocked: Blocked) -> bool:
    """Only epoll's time limit is read."""
    chains, is_untimed = case.graph.chains, blocked.time_limit is None
    is_alone = not (blocked.children or blocked.subject or chains.others(party))
    is_a_loop = (blocked.call or "").startswith("epoll_") and is_in_event_loop(blocked.stack)
    is_on_its_own_pipe = is_a_loop and blocked.kind == "pipe" and not blocked.peers
    return is_on_its_own_pipe and is_untimed and is_alone and chains.has_stalled(party)


def _for_a_cycle(case: Case, chain: Chain) -> Wording:
    cycle, edges = chain.cycle, chain.edges[-len(chain.cycle) :]
    waits = [case.graph.chains.state(party).blocked or Blocked("other") for party in cycle]
    names = [party_name(case, party) for party in cycle]
    kinds: set[str] = {edge.on for edge in edges}
    kinds |= {"loader" for it in waits if it.awaits == "mutex" and is_in_loader(it)}
    kinds |= {"full pipe" for it in waits if it.call in WRITES}
    remedy = next((text for kind, text in REMEDIES.items() if kind in kinds), "")
    title = f"{' and '.join(names)} wait for each other"
    if len(cycle) > 2:
        title = f"{names[0]} and {len(cycle) - 1:,} others wait for one another"
    elif len(cycle) == 1 and kinds <= {"lock", "mutex", "file-lock"}:
        title = f"{names[0]} waits for a lock that it holds itself"
        remedy = "Release it before it is taken again, or make it one that can be, as an RLock can."
    elif len(cycle) == 1:
        title = f"{names[0]} waits for itself"
    callers = [address for it in waits if not is_in_loader(it) for address in it.stack.foreign]
    if "loader" in kinds and len(cycle) == 2 and callers:
        title = f"loading {basename(callers[0].library)} waits for a thread that needs the loader"
    if module := next((it.module_lock for it in waits if it.module_lock), None):
        is_joined = len(cycle) == 2 and kinds.isdisjoint(("lock", "mutex", "gil"))
        title = (
            f"the import of {module} waits for a thread that imports it too" if is_joined else title
        )
    is_timed = any(
        wait.has_time_limit and edge.on not in ("gil", "signal", "thread", "future")
        for wait, edge in zip(waits, edges, strict=True)
    )
    lead = "deadlock" if all(edge.is_sure for edge in edges) else "probably a deadlock"
    return Wording(f"{lead}{' until a time limit' * is_timed}: {title}", remedy)


def _for_a_lost_lock(case: Case, waiter: Party, blocked: Blocked, holder: int) -> Wording | None:
    process = case.recording.by_pid[waiter.pid]
    parent = case.recording.by_pid.get(process.parent_pid) if process.was_forked else None
    thing = f"the import of {blocked.module_lock}" if blocked.module_lock else "a lock"
    title = f"deadlock: {party_name(case, waiter)} waits for {thing} that"
    if blocked.awaits in ("thread", "future", "gil"):
        return None
    its = process.threads.get(holder)
    if its and (its.finished or its.end or 0) > process.end - STALLED_FROM:
        return None  # It may have released the lock after that was read.
    if its or (holder == NO_THREAD and blocked.awaits and not parent):
        owner = "a thread" if holder == NO_THREAD else process.thread_name(holder)
        remedy = "Take it in a with block, which releases it however the thread ends."
        return Wording(f"{title} {owner} still held when it ended", remedy)
    if parent and holder in (NO_THREAD, parent.main_thread, *parent.threads):
        owner = "a thread" if holder == NO_THREAD else parent.thread_name(holder)
        remedy = f"A fork has a copy of each lock, but no thread to release it. {AFTER_A_FORK}"
        return Wording(f"{title} {owner} of its parent held at the fork", remedy)
    return None


def _for_no_one(case: Case, waiter: Party, blocked: Blocked) -> Wording | None:
    """The holder is not known, but no thread is left at work."""
    chains, threads = case.graph.chains, case.graph.threads(waiter.pid)
    process, innermost = threads.process, blocked.stack.python[:1]
    # The portable sampler sees only that the program's own line waits on a lock.
    is_direct = process.has_looks and any(not standard_module(it.file) for it in innermost)
    is_shared = is_between_processes(blocked.stack)
    is_a_lock = blocked.awaits in ("lock", "mutex") or is_direct or is_shared
    # A heartbeat releases no lock that it was not seen to hold, but it may yet set an event.
    waits = [
        chains.state(it).blocked
        for it in (chains.others(waiter) if is_a_lock else chains.beside(waiter))
    ]

    def is_endless(wait: Blocked | None) -> bool:
        is_timed = wait and wait.has_time_limit and not threads.is_gil_wait(wait)
        return bool(wait and wait.kind == "lock" and not is_timed)

    is_for_workers = any(it.child for it in case.timeline[-1:]) and process is case.process
    is_idle = threads.activity_in(blocked) == Activity.IDLE and process.worker
    is_at_exit = process.finished and not is_a_lock
    # Its holder may be a process that is not watched.
    is_unwatched = is_shared and process.is_seen_from_outside
    if is_for_workers or is_idle or is_at_exit or is_unwatched:
        return None
    if not all(map(is_endless, [blocked, *waits])):
        return None
    doing, remedy = "for a thread", "See who was to end the wait."
    if is_a_lock:
        doing, remedy = "for a lock", "Its holder is not known."
    elif not waits:
        doing, remedy = "on an event or a queue", "Only a signal's handler could end it."
    doing, remedy = unended_wait(case, blocked.stack) or (doing, remedy)
    if any(it.phase_kind == "constructors" for it in threads.timeline(waiter.thread)[-1:]):
        remedy += f" {REMEDIES['loader']}"
    parent = case.recording.by_pid.get(process.parent_pid)
    if process.was_forked and parent and parent.threads and not (process.threads or is_shared):
        remedy += f" A thread of its parent may have held it at the fork. {AFTER_A_FORK}"
    others = "process" if is_shared else "thread"
    title = f"{party_name(case, waiter)} waits {doing}, and no other {others} is at work"
    return Wording(f"probably a deadlock: {title}", remedy)
