"""Lets a guard ask whether a module is installed, so that the import itself can wait.

That differs where the module is installed but fails to import, so it needs a person's judgement.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

from importdiag.capture.source.calls import ImportStatement
from importdiag.fixes.deferring.importing_file import ImportingFile, Site
from importdiag.fixes.deferring.judging.guards import guard_of
from importdiag.fixes.deferring.pieces import Piece, StandIn, check_piece
from importdiag.fixes.deferring.placement import bound_by
from importdiag.fixes.source import Source, first_line, inside, last_line, lines_of, names_in

CONDITION = "{} imports without an error wherever it is installed: find_spec only looks for it."
IMPORT = "from importlib.util import find_spec"


def asking_piece(file: ImportingFile, site: Site, modules: Sequence[str]) -> Piece:
    """`modules` are those to look for. Raises Obstacle if the guard has no such form."""
    source, guard = file.source, site.outermost
    is_guard = isinstance(guard, ast.Try) and guard is guard_of(source, site.node.lineno)
    if not (isinstance(guard, ast.Try) and is_guard and site.node in guard.body):
        raise file.obstacle(site.node.lineno, "is not directly under `try`")
    handler, *others = guard.handlers
    statements = [*guard.body, *guard.orelse, *handler.body]
    is_plain = not (others or guard.finalbody or handler.name) and all(
        source.has_own_lines(it) and source.inside_strings.isdisjoint(lines_of(it))
        for it in statements
    )
    imports = [it for it in guard.body if isinstance(it, ImportStatement)]
    names = frozenset(bound_by(imports))
    fallbacks = [it for it in handler.body if not names.isdisjoint(bound_by([it]))]
    found = [it for it in (*guard.body, *guard.orelse) if it not in imports]
    missing = [it for it in handler.body if it not in fallbacks and not isinstance(it, ast.Pass)]
    kept = " ".join(map(source.text_of, [*found, *missing]))
    is_apart = names.isdisjoint(["*", *names_in(kept)]) and bound_by(fallbacks) <= names
    has_import = IMPORT in (
        ast.unparse(it.node) for it in file.sites if it.node.lineno < guard.lineno
    )
    if not (is_plain and is_apart) or ("find_spec" in names_in(source.text) and not has_import):
        raise file.obstacle(guard.lineno, "guards it in a way that find_spec cannot replace")

    step, test = (
        source.indent_step,
        " and ".join(f"find_spec({source.quoted(it)})" for it in modules),
    )
    at_top = [f"if {test}:", *inside(_rows(source, found), step)] if found else []
    if missing:
        lacks = f"if not ({test}):" if modules[1:] else f"if {test} is None:"
        at_top += ["else:" if found else lacks, *inside(_rows(source, missing), step)]
    if not at_top:
        raise file.obstacle(guard.lineno, "has nothing for find_spec to decide")
    at_use = plain = _rows(source, imports)
    if fallbacks:
        catching = source.lines[handler.lineno - 1].strip()
        at_use = ["try:", *inside(plain, step), catching, *inside(_rows(source, fallbacks), step)]
    elif flags := [name for it in found if _sets_true(it) for name in bound_by([it])]:
        at_use = [f"if {flags[0]}:", *inside(plain, step)]
    lead = [] if has_import else [IMPORT, ""]
    piece = Piece(names, (), guard, StandIn((*lead, *at_top), tuple(at_use), tuple(plain)))
    check_piece(file, piece)
    return piece


def _sets_true(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and getattr(node.value, "value", None) is True


def _rows(source: Source, statements: Sequence[ast.stmt]) -> list[str]:
    return [
        source.lines[line - 1].removeprefix(source.indent_of(node)).rstrip()
        for node in statements
        for line in range(source.first_comment_above(first_line(node)), last_line(node) + 1)
    ]
