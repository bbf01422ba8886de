"""What one line calls, as dotted names."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

from importdiag.capture.source.name_uses import Function

LOOPS = (
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)
Definition = Function | ast.ClassDef
ImportStatement = ast.Import | ast.ImportFrom


def nodes_at(node: ast.AST, line: int, is_in_loop: bool = False) -> Iterator[tuple[ast.AST, bool]]:
    """The nodes that span the line, outermost first, and whether a loop repeats each."""
    for child in ast.iter_child_nodes(node):
        starts = [getattr(part, "lineno", 0) for part in (child, *_decorators(child))]
        if min(starts) <= line <= getattr(child, "end_lineno", line):
            is_repeated = is_in_loop or _repeats(node, child)
            yield child, is_repeated
            yield from nodes_at(child, line, is_repeated and not isinstance(child, Function))


def _decorators(node: ast.AST) -> list[ast.expr]:
    return node.decorator_list if isinstance(node, Definition) else []


def _repeats(parent: ast.AST, child: ast.AST) -> bool:
    """What a loop goes through is worked out only once."""
    first_clause = getattr(parent, "generators", [None])[0]
    return isinstance(parent, LOOPS) and child not in (getattr(parent, "iter", None), first_clause)


def called_by(node: ast.AST, line: int) -> Iterator[ast.expr]:
    """Decorators and base classes count, as defining something calls them."""
    if isinstance(node, ast.Call) and line in (node.lineno, node.func.end_lineno):
        yield node.func
    # Before Python 3.11, a decorator is applied on the line of the definition.
    yield from (each for each in _decorators(node) if line in (each.lineno, _line_of(node)))
    if isinstance(node, ast.ClassDef) and line == node.lineno:
        yield from node.bases


def _line_of(node: ast.AST) -> int | None:
    return node.lineno if isinstance(node, Definition) else None


def dotted_name(node: ast.expr, full_names: Mapping[str, str]) -> str | None:
    """Of a method on any other expression, only the attributes are given, after a dot."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        parts.append(full_names.get(node.id, node.id))
    else:
        parts.append("")
    return ".".join(reversed(parts)) or None


def import_statements(node: ast.AST, in_functions: bool) -> Iterator[ImportStatement]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ImportStatement):
            yield child
        elif not isinstance(child, ast.expr) and (in_functions or not isinstance(child, Function)):
            yield from import_statements(child, in_functions)


def imported_names(tree: ast.AST) -> dict[str, str]:
    """By the name that the file uses. A relative import's package is left out."""
    names = {}
    for statement in import_statements(tree, in_functions=True):
        module = statement.module if isinstance(statement, ast.ImportFrom) else None
        for alias in statement.names:
            names[alias.asname or alias.name] = ".".join(filter(None, [module, alias.name]))
    return names
