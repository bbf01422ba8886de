"""A thread's waits, as single blocking calls and as the loops that they are turns of."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from importdiag.analysis.module_names import standard_module
from importdiag.analysis.sources import Sources
from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.timeline.waits import LOOP_CALLS
from importdiag.analysis.waits.threads import Threads
from importdiag.model.dataclass import dataclass
from importdiag.model.recording import MILLISECOND, Blocked
from importdiag.model.stack import Stack

# No other thread has a say in these.
NOT_FOR_A_THREAD = ("file", "page-fault", "file-lock", "device", "input", "stopped")
# A poll's time is taken after its look, and on a busy machine up to this much after.
POLL_LAG = 50 * MILLISECOND
# Turns with more than this between them, and more than so many turns' length, are not of one loop.
# A watcher that is held up misses a turn or two.
PAUSE_IN_A_LOOP, TURNS_IN_A_PAUSE = 150 * MILLISECOND, 3
# Times that differ by less than this are taken for the same.
SLACK = 20 * MILLISECOND
WORK_BETWEEN_TURNS = 3 * MILLISECOND
# The causes of turns that no poll caught, and of waits for the GIL or a CPU after a turn.
DELAYS = ("wait", "unattributed", "scheduler")


@dataclass(eq=False)
class Turn:
    blocked: Blocked
    slices: list[Slice]
    start: int
    # The best estimate. It is exact for a sleep or a lock, where the hooks saw it.
    end: int
    # The last poll that found it, and the times between which it surely ended.
    last_seen: int
    ended_after: int
    ended_by: int
    # It was still going on when the thread's timeline ends.
    is_cut_short: bool

    @property
    def has_run_out(self) -> bool:
        """Whether an event loop's timer ended it."""
        limit = self.blocked.time_limit
        return bool(limit and self.end - self.start > max(limit - SLACK, limit // 2))

    @property
    def is_in_a_loop_of_events(self) -> bool:
        return self.blocked.call in LOOP_CALLS or self.blocked.kind == "pipe"


def loops_of(threads: Threads, thread: int) -> list[list[Turn]]:
    """A wait that is made only once is a loop of one turn."""
    loops: list[list[Turn]] = []
    latest: dict[object, list[Turn]] = {}
    for turn in _turns(threads, thread):
        stack = turn.blocked.stack
        place = stack.python or turn.blocked.call, stack.foreign
        loop = latest.get(place)
        longest_pause = max(PAUSE_IN_A_LOOP, TURNS_IN_A_PAUSE * (turn.end - turn.start))
        if not loop or turn.start - loop[-1].end > longest_pause:
            loop = latest[place] = []
            loops.append(loop)
        loop.append(turn)
    return loops


def is_fixed(stack: Stack, sources: Sources) -> bool:
    """Whether the source shows that the loop around a wait checks nothing between its turns."""
    for frame in (it for it in stack.python if not standard_module(it.file)):
        if not (facts := sources.line(frame.file, frame.line)):
            break
        if facts.loops:
            return not any(loop.is_checking for loop in facts.loops)
    return False


def unseen_until(threads: Threads, last: Turn) -> int:
    """How long a loop may have gone on after the last turn that a poll caught."""
    first, place = last.slices[0], last.blocked.stack.python
    end, running = last.end, 0
    for piece in threads.during(first.thread, last.end, last.end + PAUSE_IN_A_LOOP):
        running += piece.length if piece.state == "running" else 0
        stack = piece.blocked.stack.python if piece.blocked else ()
        is_elsewhere = (piece.owner, piece.stage) != (first.owner, first.stage)
        if is_elsewhere or stack not in ((), place) or running > WORK_BETWEEN_TURNS:
            break
        end = piece.end if piece.cause in DELAYS else end
    return end


def _turns(threads: Threads, thread: int) -> Iterator[Turn]:
    timeline, polls = threads.timeline(thread), threads.polls(thread)
    by_call: dict[Blocked, list[Slice]] = defaultdict(list)
    for piece in timeline:
        if piece.blocked and _may_be_for_a_thread(piece) and not threads.is_gil_wait(piece.blocked):
            by_call[piece.blocked].append(piece)
    if not by_call:
        return
    stop = timeline[-1].end
    last_poll = {poll.blocked: at for at, poll in enumerate(polls) if poll.time <= stop}
    for blocked, slices in by_call.items():
        if (at := last_poll.get(blocked)) is None:
            continue
        seen = polls[at].time
        # Later slices are gaps that no poll caught, and that were only put down to this call.
        end = max((piece.end for piece in slices if piece.start <= seen), default=seen)
        after = max(polls[at - 1].time if at else 0, seen - POLL_LAG)
        by = min(polls[at + 1].time, stop) if at + 1 < len(polls) else stop
        yield Turn(blocked, slices, slices[0].start, end, seen, after, by, end >= stop)


def _may_be_for_a_thread(piece: Slice) -> bool:
    """An event loop waits for its sockets and for other threads in the same call."""
    blocked = piece.blocked
    if blocked is None or blocked.kind in NOT_FOR_A_THREAD or piece.phase_kind == "resolve":
        return False
    return piece.cause == "wait" or (blocked.call in LOOP_CALLS and piece.cause != "observer")
