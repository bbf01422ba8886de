"""Turns logged rows into a report's imports: all of them, or the slowest of a giant log."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import field

from importdiag.model.dataclass import dataclass
from importdiag.model.report import Import
from importdiag.readers.logged_rows import NO_PARENT, Rows
from importdiag.readers.logged_tree import Forest

# Each import that is listed takes up to 4 kB in one output or another.
MOST_IMPORTS = 250_000
# A row with more text than this counts as several. Its text is its name, its parent's and its
# indentation.
TEXT_OF_A_ROW = 200
MAIN_SHARE = 0.8


@dataclass
class LoggedImports:
    # Each parent before its children. `self_ms` includes the children that are left out.
    imports: list[Import] = field(default_factory=list)
    # For each import: its number among the rows, and how many rows it stands for.
    numbers: list[int] = field(default_factory=list)
    row_counts: list[int] = field(default_factory=list)


def rows_to_list(forests: Sequence[Forest]) -> list[Sequence[int]]:
    """For each process, the numbers of its rows that fit in the report, in the log's order."""
    needs = [sum(_size(forest.rows, number) for number in forest.numbers) for forest in forests]
    return [
        forest.numbers if need <= room else sorted(_slowest(forest, room))
        for forest, need, room in zip(forests, needs, _shared_out(needs), strict=True)
    ]


def _size(rows: Rows, number: int) -> int:
    parent = rows.parent[number]
    parents_name = 0 if parent == NO_PARENT else rows.name_size[parent]
    return max(TEXT_OF_A_ROW, rows.name_size[number] + parents_name + 2 * rows.depth[number])


def _shared_out(needs: Sequence[int]) -> list[int]:
    """The main process comes first. The others share evenly, and pass on what they do not need."""
    left = MOST_IMPORTS * TEXT_OF_A_ROW
    rooms = [0] * len(needs)
    rooms[0] = min(needs[0], max(int(MAIN_SHARE * left), left - sum(needs[1:])))
    left -= rooms[0]
    smallest_first = sorted(range(1, len(needs)), key=needs.__getitem__)
    for served, index in enumerate(smallest_first):
        rooms[index] = min(needs[index], left // (len(smallest_first) - served))
        left -= rooms[index]
    return rooms


def _slowest(forest: Forest, room: int) -> set[int]:
    """At least one row, and none without its parent."""
    rows, kept = forest.rows, set[int]()
    # Of two rows with the same time, the later may be the other's parent.
    timed = zip(forest.column(rows.cumulative_us), forest.numbers, strict=True)
    for _, number in heapq.nlargest(max(1, room // TEXT_OF_A_ROW), timed):
        # Threads can make a parent look quicker than its child.
        missing = list(_ancestry_outside(rows, number, kept))
        room -= sum(_size(rows, each) for each in missing)
        if room < 0:
            return kept or {missing[-1]}
        kept.update(missing)
    return kept


def _ancestry_outside(rows: Rows, number: int, known: set[int]) -> Iterator[int]:
    while number != NO_PARENT and number not in known:
        yield number
        number = rows.parent[number]


def imports_of(forest: Forest, listed: Sequence[int]) -> LoggedImports:
    rows, result = forest.rows, LoggedImports()
    children: dict[int, list[int]] = defaultdict(list)
    for number in listed:
        children[rows.parent[number]].append(number)
    hidden_us, hidden_rows = _left_out_beneath(forest, listed)
    site = -1 if forest.is_reordered or forest.site_row is None else forest.site_row
    stack: list[tuple[int, int | None]] = [(root, None) for root in reversed(children[NO_PARENT])]
    while stack:
        number, parent = stack.pop()
        stack += [(child, len(result.imports)) for child in reversed(children.pop(number, []))]
        result.imports.append(
            Import(
                rows.name(number),
                None if parent is None else result.imports[parent].name,
                self_ms=max(0, rows.self_us[number] + hidden_us.get(number, 0)) / 1000,
                total_ms=rows.cumulative_us[number] / 1000,
                parent_index=parent,
                at_start_up=number <= site,
            )
        )
        result.numbers.append(number)
        result.row_counts.append(1 + hidden_rows.get(number, 0))
    return result


def _left_out_beneath(
    forest: Forest, listed: Sequence[int]
) -> tuple[dict[int, int], dict[int, int]]:
    """By listed row: the time and the number of the rows that it stands in for."""
    times: dict[int, int] = defaultdict(int)
    counts: dict[int, int] = defaultdict(int)
    rows, kept = forest.rows, set(listed)
    for number in forest.numbers if len(kept) < len(forest.numbers) else ():
        if number not in kept:
            # Children come before their parents, so this row's count is complete.
            count, parent = 1 + counts.pop(number, 0), rows.parent[number]
            if parent != NO_PARENT:
                counts[parent] += count
            if parent in kept:
                times[parent] += rows.cumulative_us[number]
    return times, counts
