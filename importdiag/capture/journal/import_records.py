"""Turns the probe's records of imports and their phases into spans."""

from __future__ import annotations

import sys
from collections import defaultdict
from itertools import dropwhile, pairwise

from importdiag.capture.journal.records import NEXT_ITEM
from importdiag.capture.journal.stacks import StackDecoder
from importdiag.model.recording import (
    CompileSpan,
    FindSpan,
    ImportSpan,
    ProcessRecording,
    SearchPath,
    Span,
    SpanKind,
)
from importdiag.model.stack import Frame

STANDARD_FINDERS = ("_frozen_importlib", "importlib._bootstrap")
# A quicker answer from a finder is the cost of asking it.
NOTABLE_FINDER_NS = 20_000
PLAIN_SPANS: dict[str, SpanKind] = {
    "extension-load": "extension-load",
    "extension-init": "extension-init",
    "phase": "phase",
}


def _is_import_function(frame: Frame) -> bool:
    return (
        frame.function in ("import_module", "reload", "__getattribute__")
        and "importlib" in frame.file
    )


def asking_lines(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    return tuple(dropwhile(_is_import_function, frames))


class ImportRecords:
    def __init__(self, process: ProcessRecording, decoder: StackDecoder) -> None:
        self.process = process
        self.decoder = decoder
        self._open: dict[int, list[Span]] = defaultdict(list)
        self._finders: list[str] = []
        self._site_hook: Span | None = None
        self._kits_import: Span | None = None
        self.is_starting_up = True

    def _begin(self, span: Span) -> None:
        span.ended = False
        self._open[span.thread].append(span)
        self.process.spans.append(span)

    def _end(self, time: int, thread: int, kind: str, name: str) -> Span | None:
        """Greenlets and generators can interleave spans, so the innermost need not be the one."""
        for span in reversed(self._open[thread]):
            if span.kind == kind and span.name == name:
                self._open[thread].remove(span)
                span.end, span.ended = time, True
                return span
        return None

    def add_finished(
        self, kind: SpanKind, name: str, thread: int, start: int, start_cpu: int, end: int
    ) -> None:
        self.process.cpu_clocks[thread].append((start, start_cpu))
        self.process.spans.append(Span(kind, name, thread, start, end))

    def end_all(self, time: int) -> None:
        """The process has replaced its program."""
        for spans in self._open.values():
            for span in spans:
                span.end, span.ended = time, True
        self._open.clear()
        self.is_starting_up = True

    def on_import(self, time: int, thread: int, name: str, asked_by: str) -> None:
        if name in ("sitecustomize", "usercustomize"):
            self.end_site_hook(time)
        lines = asking_lines(self.decoder.frames(asked_by))
        if name == "sitecustomize":
            lines = ()  # Without the native hooks, it is importdiag's own that asks.
        self._begin(ImportSpan("import", name, thread, time, time, asked_by=lines))

    def on_import_end(self, time: int, thread: int, name: str, error: str) -> None:
        if name == "site":
            self.end_site_hook(time)
        span = self._end(time, thread, "import", name)
        if not isinstance(span, ImportSpan):
            return
        span.error = error or None
        is_hook = name in ("sitecustomize", "usercustomize") and self.is_starting_up
        if is_hook and span.origin and span is not self._kits_import:
            self.process.spans.append(Span("site-hook", span.origin, thread, span.start, time))

    def exempt_site_hook(self, thread: int) -> str | None:
        """The `sitecustomize` that is running is a kit's, and so no fault. Returns its file."""
        for span in reversed(self._open[thread]):
            if isinstance(span, ImportSpan) and span.name == "sitecustomize":
                self._kits_import = span
                return span.origin
        return None

    def on_by_hand(self, time: int, thread: int, origin: str) -> None:
        if isinstance(span := self._open[thread][-1], ImportSpan):
            span.origin, span.by_hand = origin or None, True

    def on_path(self, time: int, thread: int, entries: str) -> None:
        self.process.search_path = SearchPath(map(sys.intern, entries.split(NEXT_ITEM)))

    def on_finders(self, time: int, thread: int, names: list[str]) -> None:
        self._finders = names

    def on_find(
        self,
        time: int,
        thread: int,
        start: int,
        start_cpu: int,
        name: str,
        origin: str,
        asked_at: list[int],
        loader: str,
    ) -> None:
        turns = list(zip(self._finders, pairwise([*asked_at, time]), strict=False))
        span = FindSpan("find", name, thread, start, time, origin=origin or None)
        span.by_finder = tuple((finder, end - begin) for finder, (begin, end) in turns)
        if loader and not loader.startswith((*STANDARD_FINDERS, "zipimport.")):
            span.loader = loader
        if "." not in name:
            span.search_path = self.process.search_path
        self.process.cpu_clocks[thread].append((span.start, start_cpu))
        self.process.spans.append(span)
        for finder, (begin, end) in turns:
            if end - begin > NOTABLE_FINDER_NS and not finder.startswith(STANDARD_FINDERS):
                self.process.spans.append(Span("finder", finder, thread, begin, end))
        innermost = self._open[thread][-1] if self._open[thread] else None
        if isinstance(innermost, ImportSpan) and innermost.name == name:
            innermost.origin = span.origin

    def on_bytecode(self, time: int, thread: int, start: int, start_cpu: int) -> None:
        self.add_finished("bytecode", "", thread, start, start_cpu, time)
        # A module is known to be run by hand only once its code has been read.
        innermost = self._open[thread][-1] if self._open[thread] else None
        if isinstance(innermost, ImportSpan) and innermost.by_hand:
            innermost.start = min(innermost.start, start)

    def on_compile(
        self, time: int, thread: int, path: str, cache: str, was_stale: bool, may_write: bool
    ) -> None:
        span = CompileSpan("compile", path, thread, time, time, cache=cache)
        span.cache_was_stale, span.may_write_cache = was_stale, may_write
        self._begin(span)

    def on_begin(self, time: int, thread: int, kind: str, name: str) -> None:
        self._begin(Span(PLAIN_SPANS[kind], name, thread, time, time))

    def on_end(self, time: int, thread: int, kind: str, name: str) -> None:
        self._end(time, thread, kind, name)

    def on_site_hook(self, time: int, thread: int, path: str) -> None:
        """A .pth file has no end of its own: it lasts until `site` turns to something else."""
        if self._site_hook is None or self._site_hook.name != path:
            self.end_site_hook(time)
            self._site_hook = Span("site-hook", path, thread, time, time, ended=False)
            self.process.spans.append(self._site_hook)

    def end_site_hook(self, time: int) -> None:
        if self._site_hook:
            self._site_hook.end, self._site_hook.ended = time, True
        self._site_hook = None
