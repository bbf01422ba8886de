"""Turns the auditor's records, which are points in time, into spans for each library."""

from __future__ import annotations

from importdiag.capture.journal.stacks import StackDecoder
from importdiag.model.recording import Call, LibrarySpan, LoadedLibrary, ProcessRecording, SpanKind
from importdiag.model.stack import NO_STACK, Stack


class LoaderRecords:
    """The loader searches for and maps each library of a call, then relocates them all with no
    callback, then runs their constructors. So relocation lasts until the first constructor."""

    def __init__(self, process: ProcessRecording, decoder: StackDecoder) -> None:
        self.process = process
        self.decoder = decoder
        self._caller: Stack = NO_STACK
        self._by_name: dict[str, LoadedLibrary] = {}
        self._search: LibrarySpan | None = None
        self._unrelocated: list[LoadedLibrary] = []
        self._expects_constructors = False
        self._last_mapped = 0
        self._constructing: dict[str, LibrarySpan] = {}

    def _add(self, kind: SpanKind, library: LoadedLibrary, start: int, end: int) -> LibrarySpan:
        span = LibrarySpan(kind, library.path, library.thread, start, end, library=library)
        if "libimportdiag_" in library.path:
            span.kind = "observer"
        self.process.spans.append(span)
        return span

    def on_dlopen(self, time: int, thread: int, name: str, python: str, native: str) -> None:
        self._caller = self.decoder.stack(python, native)
        if name and not self.process.has_hooks:  # Only the sampler can tell how long it takes.
            self.process.calls.append(Call("dlopen", thread, time, name, self._caller))

    def on_search(self, time: int, thread: int, name: str) -> None:
        library = LoadedLibrary(name, thread, time, loaded_by=self._caller)
        self._search = self._add("search", library, time, time)

    def on_not_found(self, time: int, thread: int, tries: int, tries_in_variable: int) -> None:
        if self._search and self._search.library:
            self._search.end = time
            self._search.library.tries_in_library_path = tries_in_variable
        self._search = None

    def on_mapped(
        self,
        time: int,
        thread: int,
        name: str,
        path: str,
        address: int,
        last_try: int,
        tries: int,
        tries_in_variable: int,
        relocation_weight: int,
        has_constructors: bool,
    ) -> None:
        search, self._search = self._search, None
        if not (search and search.library):
            return
        library = self._by_name[name] = search.library
        library.path = search.name = self.decoder.absolute_paths[name] = path
        library.load_address = address
        library.tries_in_library_path = max(0, tries_in_variable - (tries_in_variable == tries))
        library.relocation_weight = relocation_weight
        search.end = last_try
        self._add("map", library, last_try, time)
        self.process.libraries.append(library)
        self._unrelocated.append(library)
        self._expects_constructors |= has_constructors
        self._last_mapped = time

    def on_all_mapped(self, time: int, thread: int) -> None:
        if not self._expects_constructors:
            self._end_relocation(time)

    def on_unloaded(self, time: int, thread: int) -> None:
        self._end_relocation(time)  # Relocation failed, and the loader backed out.

    def on_init(self, time: int, thread: int, name: str) -> None:
        self._end_relocation(time)
        if library := self._by_name.get(name):
            span = self._constructing[name] = self._add("constructors", library, time, time)
            span.ended = False

    def on_constructor(self, time: int, thread: int, name: str, offset: int, start: int) -> None:
        if library := self._by_name.get(name):
            library.constructors.append((self.decoder.locate(name, offset), time - start))

    def on_init_end(self, time: int, thread: int, name: str, count: int) -> None:
        span = self._constructing.pop(name, None)
        if span and span.library:
            span.end, span.ended = time, True
            span.library.constructor_count = count

    def _end_relocation(self, end: int) -> None:
        libraries, self._unrelocated = self._unrelocated, []
        self._expects_constructors = False
        start = position = self._last_mapped
        total, done = sum(library.relocation_weight + 1 for library in libraries), 0
        for library in reversed(libraries):  # Dependencies are relocated first.
            done += library.relocation_weight + 1
            library.shares_relocation = len(libraries) > 1
            position = self._add(
                "relocate", library, position, start + (end - start) * done // total
            ).end
