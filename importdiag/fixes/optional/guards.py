"""Tells whether a run would go on without some modules, from how each import of them is guarded."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import IntEnum

from importdiag.capture.source.name_uses import Function
from importdiag.fixes.deferring.judging.guards import ENDS, guard_of
from importdiag.fixes.source import Source, Sources, last_line
from importdiag.fixes.survey import Place, Request, Survey

ASKS_FOR_A_PACKAGE = re.compile(r"(?i)find_spec|find_loader|\b_*ha(?:s|ve)_|availab|installed")
# These are not about what is installed.
ASKS_FOR_OTHER_THINGS = re.compile(r"__name__|TYPE_CHECKING|\bsys\.(?!modules)|\bos\.|platform")
LOADS_ENTRY_POINTS = re.compile(r"importlib[/\\_]metadata|pkg_resources|[/\\]entrypoints\.py")


class Guard(IntEnum):
    NONE = 0
    # Under some `if`, which may test a flag that a surer guard has set.
    MAYBE = 1
    SURE = 2


def is_of_an_entry_point(request: Request) -> bool:
    return bool(LOADS_ENTRY_POINTS.search(request.origin.place.file))


class Guards:
    def __init__(self, survey: Survey, sources: Sources) -> None:
        self._sources = sources
        self._requests: dict[str, list[Request]] = defaultdict(list)
        for request in survey.requests:
            for module in request.modules:
                # Importing a.b imports a too.
                while module:
                    self._requests[module].append(request)
                    module = module.rpartition(".")[0]

    def around(self, modules: Collection[str], going_too: Collection[str]) -> Request | None:
        """The first import with a sure guard, if every way to the modules has some guard. It may
        be further up, around the import of a module that needs them. `going_too` are loaded only
        for their sake."""
        queue, seen, guarded = sorted(modules), {*modules, *going_too}, []
        for module in queue:
            for request in self._requests.get(module, ()):
                if (owner := request.origin.owner) in seen:
                    continue
                if (guard := self._guard_of(request)) == Guard.SURE:
                    guarded.append(request)
                elif guard == Guard.NONE or module not in modules:
                    if owner == "__main__":
                        return None
                    seen.add(owner)
                    queue.append(owner)
        return next(iter(guarded), None)

    def _guard_of(self, request: Request) -> Guard:
        if is_of_an_entry_point(request):
            return Guard.SURE
        return max(map(self._guard_at, {request.origin.place, request.origin.statement}))

    def _guard_at(self, place: Place) -> Guard:
        source = self._sources.get(place.file) if place.line else None
        return max(_guards_in(source, place.line) if source else (), default=Guard.NONE)


def _guards_in(source: Source, line: int) -> list[Guard]:
    """Those between the line and the start of its function."""
    guards: list[Guard] = []
    node: ast.AST = source.tree
    while inner := next((it for it in _statements_in(node) if _has(it, line)), None):
        if isinstance(node, Function):
            # As in `if not HAS_CHARTS: return`.
            earlier = (it for it in node.body if isinstance(it, ast.If) and it.lineno < line)
            guards = [_asked_by(it) for it in earlier if isinstance(it.body[-1], ast.Return)]
        elif isinstance(node, ast.If):
            guards.append(_asked_by(node))
        elif isinstance(node, ast.Try) and inner in node.orelse:
            guards += [Guard.SURE] * _goes_on_after_an_error(source, node.lineno)
        node = inner
    return guards + [Guard.SURE] * _goes_on_after_an_error(source, line)


def _statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body


def _has(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= last_line(node)


def _asked_by(node: ast.If) -> Guard:
    test = ast.unparse(node.test)
    if ASKS_FOR_A_PACKAGE.search(test):
        return Guard.SURE
    return Guard.NONE if ASKS_FOR_OTHER_THINGS.search(test) else Guard.MAYBE


def _goes_on_after_an_error(source: Source, line: int) -> bool:
    """A handler that only explains what is missing, and ends the program, is no way round it."""
    if not isinstance(guard := guard_of(source, line), ast.Try):
        return guard is not None
    handlers = (it for it in guard.handlers if not it.type or ast.unparse(it.type) != "OSError")
    return any(not ENDS.match(source.text_of(it.body[-1])) for it in handlers)
