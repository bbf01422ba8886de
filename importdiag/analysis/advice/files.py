"""Advice from the files that some work opened. Opens are counted, so this is exact."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import MAJORITY, Slice
from importdiag.model.paths import basename
from importdiag.model.recording import MILLISECOND, FileOpen

FEWEST_READS = 2
# An open comes just before the work on a file, or just after the work that it stores.
REACH = 10 * MILLISECOND


def for_files(case: Case, label: Label) -> Remedy | None:
    if label.imported or not (opens := opens_in(case, label.pieces)):
        return None
    if lost := next((it for it in opens if it.is_folder_gone), None):
        return Remedy(
            f"It writes {basename(lost.path)} in a folder that is deleted at exit. If that is a "
            "cache, give it a folder that lasts, and only the first start will do this work."
        )
    reads = Counter(each.path for each in opens if not each.is_write)
    path, count = next(iter(reads.most_common(1)), ("", 0))
    times = [each.time for each in opens if each.path == path]
    # Reads that all come at one moment do not explain work that goes on for long after them.
    during = sum(it.length for it in label.pieces if times and times[0] <= it.start < times[-1])
    is_throughout = during * count > MAJORITY * (count - 1) * sum(it.length for it in label.pieces)
    if count >= FEWEST_READS and count > MAJORITY * reads.total() and is_throughout:
        count = sum(each.path == path and not each.is_write for each in case.process.opens)
        return Remedy(
            f"{basename(path)} is read {count:,} times. Read it once, and keep the result."
        )
    return None


def opens_in(case: Case, pieces: Sequence[Slice]) -> list[FileOpen]:
    """Those that the same line of a module's body made, during these slices or next to them."""
    ordered = sorted(pieces, key=lambda piece: piece.start) if case.process.opens else []

    def is_near(each: FileOpen) -> bool:
        at = bisect_left(ordered, each.time, key=lambda piece: piece.end)
        body = each.stack.body
        return any(
            piece.thread == each.thread
            and piece.start - REACH <= each.time <= piece.end + REACH
            and (body is None or (piece.stack.body or body).file == body.file)
            for piece in ordered[max(0, at - 1) : at + 1]
        )

    return list(filter(is_near, case.process.opens)) if ordered else []
