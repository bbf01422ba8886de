"""Takes off what a log collector put before each line, and tells the lines' sources apart.

The log's own grammar says where its text starts. Whatever comes before that is the prefix, and the
words in it that do not vary from line to line are the label of its source.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple, Protocol

# So many of a log's own lines show what varies in its prefixes.
SAMPLE_LINES = 10_000
# A record may have more before its line than a prefix has.
LONGEST_PREFIX, FURTHEST_MARK = 2000, 20_000
MOST_PREFIXES, MOST_LAYOUTS = 50_000, 1000
# Text between a known prefix and the log's own is the program's, unless it is this common.
FEWEST_NESTED_LINES, SMALLEST_NESTED_SHARE = 10, 0.25

MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
DATE = (
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
    rf"(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[-/ ]{MONTH}[-/ ]\d{{2,4}}|\d\d[-/]\d\d"
    rf"|{MONTH} {{1,2}}\d\d?(?:,? \d{{4}})?"
    # syslog's month in another language, and the date of glog.
    r"|^[^\W\d]{3,5}\.? [ \d]\d|[IWEF]\d{4})"
)
TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d| [AP]M)?(?!:?\d)"
STAMP = (
    rf"{DATE}(?:[T_:]|,? {{1,2}}){TIME_OF_DAY}(?: [A-Z]{{3,4}} \d{{4}})?|{TIME_OF_DAY}"
    # Seconds or their parts, since 1970 or since the start, but not the version in `test (3.12)`.
    r"|(?!\d\.\d\d?[),])"
    r"(?:\d{10}(?:\d{3}){0,3}|\d{1,13}\.\d{1,9}|\d{1,9}(?:\.\d{1,9})?[mun]?s)(?![\w-]|\.\d)"
)
# One process writes to both streams, and some collectors guess each line's level.
STREAM_OR_LEVEL = (
    r"(?i:std(?:out|err)(?: [FP])?|debug|info|notice|warn(?:ing)?|err(?:or)?|critical|fatal)"
    r"(?![\w.-])"
)
TOKEN = re.compile(
    rf"(?P<varying>{STAMP}|{STREAM_OR_LEVEL})"
    r"|(?P<numbered>(?=[\w.-]{0,200}\d)\w(?:[\w.-]{0,200}\w)?)|(?P<word>\w(?:[\w.-]{0,200}\w)?)|\S"
)
DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
# In the tokens of a prefix, these stand for what varies and for any word with a digit.
VARYING, NUMBERED = "", "0"

Tokens = tuple[str, ...]
# The words of a prefix that name its source. Lines without a prefix have none.
Label = tuple[str, ...]


class Grammar(Protocol):
    """What the lines of one kind of log look like."""

    # Fewer lines than this, among many of another source, only happen to look like the log's.
    fewest_lines: int
    # A pattern for the words that mark most of its lines.
    usual_mark: str

    def find(self, line: str) -> int:
        """The position of the words that mark it as a line of the log, or -1."""

    def prefix_length(self, head: str) -> int:
        """How much of the text before those words is not the log's own. Its digits are zeros."""

    def is_whole(self, text: str) -> bool:
        """Whether the text from those words on is beyond doubt the log's."""

    def is_first(self, text: str) -> bool:
        """Whether the log of a process starts with it."""


class _Layout(NamedTuple):
    """What is the same in all the prefixes that differ only in their digits."""

    length: int
    # Gives the tokens of a line's prefix.
    tokens_of: Callable[[str], Tokens]
    # Each word with a digit: the form of the prefix up to it, and its place.
    numbered: list[tuple[Tokens, slice]]


def shape_of(head: str) -> bytes:
    """Few heads differ in more than their digits, so each shape is taken apart only once."""
    return head.encode("utf-8", "replace").translate(DIGITS_TO_ZERO)


def _cutter(spans: Sequence[slice]) -> Callable[[str], Tokens]:
    """`itemgetter` is the quickest, but it gives a tuple only for several items."""
    if len(spans) > 1:
        return itemgetter(*spans)
    return (lambda line: (line[spans[0]],)) if spans else lambda line: ()


def varies(values: Sequence[str], starts: int) -> bool:
    """Whether the values that one field had, line by line, are a count or an id of each line.

    `starts` is the number of processes that began in those lines.
    """
    distinct = len(set(values))
    is_number = all(map(str.isdigit, values))
    if distinct <= max(starts, 1) or (distinct < 5 and not (is_number and distinct == len(values))):
        return False
    # A coarse clock repeats a value for a few lines, but never comes back to it.
    is_clock = is_number and sum(1 for _ in groupby(values)) == distinct
    return len(values) < (30 if is_clock else 3) * distinct


def own_lines(lines: Iterable[str], grammar: Grammar) -> Iterator[tuple[str, int]]:
    """Those that are beyond doubt the log's, each with the position that `find` gave."""
    for line in lines:
        at = grammar.find(line)
        if 0 <= at <= LONGEST_PREFIX and grammar.is_whole(line[at:]):
            yield line, at


class Prefixes:
    """The prefixes of one log."""

    def __init__(self, lines: Iterable[str], grammar: Grammar) -> None:
        """Learns them from the first of the lines."""
        self._grammar = grammar
        self._layouts: dict[bytes, _Layout] = {}
        self._labels: dict[Tokens, Label] = {}
        # By the form of a known prefix, and of each of its beginnings: the blanks that end it, or
        # None if it must go on.
        self._forms: dict[Tokens, int | None] = {}
        # By the form up to them, the numbered words that vary.
        self._counters: set[Tokens] = set()
        self._late_lines: Counter[Tokens] = Counter()
        sample = [
            (line[:at], grammar.is_first(line[at:]))
            for line, at in islice(own_lines(lines, grammar), SAMPLE_LINES)
        ]
        self._is_sample_all = len(sample) < SAMPLE_LINES
        self._find_counters(sample)
        self._find_sources(sample)
        self._usual = self._usual_prefix(sample)

    def split(self, lines: Iterable[str]) -> Iterator[tuple[Label, str]]:
        """Each line's label, and its text. A line of no known source is unchanged."""
        grammar, layouts, labels = self._grammar, self._layouts, self._labels
        is_usual, usual_label, usual_length = self._usual
        for line in lines:
            if is_usual(line):
                yield usual_label, line[usual_length:]
                continue
            at = grammar.find(line)
            shape = shape_of(line[:at]) if 0 <= at <= LONGEST_PREFIX else None
            # A new shape is slow to take apart, and the program's own lines can have any number.
            if shape is not None and (shape in layouts or grammar.is_whole(line[at:])):
                length, tokens_of, _ = layouts.get(shape) or self._layout(shape)
                tokens = tokens_of(line)
                if tokens in labels or self._is_late_source(tokens, line[:length], line[at:]):
                    yield labels[tokens], line[length:]
                    continue
            yield self._split_other(line) if self._forms else ((), line)

    def _layout(self, shape: bytes) -> _Layout:
        if shape in self._layouts:
            return self._layouts[shape]
        if len(self._layouts) == MOST_LAYOUTS:
            self._layouts.clear()
        head = shape.decode()
        length = self._grammar.prefix_length(head)
        spans, numbered = [], []
        for token, form, is_varying in self._walk(head[:length]):
            spans.append(slice(0, 0) if is_varying else slice(*token.span()))
            if form[-1] == NUMBERED:
                numbered.append((form, spans[-1]))
        return self._layouts.setdefault(shape, _Layout(length, _cutter(spans), numbered))

    def _walk(self, text: str) -> Iterator[tuple[re.Match[str], Tokens, bool]]:
        """Each token, the form of the text up to its end, and whether it varies."""
        form: Tokens = ()
        for token in TOKEN.finditer(text, 0, LONGEST_PREFIX):
            kind = token.lastgroup
            form += (
                VARYING if kind == "varying" else NUMBERED if kind == "numbered" else token[0],
            )
            yield token, form, kind == "varying" or form in self._counters

    def _find_counters(self, sample: Sequence[tuple[str, bool]]) -> None:
        values: dict[Tokens, list[str]] = defaultdict(list)
        starts: Counter[Tokens] = Counter()
        for head, is_first in sample:
            for form, span in self._layout(shape_of(head)).numbered:
                values[form].append(head[span])
                starts[form] += is_first
        self._counters = {form for form in values if varies(values[form], starts[form])}
        self._layouts.clear()

    def _find_sources(self, sample: Sequence[tuple[str, bool]]) -> None:
        counts: Counter[Tokens] = Counter()
        starts: Counter[Tokens] = Counter()
        examples: dict[Tokens, str] = {}
        for head, is_first in sample:
            length, tokens_of, _ = self._layout(shape_of(head))
            tokens = tokens_of(head)
            counts[tokens] += 1
            starts[tokens] += is_first
            examples.setdefault(tokens, head[:length])
        fewest = min(self._grammar.fewest_lines, max(counts.values(), default=0))
        for tokens in sorted(counts, key=len):
            count, outer = counts[tokens], self._outer(tokens)
            if outer is None:
                is_source = count >= fewest or starts[tokens] > 0
            else:
                is_common = count >= max(FEWEST_NESTED_LINES, SMALLEST_NESTED_SHARE * counts[outer])
                is_source = is_common or 0 < starts[tokens] < count
            if is_source:
                self._add(tokens, examples[tokens])

    def _usual_prefix(
        self, sample: Sequence[tuple[str, bool]]
    ) -> tuple[Callable[[str], object], Label, int]:
        """A test for the most common head, with its label and its prefix's length, for speed."""
        shapes = Counter(shape_of(head) for head, _ in sample)
        for shape, _ in shapes.most_common(1):
            head = next(head for head, _ in sample if shape_of(head) == shape)
            length, tokens_of, numbered = self._layout(shape)
            if (label := self._labels.get(tokens_of(head))) is not None:
                parts = ["[0-9]" if each == "0" else re.escape(each) for each in shape.decode()]
                for _, span in numbered:
                    parts[span] = map(re.escape, head[span])
                return re.compile("".join(parts) + self._grammar.usual_mark).match, label, length
        return lambda line: False, (), 0

    def _outer(self, tokens: Tokens) -> Tokens | None:
        """The longest known prefix that this one begins with."""
        beginnings = (tokens[:size] for size in reversed(range(len(tokens))))
        return next((each for each in beginnings if each in self._labels), None)

    def _is_late_source(self, tokens: Tokens, prefix: str, text: str) -> bool:
        """Decides on a prefix that the sample may not have reached."""
        if self._is_sample_all or not self._grammar.is_whole(text):
            return False
        if len(self._labels) + len(self._late_lines) >= MOST_PREFIXES:
            return False
        if not self._grammar.is_first(text):
            if self._outer(tokens) is not None:
                return False
            self._late_lines[tokens] += 1
            if self._late_lines[tokens] < self._grammar.fewest_lines:
                return False
        self._add(tokens, prefix)
        return True

    def _add(self, tokens: Tokens, prefix: str) -> None:
        self._labels[tokens] = tuple(token for token in tokens if token[:1].isalnum())
        forms = [form for _, form, _ in self._walk(prefix)]
        for form in forms:
            self._forms.setdefault(form, None)
        if prefix:
            self._forms[forms[-1] if forms else ()] = len(prefix) - len(prefix.rstrip())

    def _split_other(self, line: str) -> tuple[Label, str]:
        """Nothing marks where this line's text starts, so its prefix is the longest known one."""
        label: Label = ()
        tokens: Tokens = ()
        end, blanks = 0, self._forms.get(()) or 0
        for token, form, is_varying in self._walk(line):
            if form not in self._forms:
                break
            tokens += (VARYING if is_varying else token[0],)
            if tokens in self._labels:
                label, end, blanks = self._labels[tokens], token.end(), self._forms[form] or 0
        return label, line[end : end + blanks].lstrip() + line[end + blanks :]
