"""The import tree in reading order."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from importdiag.model.imports import children_by_parent, with_children
from importdiag.model.report import Import


class TreeRow(NamedTuple):
    row: Import
    depth: int
    # With that of the imports beneath it.
    total_mb: float | None


def tree_rows(
    imports: Sequence[Import], from_ms: float, from_mb: float = math.inf
) -> Iterator[TreeRow]:
    """One that never finished, or that adds `from_mb`, is there however quick it was."""
    children = children_by_parent(imports)
    sizes = with_children(imports, (row.memory_mb for row in imports))
    stack = [(index, 0) for index in reversed(children[None])]
    while stack:
        index, depth = stack.pop()
        row = imports[index]
        if row.total_ms >= from_ms or sizes[index] >= from_mb or row.error == "unfinished":
            yield TreeRow(row, depth, None if row.memory_mb is None else sizes[index])
            stack += [(child, depth + 1) for child in reversed(children[index])]
