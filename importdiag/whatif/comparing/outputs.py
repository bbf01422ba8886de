"""Tells whether a changed run printed anything that plain runs would not."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Sequence

from importdiag.model.units import shortened
from importdiag.whatif.comparing.moved_lines import MovedLines

QUOTED_LENGTH = 100
# A time, a date or a path is one word, as any part of it may be the next to change.
WORD = re.compile(r"""[^\s,;|=()\[\]{}"']+""")
# An edit moves the lines that a log or a warning names.
LINE_NUMBER = re.compile(r'(?<=\.py:)\d+|(?<=\.py", line )\d+')
# The time in a test runner's last line, which may be steady and is meant to change.
TIME_OF_TESTS = re.compile(r"(?m)(?<= in )\d+\.\d+s(?: =+)?$|^=+ (?=.* in \d+\.\d+s =+$)")
NUMBER = re.compile(r"\d+")


def difference(
    plain: Sequence[str], changed: str, is_cut_off: bool = False, moved: MovedLines | None = None
) -> str | None:
    """Lines, words and an order that vary between the plain runs may vary in the changed one.

    A run that `is_cut_off` was stopped at some moment, so only the lines that all have count.
    """
    how = _difference(plain, changed, is_cut_off)
    if how and moved:
        return _difference(plain, moved.undone(plain[0], changed), is_cut_off)
    return how


def only_lost(plain: Sequence[str], changed: str, is_cut_off: bool = False) -> str | None:
    """Quotes the first line that the changed run lacks, if lacking lines is all its difference."""
    runs = [text.splitlines() for text in plain]
    alike = (run for run in runs if len(run) == len(runs[0]))
    left, kept, lost = deque(changed.splitlines()), [], []
    for versions in zip(*alike, strict=True):
        if left and _is_like(left[0], versions):
            left.popleft()
            kept.append(versions)
        else:
            lost.append(versions[0])
    texts = ["".join(f"{line}\n" for line in run) for run in zip(*kept, strict=True)] or [""]
    if left or not lost or difference(texts, changed, is_cut_off):
        return None
    return _quoted(max(lost, key=lambda line: bool(line.strip())))


def _difference(plain: Sequence[str], changed: str, is_cut_off: bool) -> str | None:
    texts = (LINE_NUMBER.sub("N", TIME_OF_TESTS.sub("", text)) for text in (*plain, changed))
    *runs, lines = map(str.splitlines, texts)
    if is_cut_off:
        length = min(map(len, (*runs, lines)))
        *runs, lines = (each[:length] for each in (*runs, lines))
    if lines in runs:
        return None
    steady = Counter(runs[0])
    for run in runs:
        steady &= Counter(run)
    if missing := steady - Counter(lines):
        return f"it lacks {_quoted(next(iter(missing)))}"
    orders = [_split(run, steady)[0] for run in runs]
    order, rest = _split(lines, steady)
    if order not in orders and all(each == orders[0] for each in orders):
        return "its lines come in another order"
    return _among_varying([_split(run, steady)[1] for run in runs], rest)


def without_listings(texts: Sequence[str], patterns: Sequence[str]) -> Sequence[str]:
    """A line that lists a plugin is still there without it, if it lists others too. So the lines
    that match in the first text are known in all of them by their first word."""
    listing = (row for row in texts[0].splitlines() for it in patterns if re.search(it, row))
    if not (openings := [row.split()[:1] for row in listing]):
        return texts
    rows = (text.splitlines(keepends=True) for text in texts)
    return ["".join(row for row in each if row.split()[:1] not in openings) for each in rows]


def _split(lines: Sequence[str], steady: Counter[str]) -> tuple[list[str], list[str]]:
    left, inside, outside = steady.copy(), list[str](), list[str]()
    for line in lines:
        (inside if left[line] > 0 else outside).append(line)
        left[line] -= 1
    return inside, outside


def _among_varying(runs: Sequence[Sequence[str]], lines: Sequence[str]) -> str | None:
    if any(len(run) != len(runs[0]) for run in runs):
        return None
    expected = len(runs[0])
    if len(lines) > expected:
        return f"it adds {_quoted(lines[expected])}"
    if len(lines) < expected:
        return f"it lacks a line like {_quoted(runs[0][len(lines)])}"
    # Lines that vary and also change places can only be matched by their shape.
    shapes = {NUMBER.sub("0", line) for run in runs for line in run}
    for line, *versions in zip(lines, *runs, strict=True):
        if not (_is_like(line, versions) or (NUMBER.sub("0", line) in shapes and _moves(versions))):
            return f"it has {_quoted(line)} for {_quoted(versions[0])}"
    return None


def _moves(versions: Sequence[str]) -> bool:
    return len({NUMBER.sub("0", version) for version in versions}) > 1


def _is_like(line: str, versions: Sequence[str]) -> bool:
    """It must keep the words that all the versions have, each in its place if they line up."""
    words, *others = (WORD.findall(each) for each in (line, *versions))
    if all(len(each) == len(words) for each in others):
        columns = zip(words, *others, strict=True)
        return all(word in known or len(set(known)) > 1 for word, *known in columns)
    return set(others[0]).intersection(*others) <= set(words)


def _quoted(line: str) -> str:
    return f'"{shortened(line, QUOTED_LENGTH)}"'
