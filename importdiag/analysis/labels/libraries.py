"""Loading libraries: the dynamic loader's work, ELF constructors and extensions' init functions."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.libraries import library_of, slowest_constructors
from importdiag.analysis.timeline.slices import (
    MAJORITY,
    MOST_LINES,
    Slice,
    grouped,
    heaviest,
    time_lines,
    total_ms,
    with_times,
)
from importdiag.analysis.tree.way import way_at, way_of
from importdiag.model.paths import basename, normalised
from importdiag.model.recording import LibrarySpan
from importdiag.model.stack import Stack
from importdiag.model.units import counted, duration

# A library is named in the title from this share of all linking.
STANDS_OUT_FROM = 0.25
# Describing a library means finding its symbols. A smaller one could not be a part of a finding.
LEAST_SHARE = 0.002


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    linking = [piece for piece in pieces if piece.cause == "link"]
    if case.is_worth_showing(linking):
        yield _linking(case, linking)
    work = (piece for piece in pieces if piece.cause != "link" and piece.side == "native")
    for path, group in grouped(work, library_of).items():
        if total_ms(group) >= LEAST_SHARE * case.whole_ms:
            is_elf = heaviest(group, lambda piece: piece.phase_kind) == "constructors"
            label = (_elf_constructors if is_elf else _extension_init)(case, path, group)
            label.library = label.subject = path
            yield label


def _linking(case: Case, pieces: list[Slice]) -> Label:
    by_library = grouped(pieces, library_of)
    path, costliest = next(iter(by_library.items()))
    library = costliest[0].phase.library if isinstance(costliest[0].phase, LibrarySpan) else None
    steps = grouped(pieces, lambda piece: piece.phase_kind)
    stands_out = total_ms(costliest) > STANDS_OUT_FROM * total_ms(pieces)
    which = f"{basename(path)} above all" if stands_out else "each quick"
    return Label(
        "link",
        pieces,
        way_at(case.tree, costliest[0].owner, Stack(library.loaded_by.python if library else ())),
        f"linking {counted(len(by_library), 'library', 'libraries')}, {which}",
        "Load fewer libraries at start. Their authors could export fewer symbols.",
        subject=path,
        count=len(by_library),
        evidence=[with_times(steps), *time_lines(by_library)],
        library=path,
    )


def _elf_constructors(case: Case, path: str, pieces: list[Slice]) -> Label:
    library = next(found for found in case.process.libraries if normalised(found.path) == path)
    slowest = slowest_constructors(library, case.recording.machine)
    name, count = basename(path), library.constructor_count
    is_one = bool(slowest) and slowest[0].ms > MAJORITY * total_ms(pieces)
    # They are counted when the last has returned.
    several = counted(count, "constructor") if count else "its constructors"
    owner = case.imports.running_at(library.thread, library.start)
    stack = Stack(library.loaded_by.python, way_of(case.tree, pieces).stack.native)
    return Label(
        "native-constructor",
        pieces,
        way_at(case.tree, owner, stack),
        f"{name} runs {f'the constructor {slowest[0].symbol}' if is_one else several}",
        "Load the library only when it is needed, or use a build with less in it.",
        count=count or None,
        evidence=[f"{duration(row.ms)}: {row.symbol}" for row in slowest[:MOST_LINES]],
        symbol=slowest[0].symbol if slowest else None,
    )


def _extension_init(case: Case, path: str, pieces: list[Slice]) -> Label:
    owner, seen = heaviest(pieces, lambda piece: piece.owner), way_of(case.tree, pieces).stack
    stack = Stack(seen.python or (owner.asked_by if owner else ()), seen.native)
    what = "initialises" if case.process.has_hooks else "loads and initialises"
    # Without the hooks, this is also a library that ctypes loads.
    is_imported = owner and normalised(owner.origin or path) == path
    name = f"the extension {owner.name}" if owner and is_imported else basename(path)
    own = [address for address in seen.foreign if normalised(address.library) == path]
    return Label(
        "native-constructor",
        pieces,
        way_at(case.tree, owner, stack),
        f"{name} {what}",
        "Its authors could move the work to first use.",
        symbol=case.recording.machine.symbol(own[0]) if own else None,
    )
