"""Moves imports into the functions that use them, which works on every version of Python."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from importdiag.capture.source.calls import ImportStatement
from importdiag.capture.source.name_uses import branch_at_run_time
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.annotations import quoting_edits
from importdiag.fixes.deferring.comments import comments_of, lines_above
from importdiag.fixes.deferring.importing_file import (
    ImportingFile,
    blocks_of,
)
from importdiag.fixes.deferring.pieces import Piece, holds_only_imports
from importdiag.fixes.deferring.placement import Placer, Spot
from importdiag.fixes.deferring.removal import removal_edits
from importdiag.fixes.deferring.serving import Lookup, getter_edits
from importdiag.fixes.source import LINE_LENGTH, inside, last_line
from importdiag.fixes.survey import Place


class Mover:
    def __init__(self, file: ImportingFile, pieces: Iterable[Piece], calls: Collection[Place]):
        self._file, self._source = file, file.source
        self._pieces = sorted(dict.fromkeys(pieces), key=lambda piece: piece.first.lineno)
        self._placer = Placer(file, calls)

    def edits(
        self, served: Collection[str], submodules: Sequence[str], is_listed: bool
    ) -> list[Edit]:
        """A module-level `__getattr__` serves those names and submodules to other modules, one
        of which asks for the list of them if `is_listed`."""
        sites = [site for piece in self._pieces for site in piece.sites]
        guards = [piece.guard for piece in self._pieces if piece.guard]
        exported = [piece for piece in self._pieces if not piece.names.isdisjoint(served)]
        checked = {*self._file.in_annotations, *served}
        typed = [piece for piece in self._pieces if not piece.names.isdisjoint(checked)]
        edits = [
            *removal_edits(self._file, sites, guards, is_replaced=bool(typed)),
            *quoting_edits(self._file, {name for piece in self._pieces for name in piece.names}),
            *(self._for_type_checkers(typed) if typed else ()),
        ]
        if exported:
            lookups = self._lookups(exported)
            line = self._after_imports()
            edits += getter_edits(self._file, lookups, submodules, line, is_listed)
        return [*edits, *self._in_functions()]

    def _lookups(self, pieces: Sequence[Piece]) -> list[Lookup]:
        by_statement: dict[ast.stmt, list[Piece]] = {}
        for piece in pieces:
            by_statement.setdefault(piece.guard or piece.sites[0].node, []).append(piece)
        return [
            Lookup(
                sorted(name for piece in group for name in piece.names),
                self._rows(group, 2 * len(self._source.indent_step)),
                may_leave_unbound=bool(group[0].guard),
            )
            for group in by_statement.values()
        ]

    def _in_functions(self) -> Iterator[Edit]:
        needed: dict[Spot, list[Piece]] = {}
        for piece in self._pieces:
            users = (self._file.uses.in_functions.get(name, ()) for name in piece.names)
            for function in dict.fromkeys(itertools.chain(*users)):
                for spot in self._placer.spots_in(function, set(piece.names)):
                    needed.setdefault(spot, []).append(piece)
        for spot, pieces in needed.items():
            indent = self._source.indent_of(spot.statement)
            yield self._placer.insertion(spot, self._rows(pieces, len(indent)))

    def _rows(self, pieces: Sequence[Piece], indent: int) -> list[str]:
        rows: dict[ast.stmt, list[str]] = {}
        aliases = {site.alias for piece in pieces for site in piece.sites}
        for piece in pieces:
            if piece.guard:
                text = self._source.text_of(piece.guard) + self._source.rest_of_line(piece.guard)
                above = lines_above(self._source, piece.guard)
                rows[piece.guard] = [self._source.lines[it - 1].strip() for it in above]
                rows[piece.guard] += text.split("\n")
            for node in (site.node for site in piece.sites):
                moved = [alias for alias in node.names if alias in aliases]
                rows[node] = self._statement(node, moved, indent)
        joined: list[str] = []
        for before, after in zip([None, *rows], rows, strict=False):
            # Groups of imports stay apart, as their project's sorter wants them.
            between = self._source.lines[last_line(before) : after.lineno] if before else ()
            joined += [*[""] * any(map(str.isspace, between)), *rows[after]]
        return joined

    def _statement(
        self, node: ImportStatement, aliases: Sequence[ast.alias], indent: int
    ) -> list[str]:
        source, module = self._source, self._file.module
        names = [f"{it.name} as {it.asname}" if it.asname else it.name for it in aliases]
        moved = {site.alias for piece in self._pieces for site in piece.sites}
        above, comment = comments_of(source, node, aliases, moved.issuperset(node.names))
        lead = "import "
        if isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            if self._file.is_package and origin in (".", module):
                # `from . import sub` asks the package's __getattr__ first, which would recurse.
                rows = (f"import {module}.{it.name} as {it.asname or it.name}" for it in aliases)
                return [*above, *(row + comment for row in rows)]
            lead = f"from {origin} import "
        row = lead + ", ".join(names)
        if isinstance(node, ast.Import) or indent + len(row) <= LINE_LENGTH:
            return [*above, row + comment]
        return [
            *above,
            f"{lead}({comment}",
            *(f"{source.indent_step}{name}," for name in names),
            ")",
        ]

    def _after_imports(self) -> int:
        """The line after the run of imports that has the first moved one."""
        body = self._source.tree.body
        at = body.index(self._pieces[0].first)
        while body[at + 1 :] and holds_only_imports(after := body[at + 1]):
            if isinstance(after, ast.Assign | ast.Raise) or not self._source.has_own_lines(after):
                break
            at += 1
        return last_line(body[at]) + 1

    def _for_type_checkers(self, pieces: Sequence[Piece]) -> Iterator[Edit]:
        source, step = self._source, self._source.indent_step
        rows = self._rows(pieces, len(step))
        guards = [piece.guard for piece in self._pieces]
        for node in source.tree.body:
            is_for_checkers = isinstance(node, ast.If) and branch_at_run_time(node) is node.orelse
            if is_for_checkers and node not in guards:
                last = blocks_of(node)[0][-1]
                if source.has_own_lines(last):
                    yield source.lines_before(last_line(last) + 1, rows, source.indent_of(last))
                    return
        # Importing typing for this would take back some of the saving.
        flag = ["TYPE_CHECKING = False"] * all(
            it.name != "TYPE_CHECKING" for it in self._file.sites
        )
        block = ["", *flag, "if TYPE_CHECKING:", *inside(rows, step)]
        yield source.lines_before(self._after_imports(), block)
