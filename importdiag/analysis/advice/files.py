"""Advice from the files that some work opened. Opens are counted, so this is exact."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.model.paths import basename
from importdiag.model.recording import MILLISECOND, FileOpen

# An open comes just before the work on a file, or just after the work that it stores.
REACH = 10 * MILLISECOND
MOST_NAMED = 2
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

    reads: dict[str, list[FileOpen]] = defaultdict(list)
    for opened in (opened for opened in opens if not opened.is_write):
        reads[opened.path].append(opened)
    again = {}
    for path, its in sorted(reads.items(), key=lambda item: -len(item[1]) * (item[1][0].size or 0)):
        # Reads that all come at one moment do not explain work that goes on for long after them.
        turn_ms = ms_between(its[0].time, its[-1].time) / max(1, len(its) - 1)
        could_take_ms = SLOWEST_MS_PER_BYTE * (its[0].size or 0)
        if could_take_ms >= turn_ms > 0 and turn_ms * len(its) > MAJORITY * label.ms:
            again[path] = len(its)
    named = list(again)[:MOST_NAMED]
    counts = " and ".join(f"{basename(path)} is read {again[path]:,} times" for path in named)
    text = f"{counts}. Where that is for the same content, read it once and keep the result."
    return Remedy(text, files=named) if named else None


def _is_during(opened: FileOpen, pieces: Sequence[Slice]) -> bool:
    """True if the same module made it, in one of these slices or next to one."""
    at, body = bisect_left(pieces, opened.time, key=lambda piece: piece.end), opened.stack.body
    return any(
        piece.thread == opened.thread
        and piece.start - REACH <= opened.time <= piece.end + REACH
        and (body is None or (piece.stack.body or body).file == body.file)
        for piece in pieces[max(0, at - 1) : at + 1]
    )
