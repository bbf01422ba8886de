"""Tells a timed run's start from its exit, by the marks that its Python processes left."""

from __future__ import annotations

import mmap
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from importdiag.model.report import Report
from importdiag.timing.timed_run import Timing

# A launcher that does more than this share of the run after its child has work of its own.
MOST_AFTER_A_CHILD = 0.1


class Ending(NamedTuple):
    # By `perf_counter`: when the program was over, and its exit handlers were about to run.
    at: float
    resident: int


def read_endings(text: str) -> dict[int, Ending | None]:
    """By process id. None for one that ran no exit handlers, as after `os._exit`."""
    endings: dict[int, Ending | None] = {}
    for row in text.splitlines():
        with suppress(ValueError):
            pid, *mark = row.split()
            ending = Ending(float(mark[0]), int(mark[1]) * mmap.PAGESIZE) if mark[1:] else None
            endings[int(pid)] = ending
    return endings


def ends_with_a_child(report: Report) -> bool:
    """Whether the main process is a launcher, so that the program is its child."""
    main, child = report.main, report.focused
    if child is main or main.start_up_ms is None or main.program_ms is None:
        return False
    after_ms = main.start_up_ms + main.program_ms - child.start_ms - child.wall_ms
    return after_ms < MOST_AFTER_A_CHILD * main.wall_ms


def exit_ms(
    timing: Timing, endings: Mapping[int, Ending | None], is_launcher: bool
) -> float | None:
    """From the end of the program to that of the run. None if it was not marked, as in a server."""
    if not (ended := timing.ended):
        return None
    # Before 3.10, each process on Windows and macOS has a clock of its own.
    marks = {
        pid: ending.at
        for pid, ending in endings.items()
        if ending and ended.began_at <= ending.at <= ended.at
    }
    if ended.pid not in endings:
        # The command is a wrapper that is not Python.
        mark = max(marks.values(), default=None)
    elif (mark := marks.get(ended.pid)) and is_launcher:
        mark = max((at for at in marks.values() if at < mark), default=mark)
    return None if mark is None else min(timing.ms, 1000 * (ended.at - mark))
