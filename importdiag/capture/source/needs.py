"""Which of its imports a module's body uses at once."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from importdiag.capture.source.calls import ImportStatement
from importdiag.capture.source.name_uses import Function
from importdiag.model.source_facts import Use, UseKind

IS_MAIN = "__name__ == '__main__'"


class Needs:
    def __init__(self, file: str, tree: ast.Module, is_script: bool = False) -> None:
        self._file = file
        self._uses: dict[str, set[Use]] = defaultdict(set)
        is_postponed = any(
            alias.name == "annotations"
            for it in tree.body
            if isinstance(it, ast.ImportFrom)
            for alias in it.names
        )
        self._in_annotations = set() if is_postponed else set(_names_in_annotations(tree.body))
        guarded = (node for node in tree.body if isinstance(node, ast.If) and is_script)
        main = (it for node in guarded if ast.unparse(node.test) == IS_MAIN for it in node.body)
        for name, kind in _read_at_once([*tree.body, *main]):
            self._uses[name.id].add(Use(file, name.lineno, kind))

    def uses_of(self, statement: ImportStatement) -> dict[str, Use]:
        """By package, as one statement can import several."""
        bound: dict[str, list[str]] = defaultdict(list)
        for alias in statement.names:
            package = name = alias.name.partition(".")[0]
            if isinstance(statement, ast.ImportFrom):
                package = "" if statement.level else (statement.module or "").partition(".")[0]
            bound[package].append(alias.asname or name)
        return {package: self._use_of(statement.lineno, names) for package, names in bound.items()}

    def _use_of(self, line: int, names: list[str]) -> Use:
        uses = (use for name in names for use in self._uses[name] if use.line >= line)
        later: UseKind = "later" if self._in_annotations.isdisjoint(names) else "annotation"
        otherwise = Use(self._file, line, "star" if "*" in names else later)
        # A statement could be moved, so a base class or a decorator is the stronger reason.
        return min(uses, key=lambda use: (use.kind == "statement", use), default=otherwise)


def _read_at_once(
    nodes: Iterable[ast.AST | None], kind: UseKind = "statement"
) -> Iterator[tuple[ast.Name, UseKind]]:
    """Leaves out what may never run, and annotations, which can be quoted."""
    for node in nodes:
        parts: Iterable[ast.AST | None]
        if isinstance(node, Function | ast.ClassDef):
            yield from _read_at_once(node.decorator_list, "decorator")
        match node:
            case ast.Name(ctx=ast.Load() | ast.Del()):
                yield node, kind
                continue
            case None | ast.Lambda() | ast.ExceptHandler() | ast.match_case():
                continue
            case ast.ClassDef():
                yield from _read_at_once(node.bases, "base-class")
                parts = [*node.keywords, *node.body]
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                parts = [*node.args.defaults, *node.args.kw_defaults]
            case ast.If(test=only) | ast.IfExp(test=only) | ast.While(test=only):
                parts = [only]
            case ast.For(iter=only) | ast.BoolOp(values=[only, *_]):
                parts = [only]
            case ast.AnnAssign():
                parts = [node.value]
            case _:
                parts = ast.iter_child_nodes(node)
        yield from _read_at_once(parts, kind)


def _names_in_annotations(body: Iterable[ast.stmt]) -> Iterator[str]:
    """Those of a module's and its classes' functions and variables, which Python may evaluate."""
    for node in body:
        parts: list[ast.AST | None] = []
        if isinstance(node, ast.ClassDef):
            yield from _names_in_annotations(node.body)
        elif isinstance(node, ast.AnnAssign):
            parts = [node.annotation]
        elif isinstance(node, Function):
            parts = [node.args, node.returns]
        found = (name for part in parts if part for name in ast.walk(part))
        yield from (name.id for name in found if isinstance(name, ast.Name))
