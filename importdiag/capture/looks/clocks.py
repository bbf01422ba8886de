"""Rebuilds a thread's CPU clock where it is too coarse, or was not read at the looks.

Windows and gVisor move that clock once every 10 or 16 ms. Taken as read, it would make a thread
that computes seem blocked between nearly any two records.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise

Clock = list[tuple[int, int]]

# A coarse clock is believed only over this many ticks, or across a silence of that many.
TICKS_IN_A_WINDOW, TICKS_IN_A_SILENCE = 8, 2


def rebuilt(readings: Clock, looks: Iterable[int], waiting: Container[int], tick: int) -> Clock:
    """Gives a value for each reading and each look. `waiting` are the looks that found it waiting.

    The CPU time of each window is shared among the stretches in it that were not seen waiting.
    """
    read = dict(sorted(readings))
    times = sorted({*read, *looks})
    if not times:
        return []
    clock = [(times[0], read.get(times[0], 0))]
    for window in _windows(times, read, tick):
        # A wait began or ended somewhere between a look that found it and the next.
        spans = [(b - a) * (2 - (a in waiting) - (b in waiting)) // 2 for a, b in pairwise(window)]
        possible = used = sum(spans)
        if window[0] in read and window[-1] in read:
            measured = max(0, read[window[-1]] - read[window[0]])
            if not tick and measured > possible:
                spans = [b - a for a, b in pairwise(window)]
                possible = sum(spans)
            used = possible if possible - measured <= tick else measured
        begun, so_far = clock[-1][1], 0
        for time, span in zip(window[1:], spans, strict=True):
            so_far += span
            clock.append((time, begun + so_far * used // max(1, possible)))
    return clock


def _windows(times: Sequence[int], read: dict[int, int], tick: int) -> Iterator[Sequence[int]]:
    """Each begins where the one before it ends."""
    positions = [at for at, time in enumerate(times) if time in read]
    edges = [0, *positions[:1]]
    for before, after in pairwise(positions):
        if times[after] - times[before] > TICKS_IN_A_SILENCE * tick:
            edges += before, after
        elif times[after] - times[edges[-1]] > TICKS_IN_A_WINDOW * tick:
            edges.append(after)
    edges += *positions[-1:], len(times) - 1
    return (times[first : last + 1] for first, last in pairwise(edges) if first < last)
