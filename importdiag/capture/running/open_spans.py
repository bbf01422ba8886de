"""Turns the stacks that were seen from outside into spans of imports and of constructors."""

from __future__ import annotations

from collections import defaultdict
from itertools import takewhile
from typing import NamedTuple

from importdiag.capture.journal.import_records import asking_lines
from importdiag.model.recording import (
    ImportSpan,
    LibrarySpan,
    LoadedLibrary,
    ProcessRecording,
    Span,
)
from importdiag.model.stack import LOADER, Frame, Stack

# The file of the frame that stands for an import. Its function is the module's name.
IMPORT = "<import>"
# dlopen reaches a constructor through at least this many of the loader's functions. The loader
# calls out to a library at other times too, but by fewer.
LOADER_FRAMES_OF_A_LOAD = 3


class Doing(NamedTuple):
    """An import, or the constructors of a library."""

    name: str
    is_import: bool
    asked_by: tuple[Frame, ...]


def _to_a_body(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """An extension has no body, and nor has a module yet while its package is imported."""
    kept: list[Frame] = []
    for frame in frames:
        if frame.file != IMPORT:
            kept.append(frame)
        elif any(each.is_body for each in kept):
            break
    return tuple(kept)


def within_innermost_body(stack: Stack) -> Stack:
    return Stack(_to_a_body(stack.python), stack.native)


def _imports_in(stack: Stack) -> list[Doing]:
    """Outermost first."""
    return [
        Doing(frame.function, True, asking_lines(_to_a_body(stack.python[depth:])))
        for depth, frame in reversed(list(enumerate(stack.python)))
        if frame.file == IMPORT
    ]


def _constructors_in(stack: Stack) -> list[Doing]:
    in_loader = [depth for depth, it in enumerate(stack.native) if LOADER.search(it.library)]
    if len(in_loader) < LOADER_FRAMES_OF_A_LOAD:
        return []
    called = (stack.native[depth - 1] for depth in in_loader if depth)
    library = next((it.library for it in called if it.role == "library"), None)
    return [Doing(library, False, _to_a_body(stack.python))] if library else []


def _file_of(module: str, stack: Stack) -> str | None:
    """That of the body which the import runs, once it has begun to."""
    inner = takewhile(lambda frame: frame != Frame(IMPORT, 0, module), stack.python)
    own = takewhile(lambda frame: frame.file != IMPORT, reversed(list(inner)))
    return next((frame.file for frame in own if frame.is_body), None)


class OpenSpans:
    """A span begins at the look before the first that saw it, as a sample stands for the time
    before it. So an import that is quicker than the looks may be missed, and another gets its time.
    """

    def __init__(self, process: ProcessRecording) -> None:
        self._process = process
        self._open: dict[int, list[tuple[Doing, Span]]] = defaultdict(list)

    def _awaits_an_import(self, thread: int, stack: Stack) -> bool:
        """Whether the import system is at a module that another thread is importing already."""
        if not stack.python or stack.python[0].file != IMPORT:
            return False
        others = (its for other, its in self._open.items() if other != thread)
        return any(doing.name == stack.python[0].function for its in others for doing, _ in its)

    def note(self, thread: int, stack: Stack) -> None:
        """Before the poll that read this stack is added."""
        polls, spans = self._process.polls_of(thread), self._open[thread]
        since = polls[-1].time if polls else 0
        imports = _imports_in(stack)
        now = imports[:-1] if self._awaits_an_import(thread, stack) else imports
        now += _constructors_in(stack)
        pairs = zip(now, spans, strict=False)
        kept = len(list(takewhile(lambda pair: pair[0] == pair[1][0], pairs)))
        for _, span in spans[kept:]:
            span.end, span.ended = since, True
        spans[kept:] = [(doing, self._begin(doing, thread, since)) for doing in now[kept:]]
        for doing, span in spans:
            if isinstance(span, ImportSpan) and not span.origin:
                span.origin = _file_of(doing.name, stack)

    def _begin(self, doing: Doing, thread: int, time: int) -> Span:
        span: Span = ImportSpan("import", doing.name, thread, time, time, False, doing.asked_by)
        if not doing.is_import:
            library = LoadedLibrary(doing.name, thread, time, loaded_by=Stack(doing.asked_by))
            span = LibrarySpan("constructors", doing.name, thread, time, time, False, library)
            self._process.libraries.append(library)
        self._process.spans.append(span)
        return span
