"""Estimates what a start asks of file systems whose caches are cold.

docs/internals/analysis.md has the rules, and how well they fit.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from importdiag.analysis.storage.scope import Scope, folder_of
from importdiag.model.file_uses import files_read, timed_uses
from importdiag.model.paths import is_within
from importdiag.model.recording import LoadedLibrary, ProcessRecording, Recording
from importdiag.model.storage import Storage
from importdiag.model.units import to_mb

KB = 1024
# The most that Linux asks for at once, by default.
READ_SIZE = 128 * KB
# A page fault asks for as much, but less what is in memory already.
FAULT_SIZE = 72 * KB
# A package's folder is asked for an `__init__` with each suffix of an extension.
EXTENSION_SUFFIXES = 3
# Where memory does not tell, a library is taken to be read that far, and for this share besides.
LIBRARY_HEAD, LIBRARY_SHARE = 256 * KB, 0.2
# A file of this size may be mapped, or only dipped into.
LARGE_FILE = 8 * KB * KB


class _Tally:
    """Requests and bytes, by path."""

    def __init__(self, scope: Scope) -> None:
        self._has = cache(scope.has)
        # Besides the one look-up that each path has.
        self.requests: defaultdict[str, int] = defaultdict(int)
        self.listings: list[str] = []
        self.bytes: dict[str, int] = {}

    def counts(self, path: str) -> bool:
        return self._has(folder_of(path))

    def totals(self) -> tuple[int, int]:
        """The requests in the scope, and the rest. Each folder on the way is looked up once."""
        by_folder = defaultdict(int, Counter(self.listings))
        for path, requests in self.requests.items():
            by_folder[folder_of(path)] += 1 + requests
        seen = set(self.requests)
        for folder in list(by_folder):
            while folder not in seen:
                seen.add(folder)
                by_folder[folder := folder_of(folder)] += 1
        counted = sum(requests for folder, requests in by_folder.items() if self._has(folder))
        return counted, sum(by_folder.values()) - counted


def storage_of(recording: Recording) -> Storage | None:
    if not (known := recording.machine.sizes):
        return None
    scope, sizes = Scope(recording), known.by_path
    tally, read, libraries, packages = _Tally(scope), set[str](), set[str](), set[str]()
    for process in recording.processes:
        uses = timed_uses(process)
        for _, (path, how, name) in uses:
            tally.requests.setdefault(path, 0)
            if how == "list":
                tally.listings.append(path)
            elif how == "library" or (name and not path.endswith((".py", ".pyc"))):
                libraries.add(path)
            elif name and path.endswith("__init__.py") and not process.was_packed(name):
                packages.add(path)
        # Data is cached for all processes, but each open is a request.
        opens = Counter(opened.path for opened in process.opens if not opened.is_write)
        for path in files_read(process, uses):
            tally.requests[path] += opens.get(path, 1)
            read.add(path)
    for path in packages:
        tally.requests[path] += EXTENSION_SUFFIXES

    whole = {path: sizes.get(path, 1) for path in read - libraries}
    large = {path: size for path, size in whole.items() if size >= LARGE_FILE}
    for path, size in (whole | _parts_of_large_files(recording.processes, large)).items():
        tally.requests[path] += -(-size // READ_SIZE)
        tally.bytes[path] = size
    _read_libraries(tally, recording.processes, {it: sizes.get(it, 0) for it in libraries}, large)
    counted, (requests, others) = list(filter(tally.counts, read)), tally.totals()
    sees_looks = recording.processes[0].has_hooks
    return Storage(
        requests,
        len(counted),
        round(to_mb(sum(map(tally.bytes.__getitem__, counted))), 1),
        others,
        known.has_all and sees_looks and not any(it.capped_uses for it in recording.processes),
        scope.network_mount_of_most(counted),
    )


def _parts_of_large_files(
    processes: Sequence[ProcessRecording], sizes: Mapping[str, int]
) -> dict[str, int]:
    """A start keeps what it reads, so a data set that is larger than its memory was not read."""
    most = max((step.resident for it in processes for step in it.memory_steps), default=None)
    share = min(1, most / sum(sizes.values())) if most and sizes else 1
    return {path: int(size * share) for path, size in sizes.items()}


def _read_libraries(
    tally: _Tally,
    processes: Sequence[ProcessRecording],
    sizes: Mapping[str, int],
    large: Mapping[str, int],
) -> None:
    """The loader reads each one's header, and the rest comes as its pages are touched."""
    guesses = {
        it: min(size, LIBRARY_HEAD + int(size * LIBRARY_SHARE)) for it, size in sizes.items()
    }
    counted = set(filter(tally.counts, sizes))
    growths = [growth for it in processes if (growth := _mapped_growth(it, large)) is not None]
    share = 1.0
    if growths and (guessed := sum(guesses[it] for it in counted)):
        first = {it.path for process in processes for it in _first_libraries(process)}
        others = sum(guesses[it] for it in sizes.keys() - counted - first)
        # Around each end of what is touched, more is read than is ever mapped.
        touched = max(0, max(growths) - others) + sum(min(sizes[it], READ_SIZE) for it in counted)
        # Without the auditor, an extension's own libraries show only in this memory.
        if any(process.libraries for process in processes):
            touched = min(touched, sum(sizes[it] for it in counted))
        share = touched / guessed
    for path, guess in guesses.items():
        tally.bytes[path] = int(guess * share) if path in counted else guess
        tally.requests[path] += 1 + round(tally.bytes[path] / FAULT_SIZE)


def _first_libraries(process: ProcessRecording) -> list[LoadedLibrary]:
    """Those that were in memory before it was first read."""
    return [
        it for step in process.memory_steps[:1] for it in process.libraries if it.start < step.time
    ]


def _mapped_growth(process: ProcessRecording, large: Mapping[str, int]) -> int | None:
    """How much of its libraries came into memory. Large data files may have been mapped too."""
    readings = filter(None, [*process.memory_steps, process.memory_last_seen])
    mapped = [(it.time, it.resident - it.anonymous) for it in readings if it.tells_files_apart]
    if not mapped or process.was_forked:
        return None
    if kit := process.kit and process.kit.folder:
        large = {path: size for path, size in large.items() if not is_within(path, kit)}
    opened = min((it.time for it in process.paths_used if it.path in large), default=process.end)
    before = max((size for time, size in mapped if time <= opened), default=0)
    return max(before, max(size for _, size in mapped) - sum(large.values())) - mapped[0][1]
