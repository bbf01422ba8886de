"""The loops around a line, and whether anything but a count or the clock can end each."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from importdiag.capture.source.calls import LOOPS, dotted_name, nodes_at
from importdiag.capture.source.name_uses import Function
from importdiag.model.source_facts import Loop

CLOCKS = ("time", "monotonic", "perf_counter", "now")
SEQUENCES = ("range", "enumerate", "zip", "sorted", "reversed", "list", "items", "keys", "values")
LEAVES_A_LOOP = (ast.Break, ast.Return, ast.Raise, ast.Assert, ast.Yield)


def loops_around(tree: ast.AST, line: int) -> tuple[Loop, ...]:
    """Innermost first, and within one function."""
    loops: list[Loop] = []
    for node, _ in nodes_at(tree, line):
        if isinstance(node, Function):
            loops.clear()
        elif isinstance(node, LOOPS):
            last, is_for = node.end_lineno or line, not isinstance(node, ast.While)
            loops.insert(0, Loop(node.lineno, last, _is_checking(node), is_for))
    return tuple(loops)


def _is_checking(loop: ast.AST) -> bool:
    inside = list(ast.walk(loop))
    if any(isinstance(node, LEAVES_A_LOOP) for node in inside):
        return True
    if isinstance(loop, ast.While):
        counters = {ast.unparse(it.target) for it in inside if isinstance(it, ast.AugAssign)}
        return not _is_settled(loop.test, counters)
    # A generator may check anything before it yields.
    sources = (it.iter for it in [loop, *getattr(loop, "generators", ())] if hasattr(it, "iter"))
    return any(name not in SEQUENCES for source in sources for name in _calls_in(source))


def _is_settled(test: ast.expr, counters: set[str]) -> bool:
    if not isinstance(test, ast.Compare):
        return isinstance(test, ast.Constant) or ast.unparse(test) in counters
    calls = set(_calls_in(test))
    has_counter = any(ast.unparse(side) in counters for side in (test.left, *test.comparators))
    return calls <= {*CLOCKS} and bool(calls or has_counter)


def _calls_in(node: ast.expr) -> Iterator[str]:
    calls = (it.func for it in ast.walk(node) if isinstance(it, ast.Call))
    return ((dotted_name(callee, {}) or "").rpartition(".")[2] for callee in calls)
