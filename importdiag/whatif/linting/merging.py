"""Takes from a formatter's work only what concerns the patch."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise

from importdiag.fixes.source import Source


def rows_of(source: Source) -> list[str]:
    """Without their ends, which are not a formatter's to change."""
    return [line.rstrip("\r\n") for line in source.lines]


def _matches(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    return {start + step: other + step for start, other, size in blocks for step in range(size)}


def added_lines(original: Source, edited: Source) -> set[int]:
    kept = _matches(rows_of(original), rows_of(edited)).values()
    return set(range(1, len(edited.lines) + 1)) - {index + 1 for index in kept}


def merged(original: Source, edited: Source, tidy_original: Source, tidy_edited: Source) -> bytes:
    """The four are cut at the lines that they all share. A piece is taken from the formatter
    where it left the original's alone, and is otherwise kept as it was edited."""
    versions = old, new, tidy_old, tidy_new = [
        rows_of(source) for source in (original, edited, tidy_original, tidy_edited)
    ]
    to_new, to_tidy = _matches(old, new), _matches(old, tidy_old)
    to_tidy_new = _matches(tidy_old, tidy_new)
    # Blank lines are too much alike to tell which is which.
    shared = [
        (at, to_new[at], to_tidy[at], to_tidy_new[to_tidy[at]])
        for at, row in enumerate(old)
        if row and at in to_new and to_tidy.get(at) in to_tidy_new
    ]
    rows: list[str] = []
    for starts, ends in pairwise([(0, 0, 0, 0), *shared, tuple(map(len, versions))]):
        pieces = [it[start:end] for it, start, end in zip(versions, starts, ends, strict=True)]
        rows += pieces[3] if pieces[0] == pieces[2] else pieces[1]
    return encoded(rows, edited)


def encoded(rows: Sequence[str], like: Source) -> bytes:
    """With that source's encoding, byte-order mark and line ends, even if those are mixed."""
    theirs = rows_of(like)
    ends = [line[len(row) :] for line, row in zip(like.lines, theirs, strict=True)]
    usual, kept = (ends and ends[0]) or "\n", _matches(rows, theirs)
    lines = [row + ((at in kept and ends[kept[at]]) or usual) for at, row in enumerate(rows)]
    text = "".join(lines)
    if ends and not ends[-1]:
        text = text.removesuffix(usual)
    return text.encode(like.encoding, "backslashreplace")


def meaning(node: object) -> object:
    """Equal for two trees that differ only in layout and in the order of adjacent imports."""
    if isinstance(node, list):
        return [
            {name for it in run for name in _imported(it)} if is_import else list(map(meaning, run))
            for is_import, run in groupby(
                node, lambda it: isinstance(it, ast.Import | ast.ImportFrom)
            )
        ]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return str(node.value.value).split()
    if isinstance(node, ast.AST):
        return type(node).__name__, [meaning(value) for _, value in ast.iter_fields(node)]
    return node


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[object, ...]]:
    origin = [getattr(node, field, None) for field in ("module", "level", "is_lazy")]
    return ((*origin, alias.name, alias.asname) for alias in node.names)
