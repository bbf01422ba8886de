"""Time lost looking in the wrong places: a long sys.path or LD_LIBRARY_PATH, or a slow finder."""

from __future__ import annotations

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import (
    MAJORITY,
    Slice,
    grouped,
    heaviest,
    total_ms,
)
from importdiag.analysis.tree.way import Way, way_at
from importdiag.model.paths import absolute_path, search_entry_of
from importdiag.model.recording import FindSpan, ImportSpan, LibrarySpan, Sample
from importdiag.model.report import Mechanism
from importdiag.model.stack import Frame, Stack
from importdiag.model.system_call import MAY_LIST_A_FOLDER
from importdiag.model.units import counted

# A fresh virtual environment already has five entries.
ORDINARY_MISSES = 8
# The loader tries several subfolders of each entry until it learns that they do not exist.
ORDINARY_LOADER_TRIES = 2 * ORDINARY_MISSES
# An ordinary search takes about 0.1 ms.
SLOW_SEARCH_MS = 3
SLOW_ENTRIES = {
    "folder": (
        "an import has to list all of {}",
        "Move the data out of that folder, or take the folder off sys.path.",
    ),
    "archive": (
        "{} reads the index of a large archive on sys.path",
        "Unpack the archive, or leave out what is not imported from it.",
    ),
    "hook": (
        "the path hook {} slows the search for modules",
        "Have it return early for others' names, or move its entry to the end of sys.path.",
    ),
}


def covers(case: Case, piece: Slice) -> bool:
    """For a slice of a search. Waiting for files is the storage's fault, unless they are many."""
    if piece.phase_kind == "search":
        return _tries(piece) > ORDINARY_LOADER_TRIES
    if piece.state == "running" or piece.phase_kind == "finder":
        return True
    search = piece.phase if isinstance(piece.phase, FindSpan) else None
    return bool(search and len(_missed_entries(search, case.process.folder)) > ORDINARY_MISSES)


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    by_phase = defaultdict(list, grouped(pieces, lambda piece: piece.phase_kind))
    long_path = list(_long_sys_path(case, by_phase["find"]))
    explained = {piece for label in long_path for piece in label.pieces}
    yield from long_path
    yield from _slow_entries(case, [it for it in by_phase["find"] if it not in explained])
    yield from _slow_finders(case, by_phase["finder"])
    yield from _long_library_path(case, by_phase["search"])


def _missed_entries(search: FindSpan, folder: str | None) -> Sequence[str]:
    if not search.by_finder or not search.by_finder[-1][0].endswith("PathFinder"):
        return search.search_path if search.origin is None else ()
    home = search_entry_of(search.name, search.origin or "")
    for position, entry in enumerate(search.search_path):
        if search.origin and absolute_path(entry, folder) == absolute_path(home, folder):
            return search.search_path[:position]
    return search.search_path


def _long_sys_path(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    def search_of_path(each: Slice) -> FindSpan | None:
        return each.phase if isinstance(each.phase, FindSpan) and each.phase.search_path else None

    by_search = grouped(pieces, search_of_path)
    slices: list[Slice] = []
    misses: Counter[str] = Counter()
    longest = 0
    for search, its_slices in by_search.items():
        if len(search.search_path) > ORDINARY_MISSES:
            missed = _missed_entries(search, case.process.folder)
            if len(missed) > ORDINARY_MISSES:
                slices += its_slices
                misses.update(missed)
                longest = max(longest, len(search.search_path))
    if not slices:
        return
    matched = {_entry_that_matched(search, case) for search in by_search}
    idle = [entry for entry in misses if entry not in matched]
    label = Label(
        "search-path",
        slices,
        _asker(case, slices),
        subject="sys.path",
        mechanism=Mechanism.SYS_PATH,
        count=misses.total(),
        title=f"sys.path has {longest:,} entries, which gave {misses.total():,} misses",
        remedy=f"Drop the {len(idle):,} entries that never matched, or put those that do first.",
        evidence=[
            f"{entry or '.'}: {counted(n, 'miss', 'misses')}" for entry, n in misses.most_common(3)
        ],
    )
    label.subjects = idle
    yield label


def _entry_that_matched(search: FindSpan, case: Case) -> str | None:
    position = len(_missed_entries(search, case.process.folder))
    was_on_path = search.by_finder and search.by_finder[-1][0].endswith("PathFinder")
    return (
        search.search_path[position] if was_on_path and position < len(search.search_path) else None
    )


def _asker(case: Case, slices: Sequence[Slice]) -> Way:
    """The line whose imports were searched for longest."""

    def asking(each: Slice) -> tuple[ImportSpan | None, tuple[Frame, ...]] | None:
        return (case.imports.parents[each.owner], each.owner.asked_by) if each.owner else None

    parent, frames = heaviest(slices, asking) or (None, ())
    return way_at(case.tree, parent, Stack(frames))


def _slow_entries(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    """One entry can be slow by itself: a huge folder or archive, or one with a hook of its own."""
    by_search = grouped(
        (each for each in pieces if each.state == "running" and each.cause == "find"),
        lambda each: each.phase if isinstance(each.phase, FindSpan) else None,
    )
    by_culprit: dict[tuple[str, str], list[Slice]] = defaultdict(list)
    for search, slices in by_search.items():
        if total_ms(slices) < SLOW_SEARCH_MS:
            break
        samples = case.process.samples_of(search.thread)
        first, last = (
            bisect(samples, at, key=lambda s: s.time) for at in (search.start, search.end)
        )
        culprits = (_searched_by(case, sample, slices[0].owner) for sample in samples[first:last])
        for culprit, _ in Counter(filter(None, culprits)).most_common(1):
            by_culprit[culprit] += slices
    for (what, subject), slices in by_culprit.items():
        if case.is_worth_showing(slices):
            title, advice = SLOW_ENTRIES[what]
            yield Label(
                "search-path",
                slices,
                _asker(case, slices),
                subject=subject,
                count=len({each.phase for each in slices}),
                title=title.format(subject),
                remedy=advice,
            )


def _searched_by(case: Case, sample: Sample, owner: ImportSpan | None) -> tuple[str, str] | None:
    if sample.path and sample.system_call in MAY_LIST_A_FOLDER:
        return "folder", sample.path
    # The import system's own frames are left out of a stack, so the next one in is a hook's.
    frames, asked_by = sample.stack.python, owner.asked_by if owner else ()
    inner = frames[: frames.index(asked_by[0])] if asked_by and asked_by[0] in frames else ()
    hook = next((frame for frame in inner[::-1] if frame.function != "import_module"), None)
    if hook is None or sample.in_callback:
        return None
    module = case.modules.of(hook.file)
    return ("archive", module) if module == "zipimport" else ("hook", f"{module}.{hook.function}")


def _slow_finders(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    for finder, slices in grouped(
        pieces, lambda each: each.phase.name if each.phase else None
    ).items():
        asked = len({each.phase for each in slices})
        yield Label(
            "search-path",
            slices,
            _asker(case, slices),
            subject=finder,
            count=asked,
            title=f"the finder {finder} slows {counted(asked, 'import')}",
            remedy=_finder_advice(case, finder, slices),
        )


def _finder_advice(case: Case, finder: str, slices: Sequence[Slice]) -> str:
    if "editable" in finder.lower():
        return "Install that package without -e."
    searches = (span for span in case.process.spans if isinstance(span, FindSpan) and span.origin)
    found = {span.name for span in searches if span.by_finder and span.by_finder[-1][0] == finder}
    on_own = total_ms(each for each in slices if each.owner and each.owner.name in found)
    if on_own > MAJORITY * total_ms(slices):
        return "It is slow to find its own modules. Import fewer, or have it keep an index."
    return "Have it return early for others' names, or take it off sys.meta_path."


def _tries(piece: Slice) -> int:
    library = piece.phase.library if isinstance(piece.phase, LibrarySpan) else None
    return library.tries_in_library_path if library else 0


def _long_library_path(case: Case, slices: list[Slice]) -> Iterator[Label]:
    if case.is_worth_showing(slices):
        misses = sum({each.phase: _tries(each) for each in slices}.values())
        yield Label(
            "search-path",
            slices,
            way_at(case.tree, heaviest(slices, lambda each: each.owner)),
            subject="LD_LIBRARY_PATH",
            mechanism=Mechanism.LIBRARY_PATH,
            count=misses,
            title=f"the loader missed {misses:,} times in LD_LIBRARY_PATH",
            remedy="Shorten LD_LIBRARY_PATH to the folders that hold libraries this program needs.",
        )
