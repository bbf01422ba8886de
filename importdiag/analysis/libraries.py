"""The report's rows for shared libraries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.slices import Slice, to_ms
from importdiag.model.machine import Machine
from importdiag.model.paths import normalised
from importdiag.model.recording import MILLISECOND, LoadedLibrary, ProcessRecording
from importdiag.model.report import Constructor, Library

NAMED_FROM = MILLISECOND // 10
MOST_NAMED = 10
LIBRARY_PHASES = ("search", "map", "relocate", "constructors", "extension-load", "extension-init")


def library_of(piece: Slice) -> str | None:
    """The library that is being loaded or initialised."""
    phase = piece.phase
    return normalised(phase.name) if phase and phase.kind in LIBRARY_PHASES else None


def slowest_constructors(library: LoadedLibrary, machine: Machine) -> list[Constructor]:
    slowest = sorted(library.constructors, key=lambda pair: -pair[1])[:MOST_NAMED]
    return [
        Constructor(machine.symbol(address), to_ms(ns))
        for address, ns in slowest
        if ns >= NAMED_FROM
    ]


def library_rows(
    process: ProcessRecording, imports: ImportTree, slices: Iterable[Slice], machine: Machine
) -> list[Library]:
    """Times are wall times, less nested loads, imports and collections."""
    spent: dict[tuple[str | None, str | None], int] = defaultdict(int)
    for piece in slices:
        if library_path := library_of(piece):
            spent[library_path, piece.phase_kind] += piece.length

    rows = []
    by_path = {normalised(library.path): library for library in process.libraries}
    for path, library in by_path.items():
        if "libimportdiag_" in path:
            continue
        search, mapping, relocation, constructors, *init = (
            spent[path, kind] for kind in LIBRARY_PHASES
        )
        owner, body = imports.running_at(library.thread, library.start), library.loaded_by.body
        rows.append(
            Library(
                path,
                link_ms=to_ms(search + mapping + relocation),
                constructor_ms=to_ms(constructors + sum(init)),
                search_ms=to_ms(search),
                map_ms=to_ms(mapping),
                relocate_ms=to_ms(relocation),
                relocate_is_estimate=library.shares_relocation,
                init_ms=to_ms(sum(init)),
                constructor_count=library.constructor_count,
                constructors=slowest_constructors(library, machine),
                module=owner.name if owner else "__main__" if body else None,
                file=body.file if body else None,
                line=body.line if body else None,
            )
        )
    return sorted(rows, key=lambda row: -(row.link_ms + row.constructor_ms))
