"""Finds where in a function an import must stand, and puts it there."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from importdiag.capture.source.calls import Definition, ImportStatement
from importdiag.capture.source.name_uses import Function
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.importing_file import ImportingFile, blocks_of
from importdiag.fixes.source import first_line, indented
from importdiag.fixes.survey import Place


class Spot(NamedTuple):
    """Just before a statement."""

    statement: ast.stmt
    # The function or other statement whose block it is in.
    holder: ast.stmt
    function: Function


def _in_one_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, Definition | ast.Lambda | ast.comprehension):
            yield from _in_one_scope(ast.iter_child_nodes(node))


def locals_of(function: Function | ast.Lambda) -> set[str]:
    names = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    return names | bound_by([] if isinstance(function, ast.Lambda) else function.body)


def bound_by(statements: Iterable[ast.stmt]) -> set[str]:
    names = set()
    for node in _in_one_scope(statements):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
            names.update([node.name] if node.name else [])
    return names


def top_of(function: Function) -> Spot:
    has_more_than_docstring = ast.get_docstring(function) is not None and function.body[1:]
    return Spot(function.body[1 if has_more_than_docstring else 0], function, function)


class Placer:
    def __init__(self, file: ImportingFile, calls: Collection[Place]) -> None:
        """`calls` are the functions that the target ran."""
        self._file, self._source, self._calls = file, file.source, calls

    def spots_in(self, function: Function, names: set[str], may_fail: bool) -> Iterator[Spot]:
        """An import that may fail, or is in a function that the target runs, goes into the
        branches that use it."""
        hidden = names & locals_of(function)
        if not self._reads(function.body, names - hidden):
            return
        if hidden:
            raise self._file.obstacle(function.lineno, f"has its own {min(hidden)}")
        if may_fail or Place(self._source.file, first_line(function)) in self._calls:
            yield from self._spots_in_block(function.body, top_of(function), names, may_fail)
        else:
            yield top_of(function)

    def _spots_in_block(
        self, block: Sequence[ast.stmt], outer: Spot, names: set[str], may_fail: bool
    ) -> Iterator[Spot]:
        for statement in block:
            blocks = [] if isinstance(statement, ast.ClassDef) else self._branches(statement)
            if self._reads([statement], names, {node for each in blocks for node in each}):
                yield outer._replace(statement=statement)
                return
            if isinstance(statement, Function):
                yield from self.spots_in(statement, names, may_fail)
            else:
                spot = outer._replace(holder=statement)
                for inner in blocks:
                    yield from self._spots_in_block(inner, spot, names, may_fail)

    def _branches(self, statement: ast.stmt) -> list[list[ast.stmt]]:
        """Nothing can stand before an `elif`, so it counts as part of its `if`."""
        branches = []
        for block in blocks_of(statement):
            is_elif = self._source.text.startswith("elif", self._source.start_of(block[0]))
            branches += self._branches(block[0]) if is_elif and blocks_of(block[0]) else [block]
        return branches

    def _reads(
        self, nodes: Iterable[ast.AST], names: set[str], skipped: Collection[ast.AST] = ()
    ) -> bool:
        for node in nodes:
            if node in skipped:
                continue
            if isinstance(node, ast.Name) and node.id in names:
                return True
            inner = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.AnnAssign) or not self._file.evaluates_annotations:
                unread = getattr(node, "annotation", getattr(node, "returns", None))
                inner = [each for each in inner if each is not unread]
            if isinstance(node, Function | ast.Lambda):
                body: Sequence[ast.AST] = node.body if isinstance(node, Function) else [node.body]
                if self._reads(body, names - locals_of(node), skipped):
                    return True
                inner = [each for each in inner if each not in body]
            if self._reads(inner, names, skipped):
                return True
        return False

    def insertion(self, spot: Spot, rows: Sequence[str]) -> Edit:
        source, statement = self._source, spot.statement
        if source.begins_line(statement):
            # A comment above a statement is about that statement.
            line = source.first_comment_above(first_line(statement))
            gap = [""] * (not isinstance(statement, ImportStatement))
            return source.lines_before(line, [*rows, *gap], source.indent_of(statement))
        end = source.start_of(statement)
        start = len(source.text[:end].rstrip(" \t"))
        if source.text[start - 1] != ":":
            raise self._file.obstacle(statement.lineno, "uses it after a semicolon")
        indent = source.indent_of(spot.holder) + source.indent_step
        return Edit(source.file, start, end, f"\n{indented([*rows, ''], indent)}{indent}")
