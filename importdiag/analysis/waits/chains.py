"""Who was waiting for whom when the run ended. A deadlock is a cycle in that chain."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.timeline.waits import LOOP_CALLS, is_between_processes
from importdiag.analysis.waits.activity import Activity, is_in
from importdiag.analysis.waits.children import busyness
from importdiag.analysis.waits.edges import Edge, On, Party
from importdiag.analysis.waits.job import Job
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.analysis.waits.turns import POLL_LAG
from importdiag.model.blocking import WRITES
from importdiag.model.recording import MILLISECOND, NO_THREAD, Blocked, ThreadState
from importdiag.model.source_facts import Loop
from importdiag.model.stack import NO_STACK

JOINS = ("threading.join", "threading._shutdown")
# Events, queues and conditions all wait in the first. Then come a barrier and a semaphore.
SIGNALS, SHARED_SIGNALS = "threading.wait", ("threading._wait", "threading.acquire")
AWAITS_A_POOL = (
    *(f"concurrent.futures._base.{it}" for it in ("result", "exception", "wait", "as_completed")),
    "multiprocessing.pool.wait", "multiprocessing.pool.next",
)  # fmt: skip
RUNS_A_TASK = (("concurrent.futures.thread", "run"), ("multiprocessing.pool", "worker"))
LOOPS_THREADS = ("asyncio_", "uvloop_")
READERS = ("socket", "listening", "pipe", "child")
# The threads are not all read at one instant, so a party to a deadlock must have stalled this long.
STALLED_FROM = 200 * MILLISECOND
# A thread that waits for the GIL wakes now and then, for less than this. The portable sampler
# sees those moments only added up.
BRIEF, BRIEF_IN_LOOKS = MILLISECOND, 40 * MILLISECOND
# So many may have come after the end.
FEW_POLLS = 20
# A thread is judged to keep time by this much of its end.
RECENTLY = 3000 * MILLISECOND


class Chain(NamedTuple):
    """Each party waits on the edge at its position. The last has none, unless that leads back into
    the chain or to one that is not there to be read: it has ended, or is outside the job."""

    parties: list[Party]
    edges: list[Edge]

    @property
    def cycle(self) -> list[Party]:
        back = self.edges[-1].awaited if len(self.edges) == len(self.parties) else None
        return self.parties[self.parties.index(back) :] if back in self.parties else []


class Chains:
    def __init__(self, job: Job, to_children: Callable[[Party], Mapping[Slice, Edge]]) -> None:
        self._job, self._to_children = job, to_children
        self.state, self.others = cache(self._state), cache(self._others)
        self._living, self.has_stalled = cache(self._living_threads), cache(self._has_stalled)
        self._seen, self.edge_at_end = cache(self._seen_edge), cache(self._edge_at_end)

    def of(self, party: Party, only_seen: bool = False) -> Chain:
        chain = Chain([party], [])
        while edge := (self._seen if only_seen else self.edge_at_end)(chain.parties[-1]):
            chain.edges.append(edge)
            if edge.awaited in chain.parties or not self.is_alive(edge.awaited, party):
                break
            chain.parties.append(edge.awaited)
        if not all(map(self.has_stalled, chain.cycle)):
            chain.edges.pop()
        return chain

    def is_alive(self, party: Party, beside: Party) -> bool:
        """The thread of a parent that a fork still takes for the holder is not."""
        process = self._job.recording.by_pid.get(party.pid)
        if not process or not (party.pid == beside.pid or self._job.was_stopped(process)):
            return False
        return party.thread in self._living(party.pid)

    def _living_threads(self, pid: int) -> dict[int, None]:
        process = self._job.recording.by_pid[pid]
        known = (thread for thread, its in process.threads.items() if not (its.finished or its.end))
        listed = (it.thread for it in process.threads_at_stop if it.thread not in process.threads)
        return dict.fromkeys([process.main_thread, *known, *filter(None, listed)])

    def beside(self, party: Party) -> list[Party]:
        """The other threads of its process that are alive."""
        return [Party(party.pid, it) for it in self._living(party.pid) if it != party.thread]

    def _state(self, party: Party) -> ThreadState:
        if not (process := self._job.recording.by_pid.get(party.pid)):
            return ThreadState(party.thread, "", NO_STACK, None)
        threads = self._job.threads(process.pid)
        if state := threads.at_stop.get(party.thread):
            return state
        polls = [
            poll for poll in threads.polls(party.thread)[-FEW_POLLS:] if poll.time <= process.end
        ]
        blocked = polls[-1].blocked if polls else None
        stacks = [
            it.stack for it in ([blocked] if blocked else process.samples_of(party.thread)[-1:])
        ]
        return ThreadState(party.thread, "", stacks[0] if stacks else NO_STACK, blocked)

    def activity(self, party: Party) -> Activity:
        """One that only keeps time counts as idle."""
        threads, blocked = self._job.threads(party.pid), self.state(party).blocked
        end = threads.process.end
        born = next((it.start for it in threads.timeline(party.thread)[:1]), end)
        if threads.keeps_time(party.thread, max(born, end - RECENTLY), end):
            return Activity.IDLE
        is_shut_out = threads.is_gil_wait(blocked) and self.has_stalled(party)
        return Activity.HELD_UP if is_shut_out else threads.activity_in(blocked)

    def _others(self, party: Party) -> list[Party]:
        """The process's other threads that are not idle, the busiest first. A native one that waits
        is taken to be a pool's."""
        threads, activities = self._job.threads(party.pid), {}
        for other in self.beside(party):
            blocked = self.state(other).blocked
            is_pythons = threads.is_python(other.thread) or (blocked and blocked.awaits)
            is_read = (
                blocked or self.state(other).stack.python or not threads.is_python(other.thread)
            )
            if is_read and (its := self.activity(other)) > (
                Activity.IDLE if is_pythons else Activity.HELD_UP
            ):
                activities[other] = its
        activities |= {it: self.activity(it) for it in self._sharing_its_lock(party)}
        return sorted(activities, key=lambda other: -activities[other])

    def _sharing_its_lock(self, party: Party) -> Iterator[Party]:
        """Any process of the job may have a lock of multiprocessing's. One that waits for a child
        is no more at work than that child."""
        job, blocked = self._job, self.state(party).blocked
        for pid in job.roles if blocked and is_between_processes(blocked.stack) else ():
            its = job.threads(pid)
            if pid != party.pid and job.was_stopped(its.process):
                is_for_a_child = (edge := self._seen(its.party())) and edge.on == "child"
                if not is_for_a_child and self.activity(its.party()) > Activity.IDLE:
                    yield its.party()

    def stall(self, party: Party) -> list[Slice]:
        """The end of its timeline in which it has done no work."""
        threads = self._job.threads(party.pid)
        brief = BRIEF_IN_LOOKS if threads.process.has_looks else BRIEF
        # Its CPU time since the last poll is not known, so one such moment may seem longer.
        is_shut_out = threads.is_gil_wait(self.state(party).blocked)
        known_until = threads.process.end - POLL_LAG * is_shut_out

        def is_still(piece: Slice) -> bool:
            return piece.state != "running" or piece.length < brief or piece.start > known_until

        return [*takewhile(is_still, reversed(threads.timeline(party.thread)))][::-1]

    def _has_stalled(self, party: Party) -> bool:
        """One whose waits keep ending, as in a queue for a lock, has not."""
        threads = self._job.threads(party.pid)
        process, wakes = threads.process, threads.wakes_of[party.thread]
        if not process.is_python:
            return self.state(party).blocked is not None  # It has a state only if it stood still.
        stall = self.stall(party)
        if stall and (last := stall[-1].blocked) and last.call in WRITES:
            # A pipe is full for a moment whenever its reader is the slower one.
            stall = [piece for piece in stall if piece.blocked is last]
        least = min(STALLED_FROM, (process.end - process.start) // 2)
        woken = next((it.end for it in reversed(wakes) if it.end <= process.end), 0)
        return bool(stall) and process.end - max(stall[0].start, woken) >= least

    def is_queueing(self, party: Party, loop: Loop | None) -> bool:
        """Whether its wait for threads is getting somewhere: they were still ending, or still
        waking its `loop` over their results."""
        threads, blocked = self._job.threads(party.pid), self.state(party).blocked
        if blocked and blocked.kind != "lock":
            return False
        lately = threads.process.end - STALLED_FROM
        # A timer that starts its successor ends too, but only one at a time.
        old = (it for it in threads.process.threads.values() if it.start < lately)
        ended = sum((it.finished or it.end or 0) > lately for it in old)
        wakes = sum(it.end > lately for it in threads.wakes_of[party.thread])
        return bool(blocked and ended > 1) or (wakes > 1 and bool(loop and loop.is_for))

    def _seen_edge(self, party: Party) -> Edge | None:
        """One that a collector supplied."""
        threads, blocked = self._job.threads(party.pid), self.state(party).blocked
        if not blocked or (blocked.awaits == "gil" and not self.has_stalled(party)):
            return None
        if blocked.module_lock:
            return Edge(self._importer(party, blocked.module_lock), "import", is_sure=True)
        if blocked.holder and blocked.awaits:
            return Edge(threads.party(blocked.holder), blocked.awaits, is_sure=True)
        if blocked.holder:
            return self._to_process(party, blocked.holder, "file-lock")
        if blocked.kind == "child" and blocked.children and not threads.process.is_python:
            child = blocked.children[0]
            return Edge(Party(child, child), "child", is_sure=not blocked.children[1:])
        last = next((it for it in reversed(threads.timeline(party.thread)) if it.blocked), None)
        if last and (edge := self._to_children(party).get(last)):
            python = self._job.python_of(edge.awaited.pid, last.start, last.end)
            awaited = self._job.threads(python.pid).party() if python else edge.awaited
            return edge._replace(awaited=awaited) if edge.is_sure else None
        peers = [pid for pid in blocked.peers if pid != party.pid]
        # Each fork has the parent's descriptors too, though it does not use them.
        peers = [pid for pid in peers if pid == threads.process.parent_pid] or peers
        if len(peers) == 1 and threads.activity_in(blocked) != Activity.IDLE:
            return self._to_process(
                party, peers[0], "socket" if blocked.kind == "socket" else "pipe"
            )
        return None

    def _importer(self, waiter: Party, module: str) -> Party:
        spans = self._job.threads(waiter.pid).process.spans
        begun = (it for it in spans if it.name == module and it.kind == "import" and not it.ended)
        others = (span.thread for span in begun if span.thread != waiter.thread)
        return Party(waiter.pid, next(others, NO_THREAD))

    def _to_process(self, waiter: Party, pid: int, on: On) -> Edge | None:
        """The main thread stands for a process, unless another might be the one that answers."""
        process = self._job.recording.by_pid.get(pid)
        if not (process and process.is_python and self._job.was_stopped(process)):
            return Edge(Party(pid, pid), on, is_sure=True)
        main = self._job.threads(pid).party()
        others = [it for it in self.others(main) if it != waiter]
        waits = (
            it.blocked for it in process.threads_at_stop[1:] if it.blocked and on != "file-lock"
        )
        if any(self.activity(it) == Activity.AT_WORK for it in others) or any(
            it.kind in READERS for it in waits
        ):
            return None
        return Edge(main, on, is_sure=not others)

    def _edge_at_end(self, party: Party) -> Edge | None:
        blocked = self.state(party).blocked
        if (seen := self._seen(party)) or not blocked:
            return seen
        on, candidates = self._candidates(party, blocked)
        others = candidates or self.others(party)
        if self._may_be_for_a_thread(party, blocked) and (stuck := self._stuck(party, others)):
            return Edge(stuck, on)
        if len({self.state(other).stack.python[:1] for other in candidates}) == 1:
            return Edge(candidates[0], on)
        return None if candidates else self._to_busy_child(party, blocked)

    def _stuck(self, party: Party, others: list[Party]) -> Party | None:
        """One that is deadlocked, or that waits for this party, if no other could end the wait."""
        stuck, threads = [], self._job.threads(party.pid)
        waits = [self.state(it).blocked for it in others]
        # The wait may be for a thread that failed, for a timer, or for any of a crowd.
        is_open = any(its.error for its in threads.process.threads.values())
        is_open |= any(it and it.has_time_limit and is_in(it.stack, [SIGNALS]) for it in waits)
        is_open |= is_in(self.state(party).stack, SHARED_SIGNALS)
        for other, blocked in zip(others, waits, strict=True):
            chain = self.of(other, only_seen=True)
            is_at_exit = threads.process.finished and other.thread == threads.main
            if chain.cycle or (party in chain.parties and not (is_at_exit or is_open)):
                stuck.append(other)
            elif not (blocked and is_in(blocked.stack, [SIGNALS])):
                return None
        # A native lock is held across a call into Python, and so most likely across an import.
        importing = {it.thread for it in threads.process.spans if stuck[1:] and not it.ended}
        return max(
            stuck, key=lambda it: (it.thread != threads.main, it.thread in importing), default=None
        )

    def _may_be_for_a_thread(self, party: Party, blocked: Blocked) -> bool:
        """A main thread may also poll for one, or serve while it works."""
        is_main = party == self._job.threads(party.pid).party()
        is_in_process = blocked.kind == "lock" or _is_own_server(party, blocked)
        return is_in_process or (is_main and self.activity(party) == Activity.IDLE)

    def _candidates(self, party: Party, blocked: Blocked) -> tuple[On, list[Party]]:
        """Only a join or a pool's task is surely for some thread."""
        threads = self._job.threads(party.pid)
        others = [it for it in self.others(party) if threads.is_python(it.thread)]
        if is_in(blocked.stack, JOINS):
            living = [
                it
                for it in self.beside(party)
                if threads.is_python(it.thread) and it.thread != threads.main
            ]
            return "thread", living if len(living) == 1 else others
        if blocked.call in LOOP_CALLS and blocked.kind != "listening":
            name = threads.process.thread_name
            return "future", [it for it in others if name(it.thread).startswith(LOOPS_THREADS)]
        if is_in(blocked.stack, AWAITS_A_POOL):
            # A task that waits for another of its pool may be what keeps that from starting.
            in_a_task = [it for it in [*others, party] if self._runs_a_task(it)]
            return "future", in_a_task[:1] if party in in_a_task else in_a_task
        if _is_own_server(party, blocked):
            return "socket", []
        if any(threads.is_gil_wait(it.blocked) for it in threads.timeline(party.thread)[-1:]):
            return "gil", []
        return blocked.awaits or ("mutex" if blocked.stack.is_native else "signal"), []

    def _runs_a_task(self, party: Party) -> bool:
        frames = self.state(party).stack.python
        return any((standard_module(it.file), it.function) in RUNS_A_TASK for it in frames)

    def _to_busy_child(self, party: Party, blocked: Blocked) -> Edge | None:
        """For a parent that only sleeps or listens, and asks for nothing that was seen."""
        job, threads = self._job, self._job.threads(party.pid)
        last = threads.timeline(party.thread)[-1:]
        is_idle = blocked.kind in ("sleep", "listening") or is_in(blocked.stack, [SIGNALS])
        has_a_subject = blocked.kind != "listening" and any(piece.subject for piece in last)
        if not is_idle or has_a_subject or party.thread != threads.main or self.others(party):
            return None
        pythons = (it for it in job.descendants(threads.process) if it.pid in job.roles)
        children = [
            child
            for child in pythons
            if job.was_stopped(child) and job.roles[child.pid].kind not in HELPER_KINDS
            if self.activity(job.threads(child.pid).party()) > Activity.IDLE
        ]
        child = max(children, key=lambda it: busyness(job, it, it.end), default=None)
        return Edge(job.threads(child.pid).party(), "child") if child else None


def _is_own_server(party: Party, blocked: Blocked) -> bool:
    return blocked.kind == "socket" and blocked.peers == (party.pid,)
