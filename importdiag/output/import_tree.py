"""The import tree in reading order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from importdiag.model.imports import children_by_parent
from importdiag.model.report import Import


def tree_rows(imports: Sequence[Import], from_ms: float) -> Iterator[tuple[Import, int]]:
    """Each with its depth. One that never finished is there however quick it was."""
    children = children_by_parent(imports)
    stack = [(index, 0) for index in reversed(children[None])]
    while stack:
        index, depth = stack.pop()
        if imports[index].total_ms >= from_ms or imports[index].error == "unfinished":
            yield imports[index], depth
            stack += [(child, depth + 1) for child in reversed(children[index])]
