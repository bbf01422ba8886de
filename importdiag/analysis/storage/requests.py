"""Estimates what a start asks of file systems whose caches are cold.

docs/internals/analysis.md has the rules, and how well they fit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

from importdiag.analysis.storage.scope import Scope
from importdiag.model.file_uses import files_read, timed_uses
from importdiag.model.paths import dirname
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
    """Requests and bytes, each by whether they are in the scope."""

    def __init__(self, scope: Scope) -> None:
        self._has = cache(scope.has)
        self._looked_up: set[str] = set()
        self.requests, self.bytes = Counter[bool](), Counter[bool]()

    def look_up(self, path: str) -> bool:
        """Each name on the way is asked for once. Returns whether the file is in the scope."""
        folder = path.rpartition("/")[0] or dirname(path)
        is_counted = self._has(folder)
        if path not in self._looked_up:
            self._looked_up.add(path)
            self.requests[is_counted] += 1
            if folder not in self._looked_up:
                self.look_up(folder)
        return is_counted

    def ask(self, path: str, requests: int, size: int = 0) -> None:
        is_counted = self.look_up(path)
        self.requests[is_counted] += requests
        self.bytes[is_counted] += size

    def list(self, folder: str) -> None:
        self.look_up(folder)
        self.requests[self._has(folder)] += 1


def storage_of(recording: Recording) -> Storage | None:
    if not (known := recording.machine.sizes):
        return None
    tally, sizes = _Tally(Scope(recording)), known.by_path
    read, libraries, packages = set[str](), set[str](), set[str]()
    for process in recording.processes:
        uses = timed_uses(process)
        for _, (path, how, name) in uses:
            (tally.list if how == "list" else tally.look_up)(path)
            if how == "library" or (how == "module" and not path.endswith((".py", ".pyc"))):
                libraries.add(path)
            elif path.endswith("__init__.py") and name and not process.was_packed(name):
                packages.add(path)
        # Data is cached for all processes, but each open is a request.
        opens = Counter(opened.path for opened in process.opens if not opened.is_write)
        for path in files_read(process, uses):
            tally.ask(path, opens.get(path, 1))
            read.add(path)
    for path in packages:
        tally.ask(path, EXTENSION_SUFFIXES)

    large = {path: sizes[path] for path in read - libraries if sizes.get(path, 0) >= LARGE_FILE}
    _read_whole(tally, {path: sizes.get(path, 1) for path in read - libraries - large.keys()})
    _read_whole(tally, _parts_of_large_files(recording.processes, large))
    _read_libraries(tally, recording.processes, {it: sizes.get(it, 0) for it in libraries}, large)
    return Storage(
        tally.requests[True],
        sum(map(tally.look_up, read)),
        round(to_mb(tally.bytes[True]), 1),
        tally.requests[False],
        known.has_all and not any(process.capped_uses for process in recording.processes),
    )


def _read_whole(tally: _Tally, sizes: Mapping[str, int]) -> None:
    for path, size in sizes.items():
        tally.ask(path, -(-size // READ_SIZE), size)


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
    counted = set(filter(tally.look_up, sizes))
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
        size = int(guess * share) if path in counted else guess
        tally.ask(path, 1 + round(size / FAULT_SIZE), size)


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
    opened = min((it.time for it in process.paths_used if it.path in large), default=process.end)
    before = max((size for time, size in mapped if time <= opened), default=0)
    return max(before, max(size for _, size in mapped) - sum(large.values())) - mapped[0][1]
