"""What a server's first good answer waited for, under `--until-ok`.

Nothing sees the answer being written. But the work that it needed was over by then, and what a
thread was still doing is no part of it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.waits.activity import Activity
from importdiag.analysis.waits.threads import Threads
from importdiag.model.recording import MILLISECOND, Blocked, Poll

# A server may start a thread for each attempt that it turns away.
MOST_THREADS = 8
# Beyond the command's own time: noticing the port, and looking at the threads afterwards.
OUR_DELAY, DELAY_UNDER_LOAD = 40 * MILLISECOND, 100 * MILLISECOND
# One that just missed it, the pause after that, and the one that succeeds.
ATTEMPTS_TO_NOTICE = 5


def is_listening(blocked: Blocked | None) -> bool:
    return blocked is not None and blocked.kind == "listening"


def serving_thread(threads: Threads) -> int | None:
    """The main one, if that was ever seen to wait for a client."""
    serving = (it for it in threads.ids if any(is_listening(p.blocked) for p in threads.polls(it)))
    return next(serving, None)


def work_done(threads: Threads, thread: int, pieces: Iterable[Slice]) -> Iterator[Slice]:
    """Without idle time, and without the wait that the thread was still in or back in."""
    last = _last_poll(threads, thread)
    unended = last.blocked.stack.python if last and last.blocked else None
    for piece in pieces:
        if piece.blocked is None:
            is_work = piece.state != "blocked" and piece.cause != "unattributed"
        else:
            is_idle = threads.activity_in(piece.blocked) == Activity.IDLE or threads.is_parked(
                piece
            )
            is_work = not is_idle and piece.blocked.stack.python != unended
        if is_work:
            yield piece


def time_worked(threads: Threads, thread: int) -> int:
    return sum(piece.length for piece in work_done(threads, thread, threads.timeline(thread)))


def likely_helpers(threads: Threads, server: int) -> list[int]:
    """The other threads, from the likeliest. One that still ran may only have been tidying up."""

    def still_ran(thread: int) -> bool:
        last = _last_poll(threads, thread)
        return last is not None and last.blocked is None

    others = filter(threads.is_python, set(threads.ids) - {server})
    busiest = sorted(others, key=lambda it: (-time_worked(threads, it), it))[:MOST_THREADS]
    return sorted(busiest, key=still_ran)


def _last_poll(threads: Threads, thread: int) -> Poll | None:
    """None if the thread had ended."""
    its = threads.process.threads.get(thread)
    has_ended = its and (its.finished or (its.end and its.end < threads.process.end))
    return None if has_ended else next(reversed(threads.polls(thread)), None)


def needed_from(filled: Sequence[Slice], attempt: int) -> int:
    """If a server went on idling after a thread's work, that work is not what it waited for."""
    idle, most = 0, ATTEMPTS_TO_NOTICE * attempt + DELAY_UNDER_LOAD
    for piece in reversed(filled):
        if is_listening(piece.blocked):
            idle += piece.length
        elif piece.waiter:
            if idle > most:
                return piece.end
            idle = 0
    return 0


def without_the_clients_time(timeline: Sequence[Slice], attempt: int) -> list[Slice]:
    """A server is idle while the command starts and exits, and one attempt may just miss it.
    `attempt` is how long the command takes by itself."""
    left, pieces = 2 * attempt + OUR_DELAY, []
    for piece in reversed(timeline):
        if left > 0 and is_listening(piece.blocked):
            cut = max(piece.start, piece.end - left)
            ours = replace(
                piece, start=cut, side="system", cause="observer", subject=None, child=None
            )
            pieces += [ours, *[replace(piece, end=cut)] * (cut > piece.start)]
            left -= ours.length
        else:
            pieces.append(piece)
    return pieces[::-1]
