"""Nests a thread's spans, and cuts its time into segments that each have one innermost span."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from importdiag.model.recording import ImportSpan, Span


class Position(NamedTuple):
    """Where a thread is: in which import, in which phase of it, and under which site hook."""

    owner: ImportSpan | None = None
    phase: Span | None = None
    site_hook: Span | None = None

    def entering(self, span: Span) -> Position:
        if isinstance(span, ImportSpan):
            return Position(span, None, self.site_hook)
        if span.kind == "site-hook":
            return Position(self.owner, self.phase, self.site_hook or span)
        return Position(self.owner, span, self.site_hook)


def in_order(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: (span.start, -span.end))


def segments(spans: Iterable[Span], start: int, end: int) -> Iterator[tuple[int, Position]]:
    """Yields the end of each segment. A span that overruns its parent is cut to fit."""
    stack = [(end, Position())]
    for span in in_order(spans):
        if span.end <= max(start, span.start) or span.start >= end:
            continue
        while stack[-1][0] <= span.start:
            yield stack.pop()
        limit, place = stack[-1]
        yield max(start, span.start), place
        stack.append((min(span.end, limit), place.entering(span)))
    yield from reversed(stack)


def import_parents(imports: Iterable[Span]) -> dict[ImportSpan, ImportSpan | None]:
    """Takes one thread's spans. Parents come before their children."""
    parents: dict[ImportSpan, ImportSpan | None] = {}
    stack: list[ImportSpan] = []
    for span in in_order(imports):
        if isinstance(span, ImportSpan):
            while stack and (stack[-1].end < span.end or stack[-1].end <= span.start < span.end):
                stack.pop()
            parents[span] = stack[-1] if stack else None
            stack.append(span)
    return parents


def with_packages_first(spans: list[Span]) -> list[Span]:
    """`import a.b` imports `a` from inside the import of `a.b`. This moves it out in front, so that
    both are children of the module that asked."""
    changed: dict[Span, Span | None] = {}
    for package, module in import_parents(spans).items():
        if not module or module in changed or module.asked_by != package.asked_by:
            continue
        if not module.name.startswith(package.name + "."):
            continue
        was_attempted = module.origin or (module.error and not package.error)
        if module.seen_by_probe and not was_attempted:
            changed[module] = None  # The package failed, or imported the module itself.
            continue
        rest = module.importtime and package.importtime and module.importtime - package.importtime
        changed[module] = replace(module, start=package.end, importtime=rest)
    return [kept for span in spans if (kept := changed.get(span, span))]
