"""Adds the sampler's looks to what the other collectors saw of a process."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable

from importdiag.capture.journal.look_records import LookRecords, Stay
from importdiag.capture.looks.clocks import rebuilt
from importdiag.model.recording import Poll, ProcessRecording, ThreadRecording


def merge_looks(
    looks: LookRecords, watcher_saw_calls: bool, tick: int, children_at: Callable[[int], list[int]]
) -> None:
    """`tick` is how coarse the CPU clocks are."""
    process, stays = looks.process, looks.stays_by_thread()
    stays = {it: its for it, its in stays.items() if its and its[0].start <= process.end}
    _forget_threads(process, looks.own_threads)
    if stays:
        _merge_stays(looks, stays, watcher_saw_calls, tick, children_at)
    for thread in process.cpu_clocks.keys() - stays.keys() if tick else ():
        process.cpu_clocks[thread] = rebuilt(process.cpu_clocks[thread], (), (), tick)
    for other in process.threads.values():
        other.end = other.end or other.finished


def _merge_stays(
    looks: LookRecords,
    stays: dict[int, list[Stay]],
    watcher_saw_calls: bool,
    tick: int,
    children_at: Callable[[int], list[int]],
) -> None:
    # A run with the native hooks has no looks, and need not load these.
    from importdiag.capture.looks.thread_looks import ThreadLooks
    from importdiag.capture.looks.waiting_calls import WaitingCalls
    from importdiag.capture.looks.whereabouts import Whereabouts

    process = looks.process
    calls = WaitingCalls(process, children_at)
    computing: dict[int, set[int]] = defaultdict(set)
    for thread, its in stays.items() if len(stays) > 1 else ():
        for stay in its:
            # A thread that has just arrived in a call was computing until then.
            for position in stay.rounds[:1] if calls.may_be_in_a_call(stay) else stay.rounds:
                computing[position].add(thread)
    for thread, its in stays.items():
        if thread != process.main_thread:
            other = process.threads.setdefault(thread, ThreadRecording(its[0].start))
            other.is_python, gone = True, its[-1].rounds.stop
            ended = looks.rounds[gone].time if gone < len(looks.rounds) else None
            other.end = other.end or other.finished or ended
        where = Whereabouts(process, thread, its, looks.rounds, computing)
        ThreadLooks(where, calls, tick).merge(watcher_saw_calls)
        for stay in (it for it in its if it.awaited):
            _add_awaited(process.polls_of(thread), stay, looks.rounds[stay.rounds[-1]].time)


def _add_awaited(polls: list[Poll], stay: Stay, end: int) -> None:
    first, last = (bisect_left(polls, it, key=lambda poll: poll.time) for it in (stay.start, end))
    for wait in {poll.blocked for poll in polls[first : last + 1]}:
        if (
            wait
            and stay.awaited
            and wait.kind == "lock"
            and not (wait.holder or wait.is_for_the_gil)
        ):
            wait.awaits, wait.holder, wait.module_lock = stay.awaited


def _forget_threads(process: ProcessRecording, threads: set[int]) -> None:
    if not threads:
        return
    for thread in threads:
        process.threads.pop(thread, None)
        process.cpu_clocks.pop(thread, None)
    process.spans = [span for span in process.spans if span.thread not in threads]
    process.wakes = [it for it in process.wakes if threads.isdisjoint((it.waker, it.waiter))]
    process.messages = [it for it in process.messages if it.thread not in threads]
    process.threads_at_stop = [it for it in process.threads_at_stop if it.thread not in threads]
    process.most_threads = max(1, process.most_threads - 1)
