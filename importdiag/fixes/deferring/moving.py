"""Moves imports into the functions that use them, which works on every version of Python."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from importdiag.capture.source.calls import ImportStatement
from importdiag.capture.source.name_uses import branch_at_run_time
from importdiag.fixes.change import Edit, Needed
from importdiag.fixes.deferring.importing_file import (
    ImportingFile,
    Site,
    blocks_of,
    can_be_quoted,
    running_statements,
)
from importdiag.fixes.deferring.placement import Placer, Spot, bound_by
from importdiag.fixes.deferring.removal import removal_edits
from importdiag.fixes.deferring.serving import Lookup, getter_edits
from importdiag.fixes.source import LINE_LENGTH, inside, last_line
from importdiag.fixes.survey import Place


class Piece(NamedTuple):
    """What moves as one: the imports of one name, or a whole `try` or `if` of imports."""

    names: frozenset[str]
    sites: tuple[Site, ...] = ()
    guard: ast.stmt | None = None

    @property
    def first(self) -> ast.stmt:
        return self.guard or self.sites[0].outermost


def _holds_only_imports(node: ast.stmt) -> bool:
    """With their flags and fallbacks, such as `HAS_YAML = False`."""
    if isinstance(node, ast.If | ast.Try | ast.With):
        return all(_holds_only_imports(each) for block in blocks_of(node) for each in block)
    if isinstance(node, ast.Assign):
        is_plain = all(isinstance(target, ast.Name) for target in node.targets)
        return is_plain and isinstance(node.value, ast.Constant | ast.Name)
    if isinstance(node, ImportStatement):
        return node.names[0].name != "*"
    return isinstance(node, ast.Pass | ast.Raise)


def piece_of(file: ImportingFile, site: Site) -> Piece:
    """Raises Obstacle if the file could not do without it at the top."""
    guard = site.outermost if site.around and _holds_only_imports(site.outermost) else None
    names = frozenset(bound_by([guard]) if guard else [site.name])
    sites = tuple(it for it in file.sites if it.name in names and it.outermost is not guard)
    if not (guard or site.is_only_under_if):
        raise file.obstacle(site.node.lineno, "imports it in a block that does other things too")
    for other in sites if guard or sites[1:] else ():
        is_of_one_package = isinstance(other.node, ast.Import) and not other.alias.asname
        if guard or other.around or not is_of_one_package:
            raise file.obstacle(other.node.lineno, f"is one of several imports of {other.name}")
    uses = file.uses_without(guard)
    for name in sorted(names):
        if line := uses.in_body.get(name):
            raise Needed(f"{Place(file.source.file, line)} uses {name} while the module loads")
        if line := uses.in_lambda.get(name):
            raise file.obstacle(line, f"uses {name} in a lambda")
        if line := uses.rebound.get(name):
            raise file.obstacle(line, f"gives {name} another value")
    return Piece(names, sites, guard)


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
            *removal_edits(self._file, sites, guards),
            *self._quoted_annotations(),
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
                rows[piece.guard] = text.split("\n")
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
        lead = "import "
        if isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            if self._file.is_package and origin in (".", module):
                # `from . import sub` asks the package's __getattr__ first, which would recurse.
                return [f"import {module}.{it.name} as {it.asname or it.name}" for it in aliases]
            lead = f"from {origin} import "
        comments = [self._comment_on(each.lineno) for each in (node, *aliases)]
        comment = "".join(f"  {each}" for each in dict.fromkeys(comments) if each)
        row = lead + ", ".join(names)
        if isinstance(node, ast.Import) or indent + len(row) <= LINE_LENGTH:
            return [row + comment]
        return [f"{lead}({comment}", *(f"{source.indent_step}{name}," for name in names), ")"]

    def _comment_on(self, line: int) -> str:
        """An import statement has no string that could hold a `#`."""
        return "".join(self._source.lines[line - 1].partition("#")[1:]).rstrip()

    def _quoted_annotations(self) -> Iterator[Edit]:
        file, source = self._file, self._source
        names = {name for piece in self._pieces for name in piece.names}
        names &= file.uses.in_evaluated_annotations.keys()
        for annotation, holder in file.annotations if names else ():
            used = names & {it.id for it in ast.walk(annotation) if isinstance(it, ast.Name)}
            if not used or not _is_outside_functions(holder, source.tree):
                continue
            text = source.text_of(annotation)
            if not can_be_quoted(holder) or any(mark in text for mark in "'\"\n\\"):
                raise file.obstacle(
                    annotation.lineno,
                    f"needs {min(used)} for an annotation; add `from __future__ import "
                    "annotations` to that file, and try again",
                )
            yield source.replacing(annotation, source.quoted(text))

    def _after_imports(self) -> int:
        """The line after the run of imports that has the first moved one."""
        body = self._source.tree.body
        at = body.index(self._pieces[0].first)
        while body[at + 1 :] and _holds_only_imports(after := body[at + 1]):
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


def _is_outside_functions(holder: ast.AST, scope: ast.Module | ast.ClassDef) -> bool:
    statements = (node for node, _, _ in running_statements(scope.body))
    return any(
        node is holder or (isinstance(node, ast.ClassDef) and _is_outside_functions(holder, node))
        for node in statements
    )
