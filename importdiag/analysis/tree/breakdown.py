"""The report's rows: the branches of the tree, the causes that are worth a row wherever they lie,
and what is not the program's own start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from importdiag.analysis.timeline.slices import (
    MAJORITY,
    Slice,
    aside_of,
    grouped,
    heaviest,
    is_mostly,
    ledger_of,
    to_ms,
    total_ms,
)
from importdiag.analysis.tree.cutting import MOST_ROWS, Branch, cut, dependency_name
from importdiag.analysis.tree.nodes import LAZY_IMPORTERS, Node, Tree, importing_line
from importdiag.analysis.tree.steps import CallNamer, steps_of
from importdiag.analysis.tree.way import way_of
from importdiag.model.dataclass import dataclass
from importdiag.model.kinds import kind_named
from importdiag.model.paths import basename, below_site_packages
from importdiag.model.recording import MILLISECOND, ImportSpan
from importdiag.model.report import (
    FINDING_KINDS,
    WAITING_FOR_A_CPU,
    Finding,
    Mechanism,
    Own,
    PackageCost,
    Process,
    Row,
)

MOST_CAUSE_ROWS, MOST_PARTS, MOST_INCLUDED = 5, 3, 3
# A finding describes a row if it has this share of it, and an import is named from that.
DESCRIBES_FROM, PART_FROM = 0.3, 0.1


class Explained(NamedTuple):
    """One of the process's findings, with its time."""

    finding: Finding
    pieces: Sequence[Slice]
    # True if it is one cause, which gets a row wherever in the tree it lies.
    is_apart: bool


@dataclass
class Breakdown:
    tree: Tree
    timeline: Sequence[Slice]
    # In the order of the process's `findings`.
    explained: Sequence[Explained]
    name_call: CallNamer
    name_function: Callable[[Node], str]
    # The position of each import in the process's `imports`.
    positions: Mapping[ImportSpan, int]
    # The zero of `start_ms`. None if the slices have no real times.
    origin: int | None
    own: Own | None

    def add_to(self, process: Process) -> None:
        # Each row of the breakdown, with its time.
        self.parts: list[tuple[Row, Sequence[Slice]]] = []
        self._finding_of = {
            piece: index
            for index, each in enumerate(self.explained)
            for piece in each.pieces
            if piece.cause not in ("scheduler", "observer")
        }
        causes = [at for at, each in enumerate(self.explained) if each.is_apart][:MOST_CAUSE_ROWS]

        def row_key(piece: Slice) -> int | str:
            index = self._finding_of.get(piece, -1)
            return index if index in causes else aside_of(piece)

        groups = grouped(self.timeline, row_key)
        plain = groups.pop("", [])
        rows = [self._group_row(key, pieces) for key, pieces in groups.items()]
        aside_ms = sum(row.ms for row in rows if row.aside)
        whole = round((total_ms(self.timeline) - aside_ms) * MILLISECOND)
        is_project = self.own is not None and self.own.basis != "packages"
        branches, opened = cut(self.tree, plain, whole, MOST_ROWS - len(causes), is_project)
        owners = {branch.owner for branch in branches if not branch.is_rest}
        rows += (self._branch_row(branch, branch.owner in owners) for branch in branches)
        self.parts += zip(rows, [*groups.values(), *(it.pieces for it in branches)], strict=True)
        rows.sort(key=lambda row: -row.ms)
        self._explain_large_asides(rows, groups)
        process.breakdown = _with_unique_names([row for row in rows if row.ms > 0])
        process.opened = self._opened_row(opened) if opened else None
        process.included = _with_unique_names(list(self._included(rows))[:MOST_INCLUDED])

    def _row(self, name: str, pieces: Sequence[Slice], span: ImportSpan | None = None) -> Row:
        row = Row(name, round(total_ms(pieces), 3), ledger=ledger_of(pieces))
        row.import_index = self.positions.get(span) if span else None
        if self.origin is not None and pieces:
            row.start_ms = to_ms(max(pieces, key=lambda piece: piece.length).start - self.origin)
        return row

    def _group_row(self, key: int | str, pieces: Sequence[Slice]) -> Row:
        if isinstance(key, str):
            row = self._row(key, pieces)
            row.aside = True
            return row
        finding = self.explained[key].finding
        calls = (finding.call, *(step.call for step in finding.way[-1:]))
        is_in_code = kind_named(finding.kind).is_fixed_by == "code"
        row = self._row(next(filter(None, calls if is_in_code else ()), finding.kind), pieces)
        row.file, row.line = finding.fix_file, finding.fix_line
        row.aside, row.way = finding.at_exit or finding.mechanism == Mechanism.NO_TASK, finding.way
        row.is_cause, row.finding_index, row.import_index = True, key, finding.import_index
        return row

    def _explain_large_asides(
        self, rows: list[Row], groups: Mapping[int | str, list[Slice]]
    ) -> None:
        """One that outweighs the start gets its finding, and so does the largest row of all if it
        has a cause of its own."""
        rows = [row for row in rows if row.name != WAITING_FOR_A_CPU]
        for row in rows[:1]:
            index = heaviest(groups.get(row.name, ()), self._finding_of.get)
            if row.aside and index is not None:
                finding = self.explained[index].finding
                is_most = row.ms > MAJORITY * sum(other.ms for other in rows)
                row.finding_index = (
                    index if is_most or finding.fix_line or finding.library else None
                )

    def _branch_row(self, branch: Branch, has_other_rows: bool) -> Row:
        top, pieces = branch.tops[0], branch.pieces
        if branch.is_rest and branch.owner and not has_other_rows:
            # It is the row that the package would have had if it had not been opened.
            row = self._row(branch.owner, pieces, top.span)
            row.file, row.line = line.place if (line := self._line_of(branch)) else (None, None)
        elif branch.is_rest:
            row = self._row(f"the rest of {self._owner_name(branch)}", pieces, top.span)
            row.is_rest = True
        else:
            row = self._row(self._name(branch), pieces, top.span)
            way = way_of(self.tree, pieces, self.tree.exact.__getitem__)
            row.way = steps_of(way, pieces, self.name_call, below=top.parent if top.frame else top)
            if line := self._line_of(branch):
                row.file, row.line = line.place
                row.way = [step for step in row.way if (step.file, step.line) != line.place]
            row.imports = self._imports_in(branch)
        row.modules = self.tree.count_modules(
            piece for piece in pieces if not top.frame or piece.owner is not top.span
        )
        row.finding_index = self._describing(pieces)
        return row

    def _owner_name(self, branch: Branch) -> str:
        own = self.own
        return branch.owner or (own.names[0] if own and len(own.names) == 1 else "the program")

    def _name(self, branch: Branch) -> str:
        top = branch.tops[0]
        if top.imported:
            return branch.package or top.imported.name
        if not top.parent:
            return "the program itself"
        if top.is_in_body:
            module = top.span.name if top.span else basename(top.place[0])
            return self.name_call(top, (), branch.pieces) or f"the body of {module}"
        if top.function in LAZY_IMPORTERS and sum(len(it.children) for it in branch.tops) > 1:
            return self.name_function(top)
        is_called = top.parent.is_editable and not branch.is_itself
        path = self.tree.exact[max(branch.pieces, key=lambda piece: piece.length)].path_from()
        beneath = path[top.depth - 1 :] if top in path else [top]
        call = self.name_call(top.parent, beneath, branch.pieces) if is_called else None
        return call or self.name_function(top)

    def _line_of(self, branch: Branch) -> Node | None:
        top = branch.tops[0]
        if top.imported:
            return importing_line(top)
        lines = (line for line in top.outwards() if branch.is_itself or line is not top)
        return next((line for line in lines if line.is_editable), None)

    def _imports_in(self, branch: Branch) -> list[PackageCost]:
        """The other packages that it imports, or else its costliest parts."""
        top, tops = branch.tops[0], set(branch.tops)

        def part_of(node: Node) -> str | None:
            imports: list[Node] = []
            for above in node.outwards():
                if above in tops:
                    break
                imports += [above] * bool(above.imported)
            others = [it for it in imports if it.code.package != top.code.package]
            if others:
                return dependency_name(self.tree, others[-1])
            return imports[-1].module if imports else None

        parts = {node: part_of(node) for node in {self.tree.exact[it] for it in branch.pieces}}
        by_part = grouped(branch.pieces, lambda piece: parts[self.tree.exact[piece]])
        return [
            PackageCost(name, round(total_ms(its), 3), self.tree.count_modules(its))
            for name, its in list(by_part.items())[:MOST_PARTS]
            if total_ms(its) >= PART_FROM * total_ms(branch.pieces)
        ]

    def _describing(self, pieces: Sequence[Slice]) -> int | None:
        """A finding that lies mostly in this row, and says more than that it is imported."""
        for index, its in grouped(pieces, self._finding_of.get).items():
            finding = self.explained[index].finding
            is_here = total_ms(its) > max(MAJORITY * finding.ms, DESCRIBES_FROM * total_ms(pieces))
            if is_here and finding.kind != "heavy-import" and not finding.spread_over:
                return index
        return None

    def _opened_row(self, branch: Branch) -> Row:
        top = branch.tops[0]
        row = self._row(self._name(branch), branch.pieces, top.span)
        if line := self._line_of(branch):
            row.file, row.line = line.place
            way = way_of(self.tree, branch.pieces, self.tree.exact.__getitem__)
            way.nodes = [node for node in way.nodes if node.depth <= top.depth and node is not top]
            row.way = steps_of(way, branch.pieces, self.name_call, essential=[line])
        return row

    def _included(self, rows: Sequence[Row]) -> Iterator[Row]:
        shown = {row.finding_index for row in rows}
        for index, (finding, pieces, _) in enumerate(self.explained):
            is_sampled_work = (
                finding.kind in ("python-hotspot", "native-call") and not finding.mechanism
            )
            is_at_start = is_mostly(pieces, lambda piece: piece.cause in ("code", "filesystem"))
            if is_sampled_work and finding.spread_over and is_at_start and index not in shown:
                row = self._row(basename(finding.subject or ""), pieces)
                row.finding_index, row.file, row.line = index, finding.fix_file, finding.fix_line
                yield row


def _with_unique_names(rows: list[Row]) -> list[Row]:
    """Those that share a name are told apart by their lines, so that rank plays no part."""
    for are_causes in (True, False):
        for row in _namesakes(rows):
            if row.is_cause == are_causes and row.file and row.line:
                name = "" if row.is_cause and row.name in FINDING_KINDS else row.name
                file = below_site_packages(row.file) or basename(row.file)
                row.name = f"{file}:{row.line} {name}".rstrip()
    for number, row in enumerate(_namesakes(rows), 1):
        row.name += f" ({number})"
    return rows


def _namesakes(rows: list[Row]) -> list[Row]:
    counts = Counter(row.name for row in rows)
    return [row for row in rows if counts[row.name] > 1]
