"""The tree's time by line of own code."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from importdiag.analysis.case import Case
from importdiag.analysis.timeline.slices import Slice, grouped, ledger_of, total_ms
from importdiag.analysis.tree.call_names import call_name
from importdiag.analysis.tree.nodes import Node, Place, import_made_by, time_by_node
from importdiag.model.imports import summed_mb
from importdiag.model.paths import is_installed, is_standard
from importdiag.model.report import Import, Line, PackageCost

# Parsing a large library's files takes long, so calls are named only on the costliest lines: the
# first few, those with this share of the run, and this many of a project's own files.
ALWAYS_NAMED, NAMED_FROM_SHARE, NAMED_IN_A_PROJECT = 3, 0.02, 30


def node_for_own_line(case: Case, piece: Slice) -> Node:
    """A borrowed sample may credit a helper that both modules call. It must not move time to a line
    that the borrower cannot have been beneath."""
    node, lent = case.tree.exact[piece], case.tree.borrowed.get(piece)
    if lent is None:
        return node
    line, lender = lent.own_line, case.tree.imports[lent.span]
    is_in_lenders_body = line and line.span is lent.span and line.is_in_body
    above = [None if it.code.is_own else it.own_line for it in (node, lender)]
    return lent if not is_in_lenders_body and above[0] is above[1] else node


def own_place(case: Case, piece: Slice) -> Place | None:
    line = node_for_own_line(case, piece).own_line
    return line.place if line else None


class OwnLines:
    def __init__(self, case: Case) -> None:
        self._case, self._package_of = case, cache(_package_brought_in)
        work = (piece for piece in case.timeline if piece.cause != "observer")
        self._nodes = {piece: node_for_own_line(case, piece) for piece in work}
        by_line = grouped(self._nodes, lambda it: (line := self._nodes[it].own_line) and line.place)
        self.positions = {place: position for position, place in enumerate(by_line)}
        self.rows = [self._row(at, pieces) for at, pieces in enumerate(by_line.values())]

    def add_memory(self, imports: Sequence[Import]) -> None:
        """`imports` are the rows of all the process's imports."""
        if summed_mb(imports) is None:
            return
        sizes: list[dict[str, float]] = [defaultdict(float) for _ in self.rows]
        for span, row in zip(self._case.imports.spans, imports, strict=True):
            if row.line_index is not None:
                package = self._package_of(self._case.tree.imports[span])
                sizes[row.line_index][package or ""] += row.memory_mb or 0
        for line, by_package in zip(self.rows, sizes, strict=True):
            line.memory_mb = round(sum(by_package.values()), 3)
            for cost in line.imports:
                cost.memory_mb = round(by_package[cost.name], 3)

    def _row(self, position: int, pieces: list[Slice]) -> Line:
        case, ms = self._case, total_ms(pieces)
        times = time_by_node(pieces, self._nodes.__getitem__)
        callees = {node: _callee(node) for node in times}
        by_callee: Counter[object] = Counter()
        for node, time in times.items():
            by_callee[callees[node]] += time
        usual = max(times, key=lambda it: (by_callee[callees[it]], times[it]))
        beneath = usual.path_from(usual.own_line)
        line = usual.own_line or usual
        file, number = line.place
        most = ALWAYS_NAMED if is_installed(file) or is_standard(file) else NAMED_IN_A_PROJECT
        is_costly = position < most or ms >= NAMED_FROM_SHARE * case.whole_ms
        return Line(
            case.reported_path(file),
            number,
            round(ms, 3),
            call=call_name(case, line, beneath, pieces, is_costly),
            is_import=import_made_by(beneath) is not None,
            function=None if line.is_in_body else line.function,
            imports=self._packages(pieces) if any(it.span is not line.span for it in times) else [],
            ledger=ledger_of(pieces),
            thread=case.thread_name(pieces),
        )

    def _packages(self, pieces: Iterable[Slice]) -> list[PackageCost]:
        by_package = grouped(pieces, lambda piece: self._package_of(self._nodes[piece]))
        return [
            PackageCost(name, round(total_ms(its), 3), modules)
            for name, its in by_package.items()
            if (modules := self._case.tree.count_modules(its))
        ]


def _callee(node: Node) -> object:
    """What its own line calls or imports on the way to it."""
    while node.parent and node is not node.own_line and node.parent is not node.own_line:
        node = node.parent
    return None if node is node.own_line else node.scope


def _package_brought_in(node: Node) -> str | None:
    return package_brought_in(node.path_from(node.own_line))


def package_brought_in(beneath: Sequence[Node]) -> str | None:
    """The first import on a path down from a line. A called library may import a part of itself
    first, and that imports the real cost."""
    called = beneath[0].code.package if beneath and not import_made_by(beneath) else None
    imports = [node for node in beneath if node.imported]
    others = (node.code.package for node in imports if node.code.package != called)
    return next(others, imports[0].module if imports else None)
