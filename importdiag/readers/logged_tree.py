"""Rebuilds import trees from logged rows.

Indentation proposes a row's children, and arithmetic confirms them: their cumulative times and the
row's own must add up to its cumulative time. A row is given no parent that fails this test.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from importdiag.model.importtime import ImporttimeRow
from importdiag.model.report import Import
from importdiag.readers.logs import LoggedProcess

# Where more of the parents than this do not add up, those that do may do so by chance.
MOST_FAILING_SHARE = 0.5
FEWEST_ROWS_TO_LOOK_SORTED = 6


@dataclass(eq=False)
class Node:
    row: ImporttimeRow
    children: list[Node] = field(default_factory=list)
    has_parent: bool = False


class Forest:
    """The rows of one process."""

    def __init__(self, label: str, has_header: bool) -> None:
        self.label, self.has_header = label, has_header
        self.nodes: list[Node] = []
        # By depth, the rows whose parent is still to come.
        self.waiting: dict[int, list[Node]] = defaultdict(list)
        self.confirmed = self.failed = 0
        self.lacks_start = self.is_reordered = self.was_interrupted = False
        self._shallowest: int | None = None

    @property
    def unfinished(self) -> list[Node]:
        return [node for depth, nodes in self.waiting.items() if depth for node in nodes]

    def add(self, node: Node) -> None:
        row, children = node.row, self.waiting.pop(node.row.depth + 1, [])
        # In a tail, the imports that were under way at its start lack their first children.
        was_under_way = not self.has_header and (
            self._shallowest is None or row.depth == self._shallowest - 1
        )
        if _adds_up(row, children):
            self.confirmed += bool(children)
        elif was_under_way and not self.failed and _shortfall(row, children) > 0:
            self.lacks_start = True
        else:
            self.failed += 1
            children = []
        for child in children:
            child.has_parent = True
        node.children = children
        # A deeper row that is still waiting has lost its parent's row.
        for depth in [depth for depth in self.waiting if depth > row.depth]:
            self.failed += bool(self.waiting.pop(depth))
        if self._shallowest is None or row.depth < self._shallowest:
            self._shallowest = row.depth
        self.waiting[row.depth].append(node)
        self.nodes.append(node)

    def resume_from(self, child: Forest) -> None:
        """Takes back the rows that followed a child process's last top-level import."""
        count = 0
        while count < len(child.nodes) and child.nodes[-1 - count].row.depth:
            count += 1
        self.nodes += child.nodes[len(child.nodes) - count :]
        del child.nodes[len(child.nodes) - count :]
        for depth in [depth for depth in child.waiting if depth]:
            self.waiting[depth] += child.waiting.pop(depth)
        self.was_interrupted = True

    def drop_a_doubtful_tree(self) -> None:
        is_whole = not (self.failed or self.lacks_start or self.unfinished)
        mostly_fails = self.failed > max(1, MOST_FAILING_SHARE * (self.failed + self.confirmed))
        if not is_whole and (mostly_fails or _looks_sorted([node.row for node in self.nodes])):
            self.is_reordered, self.lacks_start = True, False
            self.waiting.clear()
            for node in self.nodes:
                node.children, node.has_parent = [], False

    def imports(self) -> list[Import]:
        """Each parent before its children."""
        rows: list[Import] = []
        roots = [node for node in self.nodes if not node.has_parent]
        site = next((at for at, node in enumerate(roots) if node.row[:2] == ("site", 0)), -1)
        for position, root in enumerate(roots):
            stack: list[tuple[Node, int | None]] = [(root, None)]
            while stack:
                node, parent = stack.pop()
                stack += [(child, len(rows)) for child in reversed(node.children)]
                rows.append(
                    Import(
                        node.row.name,
                        None if parent is None else rows[parent].name,
                        self_ms=max(0, node.row.self_us) / 1000,
                        total_ms=node.row.cumulative_us / 1000,
                        parent_index=parent,
                        at_start_up=position <= site and not self.is_reordered,
                    )
                )
        return rows


def _shortfall(row: ImporttimeRow, children: Sequence[Node]) -> int:
    return row.cumulative_us - row.self_us - sum(child.row.cumulative_us for child in children)


def _adds_up(row: ImporttimeRow, children: Sequence[Node]) -> bool:
    """Every figure was rounded up to a microsecond."""
    return abs(_shortfall(row, children)) <= len(children) + 1


def _looks_sorted(rows: Sequence[ImporttimeRow]) -> bool:
    columns = ([row.self_us for row in rows], [row.cumulative_us for row in rows])
    is_in_order = any(each in (sorted(each), sorted(each, reverse=True)) for each in columns)
    is_a_chain = all(first.depth == second.depth + 1 for first, second in pairwise(rows))
    return is_in_order and not is_a_chain and len(rows) >= FEWEST_ROWS_TO_LOOK_SORTED


def forests_of(processes: Sequence[LoggedProcess]) -> Iterator[Forest]:
    """A child's rows come in the middle of its parent's, with no mark where they end. The parent
    has resumed when a row adds up only with rows from before the child's header."""
    forests: list[Forest] = []
    open_by_label: dict[str, list[Forest]] = defaultdict(list)
    for process in processes:
        stack = open_by_label[process.label]
        if stack and not stack[-1].unfinished:
            stack.pop()
        stack.append(Forest(process.label, process.has_header))
        forests.append(stack[-1])
        for row in process.rows:
            if len(stack) > 1:
                own, earlier = (each.waiting.get(row.depth + 1, []) for each in stack[:-3:-1])
                if earlier and not _adds_up(row, own) and _adds_up(row, earlier + own):
                    child = stack.pop()
                    stack[-1].resume_from(child)
            stack[-1].add(Node(row))
    for forest in forests:
        if forest.nodes:
            forest.drop_a_doubtful_tree()
            yield forest
