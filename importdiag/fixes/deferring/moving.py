"""Moves imports into the functions that use them, which works on every version of Python."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from importdiag.capture.source.calls import ImportStatement
from importdiag.capture.source.name_uses import Function
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.annotations import quoting_edits
from importdiag.fixes.deferring.comments import comments_of, lines_above
from importdiag.fixes.deferring.header import Header
from importdiag.fixes.deferring.importing_file import ImportingFile, Site, dotted_names
from importdiag.fixes.deferring.pieces import Piece, guard_text
from importdiag.fixes.deferring.placement import Placer, Spot
from importdiag.fixes.deferring.removal import removal_edits
from importdiag.fixes.deferring.serving import Getter, Lookup, Service, Style
from importdiag.fixes.import_graph import is_in_any
from importdiag.fixes.source import LINE_LENGTH, last_line
from importdiag.fixes.survey import Place


class Mover:
    def __init__(self, file: ImportingFile, pieces: Iterable[Piece], calls: Collection[Place]):
        self._file, self._source = file, file.source
        self._pieces = sorted(dict.fromkeys(pieces), key=lambda piece: piece.first.lineno)
        self._moved = {site.alias for piece in self._pieces for site in piece.sites}
        self._placer = Placer(file, calls)

    def edits(self, service: Service, style: Style) -> list[Edit]:
        file, pieces = self._file, self._pieces
        sites = [site for piece in pieces for site in piece.sites]
        guards = [it.guard for it in pieces if it.guard and not it.stand_in]
        checked = {*file.in_annotations, *service.names}
        typed = [piece for piece in pieces if not piece.names.isdisjoint(checked)]
        edits, functions = list[Edit](), list[str]()
        if service.names or service.submodules:
            getter = Getter(file, *self._lookups(service), style)
            edits, functions = list(getter.edits()), getter.functions()
        removals = removal_edits(file, sites, guards, is_replaced=bool(typed or functions))
        removals += (
            self._source.replacing_lines(it.guard, it.stand_in.at_top)
            for it in pieces
            if it.guard and it.stand_in
        )
        # A checker takes a name that is bound under a condition as possibly unbound.
        plain = [it._replace(stand_in=it.stand_in and it.stand_in.for_checkers()) for it in typed]
        header = Header(file, {*self._moved, *guards}, removals).edits(
            pieces[0].first if pieces else None,
            self._rows(plain, len(self._source.indent_step)),
            functions,
            style.is_typing_loaded,
        )
        names = {name for piece in pieces for name in piece.names}
        return [*removals, *quoting_edits(file, names), *header, *edits, *self._in_functions()]

    def _lookups(self, service: Service) -> tuple[list[Lookup], Service]:
        by_statement: dict[ast.stmt, list[Piece]] = {}
        submodules = set(service.submodules)
        for piece in (it for it in self._pieces if not it.names.isdisjoint(service.names)):
            if piece.sites and self._is_own_submodule(piece.sites[0]):
                submodules |= piece.names
            else:
                by_statement.setdefault(piece.guard or piece.sites[0].node, []).append(piece)
        lookups = [
            Lookup(
                sorted(name for piece in group for name in piece.names),
                self._rows(group, 3 * len(self._source.indent_step)),
                may_leave_unbound=bool(group[0].guard),
            )
            for group in by_statement.values()
        ]
        for lookup in (it for it in lookups if it.may_leave_unbound and self._file.is_package):
            pattern = ("from . import", f"from {self._file.module} import")
            if any(row.lstrip().startswith(pattern) for row in lookup.rows):
                raise self._file.obstacle(self._pieces[0].first.lineno, "guards its own submodule")
        return lookups, service._replace(submodules=frozenset(submodules))

    def _is_own_submodule(self, site: Site) -> bool:
        """As in `from . import name`, in the package itself."""
        node, file = site.node, self._file
        if not (file.is_package and isinstance(node, ast.ImportFrom)):
            return False
        origin = "." * node.level + (node.module or "")
        return origin in (".", file.module) and site.name == site.alias.name

    def _in_functions(self) -> Iterator[Edit]:
        needed: dict[Spot, list[Piece]] = {}
        for piece in self._pieces:
            users = (self._file.uses.in_functions.get(name, ()) for name in piece.names)
            for function in dict.fromkeys(itertools.chain(*users)):
                for spot in self._placer.spots_in(function, set(piece.names), bool(piece.stand_in)):
                    needed.setdefault(spot, []).append(_as_used_in(piece, spot.function))
        for spot, pieces in needed.items():
            indent = self._source.indent_of(spot.statement)
            yield self._placer.insertion(spot, self._rows(pieces, len(indent)))

    def _rows(self, pieces: Sequence[Piece], indent: int) -> list[str]:
        rows: dict[ast.stmt, list[str]] = {}
        aliases = {site.alias for piece in pieces for site in piece.sites}
        for piece in pieces:
            if piece.guard and piece.stand_in:
                rows[piece.guard] = list(piece.stand_in.at_use)
            elif piece.guard:
                text = guard_text(self._source, piece.guard, piece.names)
                above = lines_above(self._source, piece.guard)
                rows[piece.guard] = [self._source.lines[it - 1].strip() for it in above]
                rows[piece.guard] += text.split("\n")
            for node in (site.node for site in piece.sites):
                moved = [alias for alias in node.names if alias in aliases]
                rows[node] = self._statement(node, moved, indent)
        joined: list[str] = []
        in_order = sorted(rows, key=lambda node: node.lineno)
        for before, after in zip([None, *in_order], in_order, strict=False):
            # Groups of imports stay apart, as their project's sorter wants them.
            between = self._source.lines[last_line(before) : after.lineno] if before else ()
            joined += [*[""] * any(map(str.isspace, between)), *rows[after]]
        return joined

    def _statement(
        self, node: ImportStatement, aliases: Sequence[ast.alias], indent: int
    ) -> list[str]:
        source = self._source
        names = [f"{it.name} as {it.asname}" if it.asname else it.name for it in aliases]
        above, comment = comments_of(source, node, aliases, self._moved.issuperset(node.names))
        lead = "import "
        if isinstance(node, ast.ImportFrom):
            lead = f"from {'.' * node.level}{node.module or ''} import "
        row = lead + ", ".join(names)
        if isinstance(node, ast.Import) or indent + len(row) <= LINE_LENGTH:
            return [*above, row + comment]
        return [
            *above,
            f"{lead}({comment}",
            *(f"{source.indent_step}{name}," for name in names),
            ")",
        ]


def _as_used_in(piece: Piece, function: Function) -> Piece:
    """Of `import a.b` and `import a.c`, those that the function needs. All, if that is unclear."""
    if piece.guard:
        read = {dotted.partition(".")[0] for dotted in dotted_names(function)}
        return piece._replace(names=piece.names & read)
    if not piece.sites[1:]:
        return piece
    modules, needed = [site.alias.name for site in piece.sites], set()
    for dotted in (it for it in dotted_names(function) if it.partition(".")[0] in piece.names):
        # Where a package is handed on, any of its submodules may be used.
        below = [module for module in modules if is_in_any(module, [dotted])]
        above = [module for module in modules if is_in_any(dotted, [module])]
        needed.update(below or sorted(above, key=len)[-1:] or modules)
    return piece._replace(sites=tuple(it for it in piece.sites if it.alias.name in needed))
