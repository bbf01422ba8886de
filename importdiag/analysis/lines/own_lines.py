"""The report's rows for lines of own code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from importdiag.analysis.case import Case, grouped
from importdiag.analysis.ledger.timeline import Slice, ledger_of, total_ms
from importdiag.analysis.lines.call_names import call_name, usual_spot
from importdiag.analysis.lines.routes import Spot
from importdiag.model.imports import package_of
from importdiag.model.paths import absolute_path
from importdiag.model.recording import ImportSpan
from importdiag.model.report import Line, PackageCost

# The source is parsed only for lines with this share of the run, and for the first few.
NAMED_FROM_SHARE, ALWAYS_NAMED = 0.01, 3


def own_lines(case: Case) -> list[Line]:
    legs = ((piece, case.routes.of(piece)) for piece in case.timeline if piece.cause != "observer")
    spots = {piece: leg.own for piece, leg in legs if leg and leg.own}
    by_line = grouped(spots, lambda piece: spots[piece].place)
    return [
        _row(case, {piece: spots[piece] for piece in pieces}, position < ALWAYS_NAMED)
        for position, pieces in enumerate(by_line.values())
    ]


def reported_path(case: Case, file: str) -> str:
    """Python 3.8 names a script as it was typed."""
    return file if file.startswith("<") else absolute_path(file, case.process.folder)


def _row(case: Case, spots: dict[Slice, Spot], is_among_the_first: bool) -> Line:
    spot, ms = usual_spot(spots), total_ms(spots)

    return Line(
        reported_path(case, spot.frame.file),
        spot.frame.line,
        round(ms, 3),
        call_name(case, spot, spots, is_among_the_first or ms >= NAMED_FROM_SHARE * case.wall_ms),
        is_import=spot.imported is not None,
        function=None if spot.frame.is_body else spot.frame.function,
        imports=packages_beneath(
            case, spot, [piece for piece in spots if _is_beneath_an_import(spots[piece])]
        ),
        ledger=ledger_of(spots),
    )


def _is_beneath_an_import(spot: Spot) -> bool:
    """A hook's own lines run during an import that they did not ask for."""
    return spot.leg.importing is not None and spot.frame in spot.leg.importing.asked_by


def count_modules(pieces: Sequence[Slice]) -> int:
    """A search that found nothing is no module."""
    return sum(
        bool(span.origin) or not span.error for span in {it.owner for it in pieces if it.owner}
    )


def packages_beneath(case: Case, spot: Spot, pieces: Sequence[Slice]) -> list[PackageCost]:
    """A called library may import a part of itself first, and that imports the real cost."""
    called = case.routes.package_of(spot.callee) if spot.callee and not spot.imported else None

    @cache
    def package(owner: ImportSpan) -> str:
        chain = case.imports.chain(owner)
        askers = [[(frame.file, frame.line) for frame in span.asked_by] for span in chain]
        start = next(
            (at for at, places in enumerate(askers) if spot.place in places), len(chain) - 1
        )
        packages = (package_of(span.name) for span in chain[start:])
        return next((name for name in packages if name != called), called or "")

    by_package = grouped(pieces, lambda piece: package(piece.owner) if piece.owner else None)
    return [
        PackageCost(name, round(total_ms(its), 3), count_modules(its))
        for name, its in by_package.items()
        if count_modules(its)
    ]
