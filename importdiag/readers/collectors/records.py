"""Turns a collector's records back into lines, each with a prefix that names its source.

A record may quote its line, as JSON, logfmt and CSV do, or hold only a piece of it.
"""

from __future__ import annotations

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from importdiag.readers.collectors.prefixes import FURTHEST_MARK, Grammar, own_lines, varies
from importdiag.readers.input_files import visible

SAMPLE_RECORDS = 2000
MOST_FIELDS, MOST_LABEL_FIELDS, LONGEST_FIELD = 200, 16, 100
# These bound the memory of the lines that wait for their end.
MOST_PARTIAL_LINES, LONGEST_PARTIAL_LINE = 200, 2**20
# A quoted value with or without a key, or a bare one. An unclosed quote takes the rest of the line.
PAIR = re.compile(r'(?:"?([\w.@-]{1,100})(?:=|": ?))?(?:"([^"\\]*(?:\\.[^"\\]*)*)"?|([^\s"]+))')
# Kubernetes marks a piece that is not the last with P. GitLab marks one that is not the first.
CRI_PREFIX = re.compile(r"(.{0,300}?)\d{4}-\d\d-\d\dT\S{8,30} (std(?:out|err)) ([FP])(?: |$)")
GITLAB_PREFIX = re.compile(r"\S{26}Z (0[0-9a-f][OE])([ +])")
# supervisord names a program once, above the lines that it wrote.
HEADING = re.compile(r"\S+ \S+ [A-Z]{4} '([^']{1,100})' std(?:out|err) output:")

# A number in a record is only ever part of a label.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str)

Fields = dict[str, str]
ReadLines = Callable[[], Iterable[str]]


def _json_fields(line: str) -> Fields:
    before, brace, rest = line.partition("{")
    rest = rest[:-2] + "}" if rest.endswith(",}") else rest
    try:
        record, _ = DECODER.raw_decode(brace + rest)
    except (ValueError, RecursionError):
        return {}
    fields, nested = {"": before}, [(".", record)]
    for path, members in nested:
        for key, value in members.items():
            if type(value) is str:
                fields[path + key] = value
            elif type(value) is dict and len(nested) < MOST_FIELDS:
                nested.append((f"{path}{key}.", value))
    return fields


def _logfmt_fields(line: str) -> Fields:
    fields = {}
    for number, pair in enumerate(islice(PAIR.finditer(line), MOST_FIELDS)):
        key, quoted, bare = pair.groups()
        with suppress(ValueError):
            fields[key or str(number)] = bare or json.loads(f'"{quoted}"', strict=False)
    return fields


def _csv_fields(line: str) -> Fields:
    try:
        row = next(csv.reader([line], strict=True))
    except csv.Error:
        return {}
    return {str(column): value for column, value in enumerate(row[:MOST_FIELDS])}


FORMATS = (_json_fields, _csv_fields, _logfmt_fields)


def _field_with_log(line: str, grammar: Grammar) -> tuple[Callable[[str], Fields], str] | None:
    """The format and the key of the field that holds a line of the log, if it is in one."""
    at = grammar.find(line)
    if not 0 < at <= FURTHEST_MARK:
        return None
    is_quoted = line.count('"', 0, at) % 2
    for fields_of in FORMATS if is_quoted else [_csv_fields] * (line[at - 1] == ","):
        for key, value in fields_of(line).items():
            # A format that does not fit leaves the opening quote in the field.
            found = own_lines(value.splitlines()[:2], grammar)
            if any('"' not in text[:start] for text, start in found):
                return fields_of, key
    return None


def holds_line_of(line: str, grammar: Grammar) -> bool:
    return any(own_lines([line], grammar)) or _field_with_log(line, grammar) is not None


def unpacked(read_lines: ReadLines, grammar: Grammar) -> ReadLines:
    """Learns the form of the records from the first of them."""
    marked = (line for line in read_lines() if grammar.find(line) >= 0)
    in_fields: Counter[tuple[Callable[[str], Fields], str]] = Counter()
    plain = 0
    for line in islice(marked, SAMPLE_RECORDS):
        if field := _field_with_log(line, grammar):
            in_fields[field] += 1
        else:
            plain += any(own_lines([line], grammar))
    for (fields_of, key), count in in_fields.most_common(1):
        if count >= plain:
            records = _Records(read_lines(), grammar, fields_of, key)
            return lambda: joined(records.lines(read_lines()))
    return lambda: joined(read_lines())


class _Records:
    def __init__(
        self, lines: Iterable[str], grammar: Grammar, fields_of: Callable[[str], Fields], key: str
    ) -> None:
        self._fields_of, self._key = fields_of, key
        sample, starts, ended = [], 0, 0
        for fields in map(fields_of, lines):
            text = fields.pop(key, "")
            for line, at in own_lines(map(visible, text.splitlines()[:1]), grammar):
                sample.append({name: value[-LONGEST_FIELD:] for name, value in fields.items()})
                starts += grammar.is_first(line[at:])
                ended += text.endswith("\n")
            if len(sample) == SAMPLE_RECORDS:
                break
        # Docker keeps the line ends, so a record without one is a piece.
        self._keeps_line_ends = 2 * ended > len(sample)
        shared = sorted(set.intersection(*map(set, sample))) if sample else []
        columns = {name: [fields[name] for fields in sample] for name in shared}
        steady = [name for name in shared if _names_sources(columns[name], starts)]
        steady.sort(key=lambda name: -len(set(columns[name])))
        self._label_keys = steady[:MOST_LABEL_FIELDS]

    def lines(self, records: Iterable[str]) -> Iterator[str]:
        pieces = _Pieces()
        for record in records:
            fields = self._fields_of(record)
            if (text := fields.get(self._key)) is None:
                yield record
                continue
            label = " ".join([fields.get(key, "")[-LONGEST_FIELD:] for key in self._label_keys])
            if self._keeps_line_ends and not text.endswith("\n"):
                yield from pieces.hold(label, f"{label} | ", text)
                continue
            for line in (pieces.take(label) + text).removesuffix("\n").split("\n"):
                yield f"{label} | " + visible(line.removesuffix("\r"))
        yield from pieces.rest()


def _names_sources(values: list[str], starts: int) -> bool:
    """A field that is the same but for a stray record or two would make a source of each."""
    counts = Counter(values)
    has_strays = len(counts) > 1 and sum(count > 1 for count in counts.values()) == 1
    return not has_strays and not varies(values, starts)


class _Pieces:
    """The beginnings of lines, by the stream that will end them."""

    def __init__(self) -> None:
        self.held: dict[str, tuple[str, str]] = {}

    def hold(self, stream: str, prefix: str, piece: str) -> Iterator[str]:
        """Gives back a line that there is no room for."""
        text = self.take(stream) + piece
        if len(text) > LONGEST_PARTIAL_LINE or len(self.held) == MOST_PARTIAL_LINES:
            yield prefix + text
        else:
            self.held[stream] = prefix, text

    def take(self, stream: str) -> str:
        return self.held.pop(stream, ("", ""))[1]

    def rest(self) -> Iterator[str]:
        return map("".join, self.held.values())


def joined(lines: Iterable[str]) -> Iterator[str]:
    """Whole lines, where a collector kept pieces. The plain tests are there for speed."""
    pieces, heading = _Pieces(), ""
    for line in lines:
        if (pieces.held or " P " in line) and (cri := CRI_PREFIX.match(line)):
            stream, piece = cri[1] + cri[2], line[cri.end() :]
            if cri[3] == "P":
                yield from pieces.hold(stream, cri[0], piece)
            else:
                yield cri[0] + pieces.take(stream) + piece
        elif "Z 0" in line and (gitlab := GITLAB_PREFIX.match(line)):
            stream = gitlab[1]
            if gitlab[2] != "+" and stream in pieces.held:
                yield "".join(pieces.held.pop(stream))
            yield from pieces.hold(stream, f"{gitlab[0][:-1]} ", line[gitlab.end() :])
        elif "output:" in line and (program := HEADING.fullmatch(line[:200])):
            heading = f"{program[1]} | "
        else:
            yield heading + line
    yield from pieces.rest()
