"""What has to move together, and whether a file can do without it at the top."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from typing import NamedTuple

from importdiag.capture.source.calls import Definition, ImportStatement
from importdiag.capture.source.name_uses import Function, branch_at_run_time
from importdiag.fixes.change import Edit, Needed
from importdiag.fixes.deferring.importing_file import ImportingFile, Site, blocks_of
from importdiag.fixes.deferring.placement import bound_by, locals_of
from importdiag.fixes.source import Source, last_line, lines_of
from importdiag.fixes.survey import Place

# What an import may depend on, and a module may change for the length of one.
SURROUNDINGS = re.compile(
    r"\b(chdir|setdlopenflags)\(|del (?:os\.)?(environ|sys\.\w+)|"
    r"\b(environ|sys\.(?:path|modules|argv))"
    r"(?:(?:\[.*\])? \+?= |\.(?:append|insert|extend|remove|pop|update|setdefault|clear)\()"
)


class StandIn(NamedTuple):
    """The rows that take the place of a guard which does not move whole."""

    at_top: tuple[str, ...]
    at_use: tuple[str, ...]
    imports: tuple[str, ...]

    def for_checkers(self) -> StandIn:
        return self._replace(at_use=self.imports)


class Piece(NamedTuple):
    """The imports of one name, or a whole `try` or `if` of imports."""

    names: frozenset[str]
    sites: tuple[Site, ...] = ()
    guard: ast.stmt | None = None
    stand_in: StandIn | None = None

    @property
    def first(self) -> ast.stmt:
        return self.guard or self.sites[0].outermost


def holds_only_imports(node: ast.stmt) -> bool:
    """With their flags and fallbacks, such as `HAS_YAML = False`."""
    if isinstance(node, ast.If | ast.Try | ast.With):
        return all(holds_only_imports(each) for block in blocks_of(node) for each in block)
    if isinstance(node, ast.Assign):
        is_plain = all(isinstance(target, ast.Name) for target in node.targets)
        return is_plain and isinstance(node.value, ast.Constant | ast.Name)
    if isinstance(node, ImportStatement):
        return node.names[0].name != "*"
    return isinstance(node, ast.Pass | ast.Raise)


def piece_of(file: ImportingFile, site: Site) -> Piece:
    """Raises Obstacle if it cannot move."""
    guard = site.outermost if site.around and holds_only_imports(site.outermost) else None
    names = frozenset(bound_by([guard]) if guard else [site.name])
    sites = () if guard else tuple(it for it in file.sites if it.name in names)
    if site.around and not guard and not _is_sure_to_run(site):
        raise file.obstacle(site.node.lineno, "imports it in a block that does other things too")
    piece = Piece(names, sites, guard)
    check_piece(file, piece)
    return piece


def _is_sure_to_run(site: Site) -> bool:
    """Moved out of any other `if`, an import would also run where the test fails."""
    return all(
        isinstance(it, ast.If) and (branch_at_run_time(it) or "__main__" in ast.dump(it.test))
        for it in site.around
    )


def check_piece(file: ImportingFile, piece: Piece) -> None:
    guard = piece.guard
    sites = [it for it in file.sites if it.name in piece.names and it.outermost is not guard]
    for other in sites if guard or sites[1:] else ():
        is_of_one_package = isinstance(other.node, ast.Import) and not other.alias.asname
        if guard or other.around or not is_of_one_package:
            raise file.obstacle(other.node.lineno, f"is one of several imports of {other.name}")
    _check_body(file, piece)
    _check_functions(file, piece)


def _read_by(piece: Piece) -> set[str]:
    return {it.id for it in ast.walk(piece.guard or ast.Pass()) if isinstance(it, ast.Name)}


def _check_body(file: ImportingFile, piece: Piece) -> None:
    uses, first = file.uses_without(piece.guard), piece.first
    for name in sorted(piece.names):
        if line := uses.in_body.get(name):
            raise Needed(f"{Place(file.source.file, line)} uses {name} while the module loads")
        if line := uses.in_lambda.get(name):
            raise file.obstacle(line, f"uses {name} in a lambda")
        if line := uses.rebound.get(name):
            raise file.obstacle(line, f"gives {name} another value")
        if line := file.in_examples.get(name):
            raise file.obstacle(line, f"uses {name} in a doctest")
    for star in (it.node for it in file.sites if it.name == "*" and it.node.lineno > first.lineno):
        raise file.obstacle(star.lineno, f"imports *, which may replace {min(piece.names)}")
    if line := file.evaluates_text_at:
        raise file.obstacle(line, "runs text as code, which may use any name")
    for name in _read_by(piece) - piece.names:
        is_later = any(it.name == name and it.node.lineno > first.lineno for it in file.sites)
        if is_later or sum(name in bound_by([it]) for it in file.source.tree.body) > 1:
            raise file.obstacle(first.lineno, f"depends on {name}, which has another value later")
    if piece.guard and any(line in file.source.inside_strings for line in lines_of(piece.guard)):
        raise file.obstacle(first.lineno, "has a string of several lines, which cannot be indented")


def _check_functions(file: ImportingFile, piece: Piece) -> None:
    """An import adds a local variable to a function, and a guard reads the function's own."""
    read = _read_by(piece)
    users = (function for name in piece.names for function in file.uses.in_functions.get(name, ()))
    for node in (node for function in users for node in ast.walk(function)):
        if isinstance(node, Function) and (hidden := (read - piece.names) & locals_of(node)):
            raise file.obstacle(node.lineno, f"has its own {min(hidden)}")
        if isinstance(node, ast.Call) and file.source.text_of(node) in ("locals()", "vars()"):
            raise file.obstacle(node.lineno, "hands on all its local variables")


def check_surroundings(file: ImportingFile, site: Site) -> None:
    """Raises Obstacle if something is set up for the import, and changed again after it."""
    source, line = file.source, site.node.lineno
    acts = (it for it in source.tree.body if not isinstance(it, Definition | ImportStatement))
    found = [
        (node.lineno < line, word)
        for node in acts
        if not (isinstance(node, ast.If) and "__main__" in ast.dump(node.test))
        for word in map("".join, SURROUNDINGS.findall(source.text_of(node)))
    ]
    for word in (word for is_before, word in found if is_before and (False, word) in found):
        raise file.obstacle(line, f"imports it between two changes to {word}")


def guard_text(source: Source, guard: ast.stmt, names: Collection[str]) -> str:
    """Without its flags and fallbacks for other names. The imports decide which branch runs, so
    they all stay."""
    nodes, edits = list(ast.walk(guard)), list[Edit]()
    read = {it.id for it in nodes if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Load)}
    for block in (block for it in nodes if isinstance(it, ast.stmt) for block in blocks_of(it)):
        idle = [
            node
            for node in block
            if isinstance(node, ast.Assign) and source.has_own_lines(node)
            if bound_by([node]).isdisjoint([*names, *read])
        ]
        is_emptied = idle == block
        edits += (
            source.replacing_lines(it, ["pass"] * (is_emptied and it is block[0])) for it in idle
        )
    parts, done = [], source.start_of(guard)
    for edit in sorted(edits):
        parts += [source.text[done : edit.start], edit.text]
        done = edit.end
    parts.append(source.text[done : source.line_start(last_line(guard) + 1)])
    return re.sub(r"\r\n?", "\n", "".join(parts)).rstrip()
