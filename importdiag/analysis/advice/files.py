"""Advice from the files that some work opened. Opens are counted, so this is exact."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import MAJORITY, Slice, is_mostly, total_ms
from importdiag.model.paths import basename, with_folder
from importdiag.model.recording import MILLISECOND, FileOpen
from importdiag.model.stack import Frame

# An open comes just before the work on a file, or just after the work that it stores.
REACH = 10 * MILLISECOND
MOST_NAMED = 2
OTHER_WORK_FROM = 0.5
# Even a grammar that is turned into a parser takes less for each byte, so a smaller file is not
# what the time went on.
SLOWEST_MS_PER_BYTE = 0.2


def for_files(case: Case, label: Label) -> Remedy | None:
    if label.imported or not case.process.opens:
        return None
    pieces = sorted(label.pieces, key=lambda piece: piece.start)
    opens = [opened for opened in case.process.opens if _is_during(opened, pieces)]

    def ms_between(start: int, end: int) -> float:
        return total_ms(piece for piece in pieces if start <= piece.start < end)

    # A result is written after the work.
    lost = (opened for opened in reversed(opens) if opened.is_folder_gone)
    if (last := next(lost, None)) and ms_between(0, last.time) > MAJORITY * label.ms:
        text = (
            f"It writes {basename(last.path)} in a folder that is deleted at exit. If that is a "
            "cache, give it a folder that lasts, and only the first start will do this work."
        )
        return Remedy(text, files=[last.path])

    again = _read_again(case, label, [it for it in opens if not it.is_write], ms_between)
    named = list(again)
    counts = " and ".join(f"{_name(path, named)} is read {again[path]:,} times" for path in named)
    text = f"{counts}. Where that is for the same content, read it once and keep the result."
    return Remedy(text, files=named) if named else None


def _read_again(
    case: Case, label: Label, opens: Sequence[FileOpen], ms_between: Callable[[int, int], float]
) -> dict[str, int]:
    """The files whose reads explain most of the work, with their counts. The largest is first."""
    its_own = set(label.pieces)

    @cache
    def is_other_work(line: Frame) -> bool:
        """Two jobs may take turns, and the one whose line opens the file is the reader."""
        on_line = [piece for piece in case.timeline if line in piece.stack.python]
        return total_ms(on_line) > OTHER_WORK_FROM * label.ms and not is_mostly(
            on_line, its_own.__contains__
        )

    reads: dict[str, list[FileOpen]] = defaultdict(list)
    for opened in opens:
        reads[opened.path].append(opened)
    again = {}
    # Each takes a pass over the slices, and most files are read only once.
    repeated = ((path, its) for path, its in reads.items() if len(its) > 1)
    for path, its in sorted(repeated, key=lambda item: -len(item[1]) * (item[1][0].size or 0)):
        # Reads that all come at one moment do not explain work that goes on for long after them.
        turn_ms = ms_between(its[0].time, its[-1].time) / (len(its) - 1)
        could_take_ms = SLOWEST_MS_PER_BYTE * (its[0].size or 0)
        if could_take_ms >= turn_ms > 0 and turn_ms * len(its) > MAJORITY * label.ms:
            # One that no sample was near counts too. Only the first few have a stack.
            same = [it for it in case.process.opens if it.path == path and not it.is_write]
            lines = set(filter(None, map(_line_of, same)))
            if not (lines and all(map(is_other_work, lines))):
                again[path] = len(same)
        if len(again) == MOST_NAMED:
            break
    return again


def _line_of(opened: FileOpen) -> Frame | None:
    return next((frame for frame in opened.stack.python if not standard_module(frame.file)), None)


def _name(path: str, named: Sequence[str]) -> str:
    """With its folder, if another has the same name."""
    has_namesake = sum(basename(other) == basename(path) for other in named) > 1
    return with_folder(path) if has_namesake else basename(path)


def _is_during(opened: FileOpen, pieces: Sequence[Slice]) -> bool:
    """True if the same module made it, in one of these slices or next to one."""
    at, body = bisect_left(pieces, opened.time, key=lambda piece: piece.end), opened.stack.body
    return any(
        piece.thread == opened.thread
        and piece.start - REACH <= opened.time <= piece.end + REACH
        and (body is None or (piece.stack.body or body).file == body.file)
        for piece in pieces[max(0, at - 1) : at + 1]
    )
