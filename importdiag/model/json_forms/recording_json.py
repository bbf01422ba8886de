"""A measurement's versioned JSON form. docs/internals/formats.md describes it."""

from __future__ import annotations

import gzip
import json
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import Any

from importdiag.model.errors import InputError, NewerFormat
from importdiag.model.json_forms.codec import (
    Decoder,
    Decoding,
    ShapeError,
    checked,
    decode_at,
    fields_of,
    list_decoder,
)
from importdiag.model.recording import (
    Blocked,
    CompileSpan,
    FindSpan,
    ImportSpan,
    LibrarySpan,
    LoadedLibrary,
    Measurement,
    ProcessRecording,
    SearchPath,
    Span,
)
from importdiag.model.stack import NO_STACK, Address, Frame, Stack

FORMAT_KEY, FORMAT = "importdiag_recording", 1
# What many rows share is stored once, in a table, and named by its position there. A table's rows
# may name only rows before them, so that a file cannot hold a cycle.
TABLES: dict[Any, str] = {
    Frame: "frames",
    Address: "addresses",
    SearchPath: "search_paths",
    Stack: "stacks",
    LoadedLibrary: "libraries",
    Blocked: "blocked_calls",
}
SPAN_TYPES = {"import": ImportSpan, "find": FindSpan, "compile": CompileSpan}
# An address, an inode or a time.
LARGEST_INTEGER = 2**64
# The collectors follow no stack further than this.
DEEPEST_STACK = 4096
# Higher levels take twice as long, and save a few percent.
COMPRESSION_LEVEL = 4


def to_file(measurement: Measurement) -> bytes:
    text = json.dumps(to_document(measurement), separators=(",", ":"))
    return gzip.compress(text.encode(), COMPRESSION_LEVEL, mtime=0)


def to_document(measurement: Measurement) -> dict[str, Any]:
    encoder = _Encoder()
    fields = encoder.encode(measurement)
    return {FORMAT_KEY: FORMAT, **fields, **encoder.tables}


class _Encoder:
    def __init__(self) -> None:
        self.tables: dict[str, list[Any]] = {name: [] for name in TABLES.values()}
        self._positions: dict[Hashable, int] = {}

    def encode(self, value: Any) -> Any:
        if value is NO_STACK:
            return None
        if not (table := TABLES.get(type(value))):
            return self._by_structure(value)
        key = (table, value.python, value.native) if isinstance(value, Stack) else (table, value)
        if key not in self._positions:
            row = self._by_structure(value)
            self._positions[key] = len(self.tables[table])
            self.tables[table].append(row)
        return self._positions[key]

    def _by_structure(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Stack):
            value = value.python, value.native
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value]
        fields = value if isinstance(value, dict) else fields_of(value)
        return {str(name): self.encode(item) for name, item in fields.items()}


def is_recording(document: Any) -> bool:
    return isinstance(document, dict) and FORMAT_KEY in document


def from_document(document: dict[str, Any]) -> Measurement:
    version = document[FORMAT_KEY]
    if type(version) is not int or version < 1:
        raise InputError(f"damaged recording: {FORMAT_KEY} should be a format's number")
    if version > FORMAT:
        raise NewerFormat(
            f"the recording has format {version}, and this importdiag reads up to {FORMAT}: "
            "upgrade it"
        )
    try:
        measurement = _Decoder().decode(document)
    except ShapeError as error:
        raise InputError(f"damaged recording: {error}") from None
    for problem in _impossibilities(measurement):
        raise InputError(f"damaged recording: {problem}")
    return measurement


class _Decoder:
    def __init__(self) -> None:
        self._rows: dict[Any, list[Any]] = {kind: [] for kind in TABLES}
        named = {kind: self._reference_to(kind) for kind in TABLES}
        stack = named[Stack]
        named[Stack] = lambda value: NO_STACK if value is None else stack(value)
        integer = checked(
            lambda value: type(value) is int and abs(value) < LARGEST_INTEGER, "a whole number"
        )
        self._decoding = Decoding({**named, int: integer, Span: self._span})
        self._plain_span = self._decoding.by_structure(Span)

    def decode(self, document: dict[str, Any]) -> Measurement:
        for kind, name in TABLES.items():
            decode_at(name, self._table_reader(kind), document.get(name, []))
        measurement: Measurement = self._decoding.decoder(Measurement)(document)
        return measurement

    def _reference_to(self, kind: Any) -> Decoder:
        rows = self._rows[kind]
        check = checked(
            lambda value: type(value) is int and 0 <= value < len(rows),
            f"the position of an earlier row of {TABLES[kind]}",
        )
        return lambda value: rows[check(value)]

    def _table_reader(self, kind: Any) -> Decoder:
        row = {Stack: self._stack, SearchPath: self._search_path}.get(kind)
        decode_row = row or self._decoding.by_structure(kind)
        return list_decoder(lambda value: self._rows[kind].append(decode_row(value)))

    def _stack(self, value: Any) -> Stack:
        python, native = self._decoding.decoder(tuple[tuple[Frame, ...], tuple[Address, ...]])(
            value
        )
        if max(len(python), len(native)) > DEEPEST_STACK:
            raise ShapeError(f"is deeper than the limit of {DEEPEST_STACK:,} frames")
        return Stack(python, native)

    def _search_path(self, value: Any) -> SearchPath:
        return SearchPath(self._decoding.decoder(list[str])(value))

    def _span(self, value: Any) -> Any:
        span = self._plain_span(value)
        kind = SPAN_TYPES.get(span.kind, LibrarySpan if "library" in value else None)
        return self._decoding.decoder(kind)(value) if kind else span


def _impossibilities(measurement: Measurement) -> Iterator[str]:
    """What the analysis relies on, beyond each value's type."""
    for recording in filter(None, (measurement.described, measurement.first)):
        if not recording.processes:
            yield "it lists no process"
        if len(recording.by_pid) < len(recording.processes):
            yield "two processes have the same id"
        for process in recording.processes:
            for problem in _impossibilities_in(process):
                yield f"in process {process.pid}, {problem}"
            if not all(child in recording.by_pid for child in process.python_children):
                yield f"a child of process {process.pid} is missing"


def _impossibilities_in(process: ProcessRecording) -> Iterator[str]:
    if not 0 <= process.start <= process.end:
        yield "the end comes before the start"
    for polls in (process.polls, *(thread.polls for thread in process.threads.values())):
        if any(later.time < earlier.time for earlier, later in pairwise(polls)):
            yield "the polls are out of order"
