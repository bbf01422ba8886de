"""Gives a watched process its start, its end and its CPU clocks, from its polls."""

from __future__ import annotations

from collections.abc import Sequence

from importdiag.model.recording import Poll, ProcessRecording


def set_times(process: ProcessRecording) -> None:
    """Nothing is known of a thread before its first poll."""
    process.start, process.end = process.polls[0].time, process.polls[-1].time
    process.main_start = process.start
    for thread in (process.main_thread, *process.threads):
        process.cpu_clocks[thread] = cpu_clock(process.polls_of(thread))
    for other in process.threads.values():
        other.start = other.polls[0].time if other.polls else other.start
    process.spans = [span for span in process.spans if span.start < process.end]
    for span in process.spans:
        its = process.threads.get(span.thread)
        span.start = max(span.start, its.start if its else process.start)
        last = min(process.end, (its and its.end) or process.end)
        span.end = max(span.start, min(span.end, last) if span.ended else last)
    for library in process.libraries:
        library.start = max(library.start, process.start)


def cpu_clock(polls: Sequence[Poll]) -> list[tuple[int, int]]:
    """The kernel's counter for a running thread is up to a tick behind. But the thread cannot have
    used more CPU time than has passed, so each later reading sets a floor for the earlier ones."""
    readings: list[tuple[int, int]] = []
    for poll in reversed([poll for poll in polls if poll.cpu >= 0]):
        later, used = readings[-1] if readings else (poll.time, poll.cpu)
        floor = poll.cpu if poll.blocked else used - (later - poll.time)
        readings.append((poll.time, max(poll.cpu, floor)))
    if readings:
        return readings[::-1]
    used = 0
    for before, poll in zip([*polls[:1], *polls], polls, strict=False):
        used += 0 if poll.blocked else poll.time - before.time
        readings.append((poll.time, used))
    return readings
