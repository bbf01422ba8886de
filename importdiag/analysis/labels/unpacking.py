"""A one-file build that writes itself out before it can start Python."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import Slice, grouped


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    for span, group in grouped(pieces, lambda piece: piece.phase).items():
        yield Label(
            "unpacking",
            group,
            None,
            "the program unpacks itself before it starts Python",
            "A one-file build does that on every start. Build a folder instead (pyinstaller "
            "--onedir), or leave out large packages with --exclude-module.",
            subject=span.name,
            evidence=[f"It wrote Python's library to {span.name}."],
            fix_in="project",
        )
