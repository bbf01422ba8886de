"""Questions about a list of imports, and a row of `-X importtime`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from importdiag.model.report import Import, ImportStep

HEADER = "import time: self [us] | cumulative | imported package"


class ImporttimeRow(NamedTuple):
    name: str
    depth: int
    self_us: int
    cumulative_us: int

    def __str__(self) -> str:
        """As the interpreter prints it."""
        indent = "  " * self.depth
        return f"import time: {self.self_us:9} | {self.cumulative_us:10} | {indent}{self.name}"


def package_of(module: str) -> str:
    return module.partition(".")[0]


def names_down_to(module: str) -> Iterator[str]:
    """Of `a.b.c`, these are `a`, `a.b` and itself."""
    return accumulate(module.split("."), "{}.{}".format)


def chain_to(imports: Sequence[Import], index: int | None) -> list[ImportStep]:
    """The lines that pulled an import in, outermost first."""
    steps = []
    while index is not None:
        row = imports[index]
        steps.append(ImportStep(row.name, row.file, row.line))
        index = row.parent_index
    return steps[::-1]


def children_by_parent(imports: Sequence[Import]) -> dict[int | None, list[int]]:
    children: dict[int | None, list[int]] = defaultdict(list)
    for index, row in enumerate(imports):
        children[row.parent_index].append(index)
    return children


def self_ms_by_package(imports: Sequence[Import]) -> dict[str, float]:
    """Costliest first. An import hook's time goes to the hook's package."""
    totals: dict[str, float] = defaultdict(float)
    for row in imports:
        totals[package_of(row.name)] += row.self_ms - row.hook_ms
        if row.hook:
            totals[row.hook] += row.hook_ms
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def summed_ms(imports: Iterable[Import]) -> float:
    return sum(row.self_ms for row in imports)


def summed_mb(imports: Iterable[Import]) -> float | None:
    """None if the memory of none of them is known."""
    known = [row.memory_mb for row in imports if row.memory_mb is not None]
    return round(sum(known), 3) if known else None


def programs_mb(imports: Sequence[Import]) -> float | None:
    """What the program's imports add to the bare interpreter."""
    if summed_mb(imports) is None:
        return None
    return summed_mb(row for row in imports if not row.at_start_up) or 0.0


def mb_by_package(imports: Iterable[Import]) -> dict[str, float]:
    """Largest first. The interpreter's start-up is left out."""
    totals: dict[str, float] = defaultdict(float)
    for row in imports:
        if row.memory_mb is not None and not row.at_start_up:
            totals[package_of(row.name)] += row.memory_mb
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def with_children(imports: Sequence[Import], sizes: Iterable[float | None]) -> list[float]:
    """Adds to each import's figure those of all the imports beneath it."""
    totals = [size or 0.0 for size in sizes]
    for index in reversed(range(len(imports))):
        if (parent := imports[index].parent_index) is not None:
            totals[parent] += totals[index]
    return totals
