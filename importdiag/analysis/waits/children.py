"""The edges from one thread's waits to its process's children."""

from __future__ import annotations

from bisect import bisect_left
from functools import cache
from itertools import takewhile

from importdiag.analysis.timeline.slices import Slice, grouped
from importdiag.analysis.timeline.waits import LOOP_CALLS, waits_for_workers
from importdiag.analysis.waits.activity import Activity, awaits_its_parent
from importdiag.analysis.waits.edges import Edge, Party
from importdiag.analysis.waits.job import Job, endpoint
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.model.recording import MILLISECOND, ProcessRecording
from importdiag.model.report import RoleKind

# A shorter wait may be for a child that was only told to stop.
SHORTEST_WAIT = 30 * MILLISECOND
# The end of a wait is known this closely.
BEFORE_THE_END, AFTER_THE_END = 25 * MILLISECOND, 10 * MILLISECOND


class Children:
    def __init__(self, job: Job, waiter: Party) -> None:
        self._job, self._process = job, job.recording.by_pid[waiter.pid]
        self._below = job.descendants(self._process)
        timeline = job.threads(waiter.pid).timeline(waiter.thread) if self._below else []
        waits = grouped(filter(_ends_with_an_answer, timeline), lambda it: it.blocked).values()
        long = (its for its in waits if its[-1].end - its[0].start >= SHORTEST_WAIT)
        self._ends = sorted((its[-1].end for its in long), reverse=True)
        self._last_answer = cache(self._find_last_answer)
        self._asked = _first_times(self._process, "connect")
        # A fork server's socket only starts workers, which the parent then waits for directly.
        self._servers = {
            address: (child, time)
            for child in (self._below if self._asked else ())
            for address, time in _first_times(child, "listen").items()
            if address in self._asked and self._kind(child) != RoleKind.FORK_SERVER
        }
        self.edges = {piece: edge for piece in timeline if (edge := self._edge(piece))}

    def _kind(self, child: ProcessRecording) -> str:
        return self._job.roles[child.pid].kind if child.pid in self._job.roles else ""

    def _edge(self, piece: Slice) -> Edge | None:
        child = self._gets_ready(piece) or self._by_the_call(piece) or self._serving(piece)
        if not child:
            return None
        # A worker that has no task is only the likeliest of those that the call was for.
        its = self._job.threads(child.pid)
        has_no_task = child.worker and awaits_its_parent(its.wait_at(piece.start))
        if self._kind(child) in HELPER_KINDS:
            has_no_task = its.activity_at(piece.start) == Activity.IDLE
        return Edge(its.party(), "child", is_sure=not has_no_task)

    def _gets_ready(self, piece: Slice) -> ProcessRecording | None:
        """Whatever a parent does meanwhile, the start ends when this child says so."""
        child, blocked = self._job.ready[0] if self._job.ready else None, piece.blocked
        if not (blocked and child in self._below and child and child.start <= piece.start):
            return None
        is_a_loop = piece.cause == "network" and blocked.call in LOOP_CALLS
        return child if is_a_loop or piece.cause in ("wait", "subprocess") else None

    def _serving(self, piece: Slice) -> ProcessRecording | None:
        if piece.cause == "network":
            return self._servers.get(endpoint(piece.subject) or "", (None,))[0]
        if not (piece.blocked and piece.cause == "wait"):
            return None
        for address, (child, listens_from) in self._servers.items():
            # A library such as ZeroMQ keeps the socket to itself, and the event loop waits on that.
            is_busy = self._job.threads(child.pid).activity_at(piece.start) > Activity.IDLE
            is_due = piece.start < listens_from or (is_busy and piece.blocked.call in LOOP_CALLS)
            if is_due and max(child.start, self._asked[address]) <= piece.end <= child.end:
                return child
        return None

    def _by_the_call(self, piece: Slice) -> ProcessRecording | None:
        """Of several, it is one that is at work and that the parent is going to hear from, and of
        those the one that works longest. A helper counts only when there is no other."""
        if not piece.blocked or piece.cause != "subprocess":
            return None
        by_pid = self._job.recording.by_pid
        children = list(
            map(self._started_for, filter(None, map(by_pid.get, piece.blocked.children)))
        )
        servers = [child for child in children if self._kind(child) == RoleKind.FORK_SERVER]
        served = (by_pid[pid] for server in servers for pid in server.python_children)
        workers = [child for child in children if self._kind(child) not in HELPER_KINDS]
        workers += [it for it in served if it.start < piece.end and piece.start < it.end]
        if waits_for_workers(piece.blocked.stack):
            workers = [child for child in workers if child.is_python] or workers

        def likelihood(child: ProcessRecording) -> tuple[object, ...]:
            rank = busyness(self._job, child, (piece.start + piece.end) // 2)
            is_due = _ends_with_an_answer(piece) and piece.end <= self._last_answer(child)
            return is_due and rank[0] > Activity.IDLE, *rank

        return max(workers or servers or children, key=likelihood, default=None)

    def _started_for(self, process: ProcessRecording) -> ProcessRecording:
        """A script's commands hold its pipe too, but it is the script that was asked for."""
        ancestors = [] if process.worker else self._job.recording.ancestors_of(process)
        return [process, *takewhile(lambda parent: parent is not self._process, ancestors)][-1]

    def _find_last_answer(self, child: ProcessRecording) -> int:
        """The end of the last wait that it ended, by a message or by its exit."""
        # One that never finished was killed, as a daemon is when the parent exits.
        has_exited = child.finished or child.exit_code == 0
        signs = sorted([it.time for it in child.messages] + [child.end] * bool(has_exited))
        for end in self._ends:
            at = bisect_left(signs, end - BEFORE_THE_END)
            if at < len(signs) and signs[at] <= end + AFTER_THE_END:
                return end
        return 0


def busyness(job: Job, child: ProcessRecording, time: int) -> tuple[Activity, bool, int, int]:
    its = job.threads(child.pid)
    # Of ranks that all wait, one that is still importing holds up the others.
    is_importing = job.was_stopped(child) and child.has_open_spans
    return its.activity_at(time), is_importing, its.time_at_work, child.end


def _ends_with_an_answer(piece: Slice) -> bool:
    return piece.cause == "subprocess" and not (piece.blocked and piece.blocked.kind == "sleep")


def _first_times(process: ProcessRecording, kind: str) -> dict[str, int]:
    calls = (call for call in reversed(process.calls) if call.kind == kind)
    return {address: call.time for call in calls if (address := endpoint(call.subject))}
