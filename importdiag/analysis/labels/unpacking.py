"""A one-file build that writes itself out before it can start Python."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.blame import claim
from importdiag.analysis.case import Case, Claim, grouped


def find(case: Case) -> Iterator[Claim]:
    slices = (piece for piece in case.unclaimed if piece.phase_kind == "unpack")
    for span, pieces in grouped(slices, lambda piece: piece.phase).items():
        result = claim(
            case,
            "unpacking",
            pieces,
            None,
            subject=span.name,
            title="the program unpacks itself before it starts Python",
            advice=(
                "A one-file build does that on every start. Build a folder instead (pyinstaller "
                "--onedir), or leave out large packages with --exclude-module."
            ),
            evidence=[f"It wrote Python's library to {span.name}."],
        )
        result.finding.fix_in = "project"
        yield result
