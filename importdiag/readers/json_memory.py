"""Estimates the memory that a JSON text will take, from samples, before any of it is parsed.

Its size says little: `[],` takes thirty times its length, and a real report three.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

SAMPLE = 4096
# A string with the colons on either side, a number that Python does not share, or a mark.
STRING_TOKEN = r'(:\s{0,9})?"([^"\\]*(?:\\.[^"\\]*)*)"(?=\s*(:)?)'
TOKEN = re.compile(STRING_TOKEN + r"|(-?\d[\d.eE+-]+|NaN|Inf)|([\[{,])")
# A sample may begin inside a string, so it is read from where one surely opens, if any does.
OPENING_QUOTE = re.compile(r'[\[{,]\s*"[^,:\]}]')

# Bytes, in CPython on 64 bits.
NUMBER, STRING, SLOT, LIST, PACKED_OBJECT, DECODED_OBJECT = 32, 64, 9, 88, 88, 170
# A key that is new makes its object a dict, and has an entry in the parser's own table too.
NEW_KEY, NEW_SHARED_STRING = 330, 50
# An import, a finding and a process have many fields that a file need not give.
DEFAULTS_BY_KEY = {"self_ms": 200, "title": 900, "pid": 2500}
# What the analysis of a recording makes of each span, and of each sample or call.
ANALYSIS_BY_KEY = {"start": 950, "time": 500}
# One wide letter widens a whole string, and the screen has several copies of what it shows.
LETTER_OF_A_LONG_STRING = 40


def estimated_bytes(samples: Sequence[str], letters: int, bytes_per_letter: int) -> int:
    """The most that is held at once, as the text is joined, parsed, decoded and analysed."""
    marks: Counter[str] = Counter()
    keys: Counter[str] = Counter()
    shared: Counter[str] = Counter()
    values = 0
    for sample in samples:
        if not (tokens := _tokens_in(sample)):
            values += LETTER_OF_A_LONG_STRING * len(sample.strip())
        for before, string, after, number, mark in tokens:
            if mark:
                marks[mark] += 1
            elif number:
                values += NUMBER
            elif after or before:
                (keys if after else shared)[string] += 1
            else:
                values += _size_of(string)
    # What the samples have only once shows how much of the whole is new.
    for strings, extra in ((keys, NEW_KEY), (shared, NEW_SHARED_STRING)):
        values += sum(extra + _size_of(string) for string, times in strings.items() if times == 1)
    values += LIST * marks["["] + SLOT * marks[","]
    added = sum(size * keys[key] for key, size in (DEFAULTS_BY_KEY | ANALYSIS_BY_KEY).items())
    parsed = values + PACKED_OBJECT * marks["{"]
    decoded = values + DECODED_OBJECT * marks["{"] + added
    text, scale = letters * bytes_per_letter, letters / max(1, sum(map(len, samples)))
    return round(max(2 * text, text + scale * parsed, scale * decoded))


def _tokens_in(sample: str) -> list[tuple[str, ...]]:
    """What comes before the first sure string counts as what it would be outside one."""
    start = opening.start() if (opening := OPENING_QUOTE.search(sample)) else 0
    return TOKEN.findall(sample[:start].replace('"', " ")) + TOKEN.findall(sample, start)


def _size_of(string: str) -> int:
    is_narrow = string.isascii() and "\\u" not in string
    return STRING + len(string) * (1 if is_narrow else 4)
