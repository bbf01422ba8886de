"""Reads an strace log, or the files of -ff. Each source has its own calls, pids and clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import IO

from importdiag.model.errors import InputError
from importdiag.model.report import Report
from importdiag.model.system_call import SystemCall
from importdiag.readers.collectors.prefixes import Label, Prefixes
from importdiag.readers.collectors.records import unpacked
from importdiag.readers.input_files import blocks_of, lines_of
from importdiag.readers.strace.columns import StraceGrammar
from importdiag.readers.strace.gaps import SharedClock
from importdiag.readers.strace.report import StraceSummary, report_of_sources, report_of_table
from importdiag.readers.strace.stacks_and_tables import StackReader, parse_frames, parse_table

MOST_SOURCES = 256


class _Trace:
    def __init__(self, file: IO[bytes]) -> None:
        # Parsing up to a line that is too long could take minutes.
        for _ in blocks_of(file):
            pass
        grammar = StraceGrammar()
        self._read_lines = unpacked(partial(lines_of, file), grammar)
        grammar.learn_columns(self._read_lines())
        self._prefixes, self.notes = Prefixes(self._read_lines(), grammar), grammar.notes

    def lines(self) -> Iterator[tuple[Label, str]]:
        return self._prefixes.split(self._read_lines())

    def texts(self) -> Iterator[str]:
        return (text for _, text in self.lines())


def read_trace(file: IO[bytes]) -> Report:
    trace = _Trace(file)
    summaries: dict[Label, StraceSummary] = {}
    readers: dict[Label, StackReader] = {}
    notes = dict.fromkeys(trace.notes)
    for label, line in trace.lines():
        if (reader := readers.get(label)) is None:
            if len(readers) == MOST_SOURCES:
                notes[f"Only the first {MOST_SOURCES} sources are described."] = None
                continue
            summaries[label] = StraceSummary(parse_frames)
            reader = readers[label] = StackReader(summaries[label].add)
        reader.read(line)
    for reader in readers.values():
        reader.finish()
    if with_calls := {label: each for label, each in summaries.items() if not each.is_empty}:
        report = report_of_sources(with_calls)
        report.notes[:0] = notes
        return report
    if totals := parse_table(trace.texts()):
        return report_of_table(totals)
    raise InputError("it looks like strace's output, but has no whole call")


def read_trace_files(
    names: Mapping[int, str], opened: Callable[[str], AbstractContextManager[IO[bytes]]]
) -> Report:
    """`names` has a file for each process id."""
    summary, clock = StraceSummary(parse_frames), SharedClock()
    notes: dict[str, None] = {}

    def texts(pid: int) -> Iterator[str]:
        with opened(names[pid]) as file:
            trace = _Trace(file)
            notes.update(dict.fromkeys(trace.notes))
            yield from trace.texts()

    def add(pid: int, call: SystemCall, stack: list[str]) -> None:
        summary.add(call._replace(thread=pid), stack)

    clock.read(names, texts)
    for pid in names:
        reader, missing = StackReader(partial(add, pid)), clock.missing_from(pid)
        for number, line in enumerate(texts(pid)):
            if number in missing:
                reader.parser.clock += missing[number]
            reader.read(line)
        reader.finish()
    if summary.is_empty:
        raise InputError(f"{next(iter(names.values()))}: no whole call in this set of files")
    report = summary.report()
    report.notes[:0] = [*notes, *clock.notes_on(report.main.pid)]
    return report
