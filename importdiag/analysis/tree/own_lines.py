"""The report's rows for lines of own code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from importdiag.analysis.case import Case, grouped
from importdiag.analysis.timeline.slices import Slice, ledger_of, total_ms
from importdiag.analysis.tree.call_names import call_name, usual_spot
from importdiag.analysis.tree.routes import Spot
from importdiag.model.imports import package_of, summed_mb
from importdiag.model.paths import absolute_path, is_installed, is_standard
from importdiag.model.recording import ImportSpan
from importdiag.model.report import Import, Line, PackageCost

# Parsing a large library's files takes long, so calls are named only on the costliest lines: the
# first few, those with this share of the run, and this many of a project's own files.
ALWAYS_NAMED, NAMED_FROM_SHARE, NAMED_IN_A_PROJECT = 3, 0.02, 30


class OwnLines:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._spots = by_own_line(case, (it for it in case.timeline if it.cause != "observer"))
        self._usual = list(map(usual_spot, self._spots))
        self.rows = [_row(case, *pair) for pair in zip(self._usual, self._spots, strict=True)]
        self._name_calls()

    def add_memory(self, imports: Sequence[Import]) -> None:
        """`imports` are the rows of all the process's imports."""
        if summed_mb(imports) is None:
            return
        brought: dict[int | None, list[ImportSpan]] = defaultdict(list)
        for span, row in zip(self._case.imports.spans, imports, strict=True):
            brought[row.line_index].append(span)
        for position, line in enumerate(self.rows):
            package = _packager(self._case, self._usual[position])
            sizes: dict[str, float] = defaultdict(float)
            for span in brought[position]:
                sizes[package(span)] += imports[self._case.imports.index[span]].memory_mb or 0
            line.memory_mb = round(sum(sizes.values()), 3)
            for cost in line.imports:
                cost.memory_mb = round(sizes[cost.name], 3)

    def _name_calls(self) -> None:
        for position, row in enumerate(self.rows):
            most = (
                ALWAYS_NAMED
                if is_installed(row.file) or is_standard(row.file)
                else NAMED_IN_A_PROJECT
            )
            is_costly = position < most or row.ms >= NAMED_FROM_SHARE * self._case.wall_ms
            row.call = call_name(
                self._case, self._usual[position], self._spots[position], is_costly
            )


def by_own_line(case: Case, pieces: Iterable[Slice]) -> list[dict[Slice, Spot]]:
    """The costliest line first. Time beneath no own line is left out."""
    legs = ((piece, case.routes.of(piece)) for piece in pieces)
    spots = {piece: leg.own for piece, leg in legs if leg and leg.own}
    places = {spot: spot.place for spot in set(spots.values())}
    by_line = grouped(spots, lambda piece: places[spots[piece]]).values()
    return [{piece: spots[piece] for piece in its} for its in by_line]


def reported_path(case: Case, file: str) -> str:
    """Python 3.8 names a script as it was typed."""
    return file if file.startswith("<") else absolute_path(file, case.process.folder)


def _row(case: Case, spot: Spot, spots: dict[Slice, Spot]) -> Line:
    importing = {each for each in set(spots.values()) if each.is_above_the_import}
    return Line(
        reported_path(case, spot.frame.file),
        spot.frame.line,
        round(total_ms(spots), 3),
        is_import=spot.imported is not None,
        function=None if spot.frame.is_body else spot.frame.function,
        imports=packages_beneath(
            case, spot, [piece for piece in spots if spots[piece] in importing]
        ),
        ledger=ledger_of(spots),
        thread=case.thread_name(spots),
    )


def count_modules(pieces: Sequence[Slice]) -> int:
    """A search that found nothing is no module."""
    return sum(
        bool(span.origin) or not span.error for span in {it.owner for it in pieces if it.owner}
    )


def _packager(case: Case, spot: Spot) -> Callable[[ImportSpan], str]:
    """A called library may import a part of itself first, and that imports the real cost."""
    called = case.routes.package_of(spot.callee) if spot.callee and not spot.imported else None
    place = spot.place
    # One is made for every line, and functools.cache is slow to set up.
    known: dict[ImportSpan, str] = {}

    def package(owner: ImportSpan) -> str:
        """That of the outermost import beneath the line, other than of the called package."""
        if owner not in known:
            parent = case.imports.parents[owner]
            is_outermost = any((frame.file, frame.line) == place for frame in owner.asked_by)
            outer = called if is_outermost or parent is None else package(parent)
            known[owner] = outer if outer and outer != called else package_of(owner.name)
        return known[owner]

    return package


def packages_beneath(case: Case, spot: Spot, pieces: Sequence[Slice]) -> list[PackageCost]:
    package = _packager(case, spot)
    by_package = grouped(pieces, lambda piece: package(piece.owner) if piece.owner else None)
    return [
        PackageCost(name, round(total_ms(its), 3), modules)
        for name, its in by_package.items()
        if (modules := count_modules(its))
    ]
