"""The tree and the rows of a process that has only a report: a log's, or an earlier release's."""

from __future__ import annotations

import heapq
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import ASIDE_BY_CAUSE, MAJORITY, Slice, Stage
from importdiag.analysis.tree.breakdown import Breakdown, Explained
from importdiag.analysis.tree.nodes import Code, Node, Tree, import_made_by
from importdiag.model.imports import package_of
from importdiag.model.kinds import COMPUTING, kind_named
from importdiag.model.paths import is_installed
from importdiag.model.recording import MILLISECOND, ImportSpan
from importdiag.model.report import Finding, Import, LedgerRow, Own, Process, Side
from importdiag.model.stack import Frame

# The quicker imports count as their importer's own time.
MOST_NODES = 3000
# A site hook has the time of the imports beneath it too, down to so many levels.
LEVELS_OF_A_HOOK = 10
NOT_WORK = (*ASIDE_BY_CAUSE, "shutdown")

# An import, or None outside any, with a side and a cause.
Cell = tuple[ImportSpan | None, Side, str]


class ReportedTree:
    def __init__(self, process: Process, module_counts: Sequence[int] = ()) -> None:
        """`module_counts` says how many modules each import stands for, if any is more than one."""
        self._process = process
        asked_for = (row for row in process.imports if not (row.parent or row.at_start_up))
        self.targets = {package_of(row.name) for row in asked_for}
        self._own_files = {line.file for line in process.lines}
        self._packages = {row.origin: package_of(row.name) for row in process.imports}
        self.tree = Tree(lambda file: self._code(self._packages.get(file, "__main__"), file))
        self.positions: dict[ImportSpan, int] = {}
        self._cells: Counter[Cell] = Counter()
        self._add_imports(module_counts)
        self._fit_to_the_ledger()

    def _code(self, package: str, file: str | None) -> Code:
        own = self._process.own
        is_pythons = standard_module(file) if file else package in sys.stdlib_module_names
        if own and own.basis == "files":
            is_own = bool(file) and not (is_pythons or is_installed(file or ""))
        else:
            is_own = file in self._own_files or (not own and package in self.targets)
            is_own = is_own or (own is not None and package in own.names)
        return Code(package, is_own, bool(is_pythons or file == "<string>") and not is_own)

    def _add_imports(self, module_counts: Sequence[int]) -> None:
        imports, pid = self._process.imports, self._process.pid
        least_ms = min(heapq.nlargest(MOST_NODES, (row.total_ms for row in imports)), default=0)
        spans: list[ImportSpan | None] = []
        for index, row in enumerate(imports):
            span = parent = None if row.parent_index is None else spans[row.parent_index]
            if row.total_ms >= least_ms and len(self.positions) < 2 * MOST_NODES:
                span = _span_of(row)
                self.positions[span] = index
                self.tree.add_import(span, parent, self._code(package_of(row.name), row.origin))
                self.tree.module_counts[span] = 0
            spans.append(span)
            if span and (row.origin or not row.error):
                self.tree.module_counts[span] += module_counts[index] if module_counts else 1
            if row.thread in (None, pid) or row.thread not in self._process.thread_names:
                for cell in row.ledger or [LedgerRow("system", "unattributed", row.self_ms)]:
                    self._cells[span, cell.side, cell.cause] += _nanoseconds(cell.ms)

    def _fit_to_the_ledger(self) -> None:
        """What no import has was spent outside them. Threads can make imports seem to take more."""
        in_imports: Counter[tuple[Side, str]] = Counter()
        for (_, side, cause), time in self._cells.items():
            in_imports[side, cause] += time
        left: Counter[tuple[Side, str]] = Counter()
        for row in self._process.ledger:
            left[row.side, row.cause] += _nanoseconds(row.ms)
        whole = left.copy()
        for (span, side, cause), time in self._cells.items():
            if in_imports[side, cause] > whole[side, cause]:
                time = time * whole[side, cause] // in_imports[side, cause]
            self._cells[span, side, cause] = time
            left[side, cause] -= time
        for (side, cause), time in left.items():
            self._cells[None, side, cause] += time

    def slices(self) -> list[Slice]:
        """Those of the time that no finding has taken."""
        return [self._slice(cell, time) for cell, time in self._cells.items() if time > 0]

    def _slice(self, cell: Cell, time: int) -> Slice:
        span, side, cause = cell
        is_early = span is not None and self._process.imports[self.positions[span]].at_start_up
        stage: Stage = "start-up" if is_early else "shutdown" if cause == "shutdown" else "program"
        piece = Slice(0, time, "running", stage, span, None, None, None, side, cause)
        self.tree.exact[piece] = self.tree.imports[span]
        return piece

    def add_breakdown(self) -> None:
        process = self._process
        explained = [
            Explained(finding, list(self._take(finding)), _is_apart(finding, process.wall_ms))
            for finding in process.findings
        ]
        timeline = [*self.slices(), *(piece for each in explained for piece in each.pieces)]
        own = process.own or Own("packages", sorted(self.targets))
        Breakdown(
            self.tree,
            timeline,
            explained,
            name_call=_name_import,
            name_function=lambda line: line.function,
            positions=self.positions,
            origin=None,
            own=own,
        ).add_to(process)
        # A report may have thousands of processes, and these cycles would keep each one's tree.
        for node in (*self.tree.imports.values(), *self.tree.lines):
            node.children, node.own_line = {}, None
        del self.tree

    def _take(self, finding: Finding) -> Iterator[Slice]:
        """As much time as it has, of its causes, and from its own module first."""
        if finding.kind == "heavy-import":
            return
        causes = kind_named(finding.kind).causes
        reach = LEVELS_OF_A_HOOK if finding.kind == "site-hook" else 1
        left = _nanoseconds(finding.ms)

        def distance(cell: Cell) -> int:
            """How far above it the finding's module is. `reach` if that is out of reach."""
            above = [node.span.name for node in self.tree.imports[cell[0]].outwards() if node.span]
            names = [*above, "__main__"][:reach]
            return names.index(finding.module) if finding.module in names else reach

        is_in_one_module = finding.module and not (causes or finding.spread_over)
        fitting = [
            it for it in self._cells if (it[2] in causes if causes else it[2] not in NOT_WORK)
        ]
        for cell in sorted(fitting, key=distance):
            if left <= 0 or (is_in_one_module and distance(cell) == reach):
                break
            time = min(left, self._cells[cell])
            self._cells[cell] -= time
            left -= time
            yield from [self._slice(cell, time)] if time else ()


def add_breakdowns(processes: Sequence[Process]) -> None:
    """To those that lack one."""
    for process in processes:
        if not process.breakdown:
            by_name = {
                row.name: index for index, row in enumerate(process.imports) if not row.error
            }
            for finding in process.findings:
                described = finding.import_chain[-1].module if finding.import_chain else None
                finding.import_index = by_name.get(described or finding.module or "")
            ReportedTree(process).add_breakdown()


def _span_of(row: Import) -> ImportSpan:
    """The calls that led to its line are not known, so that is taken as a line of the body."""
    line = Frame(row.file, row.line, "<module>") if row.file and row.line else None
    asked_by = (line,) if line else ()
    return ImportSpan("import", row.name, 0, 0, 0, asked_by=asked_by, origin=row.origin)


def _nanoseconds(ms: float) -> int:
    return max(0, round(ms * MILLISECOND))


def _is_apart(finding: Finding, wall_ms: float) -> bool:
    """Outside the imports, the findings are all that tells one part from another."""
    is_most = finding.ms > MAJORITY * wall_ms and not finding.spread_over
    is_work = finding.kind in COMPUTING and (is_most or finding.module == "__main__")
    return is_work or kind_named(finding.kind).has_own_row


def _name_import(line: Node, beneath: Sequence[Node], pieces: object) -> str | None:
    imported = import_made_by(beneath)
    return imported.module if imported else None
