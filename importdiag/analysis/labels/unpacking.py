"""A one-file build that writes itself out before it can start Python."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import (
    Slice,
    grouped,
)


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    for span, its in grouped(pieces, lambda piece: piece.phase).items():
        label = Label(
            "unpacking",
            its,
            None,
            subject=span.name,
            title="the program unpacks itself before it starts Python",
            remedy=(
                "A one-file build does that on every start. Build a folder instead (pyinstaller "
                "--onedir), or leave out large packages with --exclude-module."
            ),
            evidence=[f"It wrote Python's library to {span.name}."],
        )
        label.fix_in = "project"
        yield label
