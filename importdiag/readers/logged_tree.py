"""Rebuilds import trees from logged rows.

Indentation proposes a row's children, and arithmetic confirms them: their cumulative times and the
row's own must add up to its cumulative time. A row is given no parent that fails this test.
"""

from __future__ import annotations

import operator
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import field
from itertools import pairwise, starmap

from importdiag.model.dataclass import dataclass
from importdiag.model.imports import ImporttimeRow
from importdiag.readers.collectors.prefixes import Label
from importdiag.readers.logged_rows import NO_PARENT, Rows

# Where more of the parents than this do not add up, those that do may do so by chance.
MOST_FAILING_SHARE = 0.5
FEWEST_ROWS_TO_LOOK_SORTED = 6
MOST_PROCESSES = 20_000


@dataclass(slots=True)
class _Siblings:
    """Rows of one depth whose parent is still to come."""

    numbers: array[int] = field(default_factory=lambda: array("i"))
    total_us: int = 0


NO_SIBLINGS = _Siblings()


class Forest:
    """The rows of one process."""

    def __init__(self, rows: Rows, label: Label, has_header: bool, position: int) -> None:
        self.rows, self.label, self.has_header = rows, label, has_header
        # Its place among the starts of the log's processes, or 0 if it is beyond their limit.
        self.position = position
        self.numbers = array("i")
        self.confirmed = self.failed = 0
        self.lacks_start = self.is_reordered = self.was_interrupted = False
        # The rows up to this one are the interpreter's start-up.
        self.site_row: int | None = None
        # By depth. The outermost rows wait for nothing.
        self._waiting: dict[int, _Siblings] = {}
        self._shallowest: int | None = None

    @property
    def is_unfinished(self) -> bool:
        return bool(self._waiting)

    @property
    def unfinished_us(self) -> int:
        return sum(siblings.total_us for siblings in self._waiting.values())

    def column(self, values: Sequence[int]) -> Iterator[int]:
        """This process's part of a column of `rows`."""
        return map(values.__getitem__, self.numbers)

    def add(self, row: ImporttimeRow) -> None:
        number, children = self.rows.add(row), self._waiting.pop(row.depth + 1, NO_SIBLINGS)
        # In a tail, the imports that were under way at its start lack their first children.
        was_under_way = not self.has_header and (
            self._shallowest is None or row.depth == self._shallowest - 1
        )
        shortfall = row.cumulative_us - row.self_us - children.total_us
        if _is_rounding(shortfall, len(children.numbers)):
            self.confirmed += bool(children.numbers)
        elif was_under_way and not self.failed and shortfall > 0:
            self.lacks_start = True
        else:
            self.failed += 1
            children = NO_SIBLINGS
        for child in children.numbers:
            self.rows.parent[child] = number
        # A deeper row that is still waiting has lost its parent's row.
        for depth in [depth for depth in self._waiting if depth > row.depth]:
            del self._waiting[depth]
            self.failed += 1
        if self._shallowest is None or row.depth < self._shallowest:
            self._shallowest = row.depth
        if row.depth:
            siblings = self._siblings_at(row.depth)
            siblings.numbers.append(number)
            siblings.total_us += row.cumulative_us
        elif row.name == "site" and self.site_row is None:
            self.site_row = number
        self.numbers.append(number)

    def _siblings_at(self, depth: int) -> _Siblings:
        return self._waiting.get(depth) or self._waiting.setdefault(depth, _Siblings())

    def has_resumed(self, row: ImporttimeRow, child: Forest) -> bool:
        """Whether the row adds up only with rows from before the child's header."""
        if not (earlier := self._waiting.get(row.depth + 1)):
            return False
        own = child._waiting.get(row.depth + 1, NO_SIBLINGS)
        shortfall, count = row.cumulative_us - row.self_us - own.total_us, len(own.numbers)
        return not _is_rounding(shortfall, count) and _is_rounding(
            shortfall - earlier.total_us, count + len(earlier.numbers)
        )

    def resume_from(self, child: Forest) -> None:
        """Takes back the rows that followed a child process's last top-level import."""
        start = len(child.numbers)
        while start and self.rows.depth[child.numbers[start - 1]]:
            start -= 1
        self.numbers += child.numbers[start:]
        del child.numbers[start:]
        for depth, later in child._waiting.items():
            siblings = self._siblings_at(depth)
            siblings.numbers += later.numbers
            siblings.total_us += later.total_us
        child._waiting.clear()
        self.was_interrupted = True

    def drop_a_doubtful_tree(self) -> None:
        is_whole = not (self.failed or self.lacks_start or self.is_unfinished)
        mostly_fails = self.failed > max(1, MOST_FAILING_SHARE * (self.failed + self.confirmed))
        if not is_whole and (mostly_fails or self._looks_sorted()):
            self.is_reordered, self.lacks_start = True, False
            self._waiting.clear()
            for number in self.numbers:
                self.rows.parent[number] = NO_PARENT

    def _looks_sorted(self) -> bool:
        is_in_order = any(
            all(starmap(order, pairwise(self.column(times))))
            for times in (self.rows.self_us, self.rows.cumulative_us)
            for order in (operator.le, operator.ge)
        )
        depths = pairwise(self.column(self.rows.depth))
        is_a_chain = all(first == second + 1 for first, second in depths)
        return is_in_order and not is_a_chain and len(self.numbers) >= FEWEST_ROWS_TO_LOOK_SORTED


def _is_rounding(shortfall_us: int, children: int) -> bool:
    """Every figure was rounded up to a microsecond."""
    return abs(shortfall_us) <= children + 1


class Forests:
    """Sorts rows into processes, by the label of their source.

    A child's rows come in the middle of its parent's, with no mark where they end.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._kept: list[Forest] = []
        # By label: the processes that may have more rows, the latest child last.
        self._open: dict[Label, list[Forest]] = {}
        # By label: the position of a header that no row has followed yet.
        self._headers: dict[Label, int] = {}
        self._position = 0
        self.has_left_processes_out = False

    def add_header(self, label: Label) -> None:
        self._position += 1
        if label in self._open or label in self._headers or len(self._headers) < MOST_PROCESSES:
            self._headers[label] = self._position

    def add(self, label: Label, row: ImporttimeRow) -> None:
        if label in self._headers or label not in self._open:
            self._start(label)
        if not (stack := self._open.get(label)):
            return
        if len(stack) > 1 and stack[-2].has_resumed(row, stack[-1]):
            child = stack.pop()
            stack[-1].resume_from(child)
        stack[-1].add(row)

    def _start(self, label: Label) -> None:
        """A child beyond the limit is still followed, to see where its parent resumes."""
        header, is_full = self._headers.pop(label, None), len(self._kept) == MOST_PROCESSES
        self.has_left_processes_out |= is_full
        if is_full and label not in self._open:
            return
        stack = self._open.setdefault(label, [])
        if stack and (not stack[-1].is_unfinished or not stack[-1].position):
            stack.pop()
        self._position += 1
        position = 0 if is_full else header or self._position
        stack.append(Forest(self._rows, label, header is not None, position))
        if not is_full:
            self._kept.append(stack[-1])

    def finished(self) -> list[Forest]:
        """In the order of their starts."""
        forests = [forest for forest in self._kept if forest.numbers]
        for forest in forests:
            forest.drop_a_doubtful_tree()
        return sorted(forests, key=lambda forest: forest.position)
