"""Finds the `try` that would catch an import's failure."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from importdiag.capture.source.calls import nodes_at
from importdiag.capture.source.name_uses import Function
from importdiag.fixes.source import Source, first_line, last_line

OF_IMPORTS = re.compile(r"\b(ImportError|ModuleNotFoundError)\b")
OF_ANYTHING = re.compile(r"^$|\b(Exception|BaseException|OSError)\b")
IMPORTING = re.compile(r"\bimport\b|import_module|__import__|\.load\(")


def _caught_by(source: Source, node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.With):
        managers = (source.text_of(item.context_expr) for item in node.items)
        yield from (text for text in managers if "suppress(" in text)
    for handler in getattr(node, "handlers", ()):
        yield source.text_of(handler.type) if handler.type else ""


def guard_of(source: Source, line: int) -> ast.stmt | None:
    """One that catches anything counts only around an import: around `main()`, it just reports."""
    found = None
    for node, _ in nodes_at(source.tree, line):
        caught = list(_caught_by(source, node))
        body: list[ast.stmt] = getattr(node, "body", []) if caught else []
        if isinstance(node, Function) and line >= first_line(node.body[0]):
            found = None
        elif isinstance(node, ast.stmt) and body and line <= last_line(body[-1]):
            is_import = IMPORTING.search(source.lines[line - 1])
            is_broad = is_import and any(map(OF_ANYTHING.search, caught))
            found = node if is_broad or any(map(OF_IMPORTS.search, caught)) else found
    return found
