"""The slow path: the main thread's timeline, walked along the edges of its waits. A wait for a
thread is replaced by what that did meanwhile, and one for a child names that child."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import dropwhile, groupby
from operator import attrgetter

from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import PHASES, Slice
from importdiag.analysis.waits import answer
from importdiag.analysis.waits.edges import Edge
from importdiag.analysis.waits.graph import Graph
from importdiag.model.recording import MILLISECOND, ProcessRecording
from importdiag.model.stack import THREAD_RUNNERS, Stack

# The holder of the GIL is looked for among this many slices on either side of a wait for it.
SLICES_NEAR_A_WAIT = 6
# A holder's slice may lie this far from the wait, as the order within a few ms is not known.
HOLDER_REACH = 30 * MILLISECOND
AWAITED_FROM = 30 * MILLISECOND
LONGEST_CHAIN = 16
# The threads that are waiting for the one at hand.
Chain = tuple[int, ...]


def slow_path(graph: Graph, process: ProcessRecording) -> list[Slice]:
    threads, path = graph.threads(process.pid), _Path(graph, process)
    owner, sign = graph.ready or (None, None)
    if not (process.threads or graph.descendants(process)):
        timeline = threads.timeline(threads.main)
    elif sign and owner is process and (sign.thread != threads.main or graph.recording.until_ok):
        timeline = list(path.to_readiness(sign.thread))
    else:
        timeline = list(path.of(threads.main, process.start, process.end, ()))
    if sign and graph.recording.until_ok:
        return answer.without_the_clients_time(timeline, graph.recording.attempt_time)
    for piece in timeline if sign else ():
        # A server is idle from the moment that it is ready until we have noticed.
        if sign and answer.is_listening(piece.blocked) and piece.start >= sign.time:
            piece.side, piece.cause, piece.subject, piece.child = "system", "observer", None, None
    return timeline


def _cut(piece: Slice, start: int, end: int) -> Slice:
    if start <= piece.start and piece.end <= end:
        return piece
    return replace(piece, start=max(piece.start, start), end=min(piece.end, end))


class _Path:
    def __init__(self, graph: Graph, process: ProcessRecording) -> None:
        self._graph, self._threads = graph, graph.threads(process.pid)
        self._joined = cache(_joined)

    def of(self, thread: int, start: int, end: int, chain: Chain) -> Iterator[Slice]:
        """It has gaps where the thread did not live, or waited for one of the chain."""
        timeline, its = self._threads.timeline(thread), self._threads.process.threads.get(thread)
        born, chain = timeline[0].start if timeline else start, (*chain, thread)
        if start < born and its and its.creator and self._may_follow(its.creator, chain):
            yield from self.of(its.creator, start, min(born, end), chain)
        edges = self._graph.edges(self._threads.party(thread))
        for edge, group in groupby(self._threads.during(thread, start, end), edges.get):
            pieces = [_cut(piece, start, end) for piece in group]
            if edge is None:
                yield from map(self._with_gil_holder, pieces)
            elif edge.on == "child":
                yield from (_for_child(piece, edge.awaited.pid) for piece in pieces)
            elif self._may_follow(edge.awaited.thread, chain):
                for waiter in _merged(pieces):
                    yield from self._followed(waiter, edge, chain)
            elif edge.on != "signal":
                yield from pieces  # This wait closes a cycle.

    def _followed(self, waiter: Slice, edge: Edge, chain: Chain) -> Iterator[Slice]:
        thread = edge.awaited.thread
        its = self._threads.process.threads.get(thread)
        if its and its.creator == waiter.thread and waiter.start < its.start < waiter.end:
            # It has been made, as its maker is waiting, but has had no CPU yet.
            queued = _cut(waiter, waiter.start, its.start)
            yield replace(queued, state="queued", blocked=None, side="system", cause="scheduler")
            waiter = _cut(waiter, its.start, waiter.end)
        done = min(max(edge.done or waiter.end, waiter.start), waiter.end)
        if waiter.start < done:
            work = self.of(thread, waiter.start, done, chain)
            # A thread that was idle meanwhile shows the edge to be a wrong guess.
            work = (it for it in work if edge.is_sure or not self._has_no_task(it))
            yield from self._in_place_of(_cut(waiter, waiter.start, done), work)
        if done < waiter.end:
            yield replace(waiter, start=done, overslept=thread)

    def _has_no_task(self, piece: Slice) -> bool:
        blocked, last = piece.blocked, self._threads.polls(piece.thread)[-1:]
        is_the_last = (
            any(poll.blocked is blocked for poll in last) and self._threads.process.threads_at_stop
        )
        is_on_a_lock = blocked is not None and blocked.kind == "lock" and not is_the_last
        return (
            is_on_a_lock
            and self._threads.is_parked(piece)
            and piece.end < self._threads.process.end
        )

    def _may_follow(self, thread: int, chain: Chain) -> bool:
        return thread not in chain and len(chain) < LONGEST_CHAIN

    def to_readiness(self, thread: int) -> Iterator[Slice]:
        """The main thread's work stands in wherever that thread has none to show."""
        main, process = self._threads.main, self._threads.process
        now = process.start
        pieces = self.of(thread, process.start, process.end, ())
        is_answer = bool(self._graph.recording.until_ok)
        for piece in self._to_answer(list(pieces), thread) if is_answer else pieces:
            is_kept = piece.thread == main or (is_answer and answer.is_listening(piece.blocked))
            if self._threads.is_parked(piece) and not is_kept:
                continue
            yield from self.of(main, now, piece.start, ()) if now < piece.start else ()
            yield piece
            now = piece.end
        yield from self.of(main, now, process.end, ()) if now < process.end else ()

    def _to_answer(self, pieces: list[Slice], server: int) -> Iterator[Slice]:
        filled = list(self._with_helpers(pieces, server, 0))
        since = answer.needed_from(filled, self._graph.recording.attempt_time)
        return self._with_helpers(pieces, server, since) if since else iter(filled)

    def _with_helpers(self, pieces: list[Slice], server: int, since: int) -> Iterator[Slice]:
        """While a server only listens, another thread may be loading or handling the request."""
        helpers = answer.likely_helpers(self._threads, server)
        for is_idle, group in groupby(pieces, lambda piece: answer.is_listening(piece.blocked)):
            if not is_idle:
                yield from group
                continue
            for idle in _merged(list(group)):
                work = self._work_of(helpers, max(idle.start, since), idle.end, (server,))
                yield from self._in_place_of(idle, work)

    def _work_of(self, threads: list[int], start: int, end: int, chain: Chain) -> Iterator[Slice]:
        """Each thread fills what those before it leave."""
        if threads and start < end:
            first, *others = threads
            for piece in answer.work_done(self._threads, first, self.of(first, start, end, chain)):
                yield from self._work_of(others, start, piece.start, chain)
                yield piece
                start = piece.end
            yield from self._work_of(others, start, end, chain)

    def _in_place_of(self, waiter: Slice, work: Iterator[Slice]) -> Iterator[Slice]:
        now = waiter.start
        for piece in work:
            if not (stand_in := self._beneath(waiter, piece)):
                continue
            if now < piece.start:
                yield _cut(waiter, now, piece.start)
            yield stand_in
            now = piece.end
        if now < waiter.end:
            yield _cut(waiter, now, waiter.end)

    def _beneath(self, waiter: Slice, piece: Slice) -> Slice | None:
        """As if the line that waits had called the thread's function."""
        # Of hundreds of threads, few are seen in time. The wait for one is known all the same.
        is_unseen = piece.cause == "unattributed" and waiter.cause == "wait"
        if is_unseen or answer.is_listening(piece.blocked):
            return None
        is_python = self._threads.is_python(piece.thread)
        piece = replace(piece, waiter=waiter, stage=waiter.stage, owner=piece.owner or waiter.owner)
        piece.site_hook = waiter.site_hook
        # A collection or a wait for a CPU takes the line of the work around it.
        has_a_place = piece.stack.python or piece.blocked or piece.cause == "code"
        if not is_python and piece.state == "running":
            # It is not sampled. The library that waits for it is all that there is to name.
            if not waiter.stack.is_native:
                return None
            piece = replace(piece, phase=waiter.phase, stack=waiter.stack, stack_owner=waiter.owner)
            is_loading = waiter.phase_kind in ("constructors", "extension-init", "extension-load")
            piece.side, piece.cause = "native", "constructor" if is_loading else "code"
        elif piece.stack_owner is None and has_a_place and piece.thread != self._threads.main:
            piece.stack = self._joined(piece.stack, waiter.stack)
            piece.stack_owner = waiter.stack_owner
        return piece

    def _with_gil_holder(self, piece: Slice) -> Slice:
        holder = self._holder_during(piece) if self._threads.is_gil_wait(piece.blocked) else None
        if holder is None:
            return piece
        main = self._threads.main
        if piece.thread == main or holder.thread in self._awaited:
            work = replace(holder, start=piece.start, end=piece.end, stage=piece.stage)
            # Among threads that are all awaited, the work itself is the fault and not the GIL.
            work.waiter, work.gil_holder = piece, holder.thread if piece.thread == main else None
            return work
        # Nothing waits for the holder, which only makes this thread's own work take longer.
        stack = Stack(piece.stack.python, piece.stack.native if piece.stack.is_native else ())
        return replace(
            piece,
            state="running",
            blocked=None,
            stack=stack,
            cause=PHASES[piece.phase.kind][1] if piece.phase else "code",
            gil_holder=holder.thread,
        )

    @cached_property
    def _awaited(self) -> set[int]:
        """Starting a thread means waiting for it too, but only for a moment."""
        waited: Counter[int] = Counter()
        for piece, edge in self._graph.edges(self._threads.party()).items():
            waited[edge.awaited.thread] += piece.length
        return {thread for thread, time in waited.items() if time >= AWAITED_FROM}

    @cached_property
    def _running(self) -> list[Slice]:
        timelines = map(self._threads.timeline, filter(self._threads.is_python, self._threads.ids))
        slices = (piece for its in timelines for piece in its if piece.state == "running")
        return sorted(slices, key=lambda piece: piece.start)

    def _holder_during(self, wait: Slice) -> Slice | None:
        """Native code has mostly let the GIL go, so a thread that runs Python is preferred."""
        at = bisect_left(self._running, wait.start, key=lambda piece: piece.start)
        near = self._running[max(0, at - SLICES_NEAR_A_WAIT) : at + SLICES_NEAR_A_WAIT]

        def distance(piece: Slice) -> int:
            return max(piece.start - wait.end, wait.start - piece.end, -piece.length)

        others = (it for it in near if it.thread != wait.thread and distance(it) < HOLDER_REACH)

        def unlikelihood(piece: Slice) -> tuple[bool, bool, int]:
            return piece.side != "python", not piece.stack.python, distance(piece)

        return min(others, key=unlikelihood, default=None)


def _for_child(piece: Slice, pid: int) -> Slice:
    subject = piece.subject if piece.cause == "subprocess" else None
    return (
        replace(piece, cause="subprocess", subject=subject, child=pid) if piece.blocked else piece
    )


def _merged(pieces: list[Slice]) -> Iterator[Slice]:
    """Each poll cuts a wait, which would cut the awaited work too."""
    for _, group in groupby(pieces, attrgetter("blocked", "cause", "owner", "phase", "stage")):
        first, *rest = group
        yield replace(first, end=rest[-1].end) if rest else first


def _joined(work: Stack, wait: Stack) -> Stack:
    """The standard library's ways of running a thread, and of waiting for one, are left out."""
    inner = work.python
    while inner[1:] and inner[-1].file.endswith(THREAD_RUNNERS):
        if all(frame.file.endswith(THREAD_RUNNERS) for frame in inner):
            break
        inner = inner[:-1]
    outer = dropwhile(lambda it: standard_module(it.file) and not it.is_body, wait.python)
    return Stack((*inner, *outer), work.native)
