"""Time lost looking in the wrong places: a long sys.path or LD_LIBRARY_PATH, or a slow finder."""

from __future__ import annotations

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import (
    Slice,
    grouped,
    heaviest,
    is_mostly,
    phase_name,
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
    return isinstance(piece.phase, FindSpan) and _misses_often(case, piece.phase)


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    by_phase = defaultdict(list, grouped(pieces, lambda piece: piece.phase_kind))
    by_search = grouped(by_phase["find"], _search_of)
    long = {search: group for search, group in by_search.items() if _misses_often(case, search)}
    if long:
        yield _long_sys_path(case, long, by_search)
    short = (piece for piece in by_phase["find"] if piece.phase not in long)
    yield from _slow_entries(case, short)
    for finder, group in grouped(by_phase["finder"], phase_name).items():
        yield _slow_finder(case, finder, group)
    if case.is_worth_showing(by_phase["search"]):
        yield _long_library_path(case, by_phase["search"])


def _search_of(piece: Slice) -> FindSpan | None:
    return piece.phase if isinstance(piece.phase, FindSpan) else None


def _misses_often(case: Case, search: FindSpan) -> bool:
    is_long = len(search.search_path) > ORDINARY_MISSES
    return is_long and len(_missed_entries(case, search)) > ORDINARY_MISSES


def _ended_on_the_path(search: FindSpan) -> bool:
    return bool(search.by_finder) and search.by_finder[-1][0].endswith("PathFinder")


def _missed_entries(case: Case, search: FindSpan) -> Sequence[str]:
    if search.origin is None:
        return search.search_path
    if not _ended_on_the_path(search):
        return ()
    home = absolute_path(search_entry_of(search.name, search.origin), case.process.folder)
    entries = search.search_path
    return list(takewhile(lambda entry: absolute_path(entry, case.process.folder) != home, entries))


def _long_sys_path(
    case: Case, long: dict[FindSpan, list[Slice]], searches: Iterable[FindSpan]
) -> Label:
    pieces = [piece for group in long.values() for piece in group]
    longest = max(len(search.search_path) for search in long)
    misses: Counter[str] = Counter()
    matched: set[str] = set()
    for search in searches:
        missed = _missed_entries(case, search)
        if search in long:
            misses.update(missed)
        if _ended_on_the_path(search):
            matched.update(search.search_path[len(missed) : len(missed) + 1])
    idle = [entry for entry in misses if entry not in matched]
    return Label(
        "search-path",
        pieces,
        _asker(case, pieces),
        f"sys.path has {longest:,} entries, which gave {misses.total():,} misses",
        f"Drop the {len(idle):,} entries that never matched, or put those that do first.",
        subject="sys.path",
        subjects=idle,
        mechanism=Mechanism.SYS_PATH,
        count=misses.total(),
        evidence=[
            f"{entry or '.'}: {counted(n, 'miss', 'misses')}" for entry, n in misses.most_common(3)
        ],
    )


def _asker(case: Case, pieces: Sequence[Slice]) -> Way:
    """The line whose imports were searched for longest."""

    def asking(piece: Slice) -> tuple[ImportSpan | None, tuple[Frame, ...]] | None:
        return (case.imports.parents[piece.owner], piece.owner.asked_by) if piece.owner else None

    parent, frames = heaviest(pieces, asking) or (None, ())
    return way_at(case.tree, parent, Stack(frames))


def _slow_entries(case: Case, pieces: Iterable[Slice]) -> Iterator[Label]:
    """One entry can be slow by itself: a huge folder or archive, or one with a hook of its own."""
    running = (piece for piece in pieces if piece.state == "running" and piece.cause == "find")
    by_culprit: dict[tuple[str, str], list[Slice]] = defaultdict(list)
    for search, group in grouped(running, _search_of).items():
        if total_ms(group) < SLOW_SEARCH_MS:
            break
        samples = case.process.samples_of(search.thread)
        first = bisect(samples, search.start, key=lambda sample: sample.time)
        last = bisect(samples, search.end, key=lambda sample: sample.time)
        culprits = (_searched_by(case, sample, group[0].owner) for sample in samples[first:last])
        for culprit, _ in Counter(filter(None, culprits)).most_common(1):
            by_culprit[culprit] += group
    for (what, subject), group in by_culprit.items():
        if case.is_worth_showing(group):
            title, advice = SLOW_ENTRIES[what]
            yield Label(
                "search-path",
                group,
                _asker(case, group),
                subject=subject,
                count=len({piece.phase for piece in group}),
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


def _slow_finder(case: Case, finder: str, pieces: list[Slice]) -> Label:
    searches = (span for span in case.process.spans if isinstance(span, FindSpan) and span.origin)
    found = {span.name for span in searches if span.by_finder and span.by_finder[-1][0] == finder}
    advice = "Have it return early for others' names, or take it off sys.meta_path."
    if "editable" in finder.lower():
        advice = "Install that package without -e."
    elif is_mostly(pieces, lambda piece: piece.owner and piece.owner.name in found):
        advice = "It is slow to find its own modules. Import fewer, or have it keep an index."
    asked, way = len({piece.phase for piece in pieces}), _asker(case, pieces)
    title = f"the finder {finder} slows {counted(asked, 'import')}"
    return Label("search-path", pieces, way, title, advice, subject=finder, count=asked)


def _tries(piece: Slice) -> int:
    library = piece.phase.library if isinstance(piece.phase, LibrarySpan) else None
    return library.tries_in_library_path if library else 0


def _long_library_path(case: Case, pieces: list[Slice]) -> Label:
    misses = sum({piece.phase: _tries(piece) for piece in pieces}.values())
    return Label(
        "search-path",
        pieces,
        way_at(case.tree, heaviest(pieces, lambda piece: piece.owner)),
        f"the loader missed {misses:,} times in LD_LIBRARY_PATH",
        "Shorten LD_LIBRARY_PATH to the folders that hold libraries this program needs.",
        subject="LD_LIBRARY_PATH",
        mechanism=Mechanism.LIBRARY_PATH,
        count=misses,
    )
