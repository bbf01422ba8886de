"""Where a stopped process had stayed last: on one line, in one loop, or nowhere for long."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from importdiag.analysis.module_names import standard_module
from importdiag.analysis.sources import Sources
from importdiag.analysis.timeline.slices import MAJORITY, Slice, grouped, is_mostly, total_ms
from importdiag.model.recording import ImportSpan
from importdiag.model.source_facts import Loop
from importdiag.model.stack import Frame

# A loop is taken to be still going if its line was seen within this many of its longest turns.
TURNS_OF_GRACE = 2
# So few samples on a new line may be a rare part of the same work.
STRAY_SAMPLES = 2
# A stay is a halt from half of the run, or from a smaller share if it is long too. A wait for
# something other than the clock needs less.
LONG_SHARE, LONG_MS, LONG_WAIT_MS = 0.2, 1500, 500
DEEPEST, RETRIED_FROM = 40, 3


class Stay(NamedTuple):
    # The end of the timeline.
    pieces: list[Slice]
    # True if it had not been there for long.
    is_moving: bool
    # The loop that it had kept to, and a frame in that.
    loop: Loop | None = None
    frame: Frame | None = None
    # The milliseconds of each of that loop's lines.
    lines: Mapping[int, float] = {}
    # True if it moves on only as other threads take their turns.
    is_queueing: bool = False
    # The import in whose body it stayed.
    module: ImportSpan | None = None


def last_stay(timeline: Sequence[Slice], sources: Sources, inherited: int) -> Stay:
    """It goes inwards from the module's body, through each call that the stay was all within.
    A fork has `inherited` so many frames from its parent, whose loops it does not run."""
    last, start, retried = timeline[-1], 0, _retried(timeline)
    body = next((it.owner for it in reversed(timeline) if it.owner not in retried), None)

    def is_in_same_body(piece: Slice) -> bool:
        return piece.stage == last.stage and (piece.owner is body or piece.owner in retried)

    pieces = list(takewhile(is_in_same_body, reversed(timeline)))[::-1]
    seen = [it for it in pieces if it.owner is body and _was_seen_on_its_line(it)]
    stay, is_repeated = Stay([], False), False
    for depth in range(1, DEEPEST):
        if not (seen := [it for it in seen if len(it.stack.python) >= depth]):
            break
        frame, first = seen[-1].stack.python[-depth], seen[0].start
        facts = None if standard_module(frame.file) else sources.line(frame.file, frame.line)
        is_parents = depth <= inherited and len(seen[-1].stack.python) > inherited
        loops = facts.loops if facts and not is_parents else ()
        since, lines = _since(seen, depth, loops[-1] if loops else None, last.end)
        is_stray = sum(it.start >= since for it in seen) <= STRAY_SAMPLES and not last.blocked
        is_one_turn = is_repeated and last.end - since < MAJORITY * (last.end - max(start, first))
        if depth > 1 and (is_stray or is_one_turn):
            break
        start = max(start, since)
        seen = [piece for piece in seen if piece.start >= start]
        is_repeated = is_repeated or bool(loops or lines[1:])
        around = [it for it in loops if it.first_line <= lines[0] and lines[-1] <= it.last_line]
        around += [Loop(lines[0], lines[-1])] * bool(lines[1:] and not facts)
        # Samples cannot tell whether an inner loop ever ended, but a for loop is taken to.
        waiter = seen[-1].waiter
        is_the_waiters = waiter and stay.frame in waiter.stack.python
        outermost = None if stay.loop and not is_the_waiters else next(reversed(around), None)
        loop = next((it for it in around if not it.is_for), outermost)
        if loop and not standard_module(frame.file):
            by_line = grouped(seen, lambda piece: piece.stack.python[-depth].line)  # noqa: B023
            times = {line: total_ms(by_line[line]) for line in lines if line in by_line}
            stay = Stay([], False, loop, frame, times)
    pieces = [piece for piece in pieces if piece.start >= start] or [last]
    return stay._replace(pieces=pieces, is_moving=_is_brief(pieces, timeline), module=body)


def _retried(timeline: Sequence[Slice]) -> set[ImportSpan]:
    """An import that fails again and again is a part of the loop that tries it."""
    attempts = {it.owner for it in timeline if it.owner and (it.owner.error or not it.owner.ended)}
    failures = Counter(span.name for span in attempts if span.ended)
    return {span for span in attempts if failures[span.name] >= RETRIED_FROM}


def _since(seen: list[Slice], depth: int, loop: Loop | None, end: int) -> tuple[int, list[int]]:
    """When it came to the line or the loop where it ended, at that depth, and the lines of that."""
    last = seen[-1].stack.python[-depth]

    def place(piece: Slice) -> object:
        frame = piece.stack.python[-depth]
        is_in_loop = loop and loop.first_line <= frame.line <= loop.last_line
        return last if is_in_loop and frame.file == last.file else frame

    visits = [list(run) for _, run in groupby(seen, key=place)]
    since = visits[-2][-1].end if visits[1:] else 0
    by_place: dict[object, list[int]] = defaultdict(list)
    for visit in visits:
        by_place[place(visit[0])].append(visit[0].start)
    for times in by_place.values():
        turns = [later - earlier for earlier, later in pairwise(times)]
        if turns and end - times[-1] <= TURNS_OF_GRACE * max(turns):
            since = min(since, times[0])
    frames = (piece.stack.python[-depth] for piece in seen if piece.start >= since)
    scope = last.file, last.function
    return since, sorted(
        {last.line, *(it.line for it in frames if (it.file, it.function) == scope)}
    )


def _was_seen_on_its_line(piece: Slice) -> bool:
    """Other slices borrow the stack of a later sample."""
    is_sampled = piece.sample is not None and piece.sample.time == piece.end
    return piece.stack.body is not None and (is_sampled or piece.blocked is not None)


def _is_brief(pieces: list[Slice], timeline: Sequence[Slice]) -> bool:
    ms, whole_ms = total_ms(pieces), total_ms(timeline)
    is_a_wait = is_mostly(pieces, lambda it: it.blocked and it.blocked.kind != "sleep")
    is_long = ms > (LONG_WAIT_MS if is_a_wait else max(LONG_MS, LONG_SHARE * whole_ms))
    return not (is_long or ms > MAJORITY * whole_ms)
