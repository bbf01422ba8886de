"""The report's timeline of everything but imports: loads, collections, waits, walks and phases."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from importdiag.analysis.case import Case
from importdiag.analysis.timeline.slices import PHASES, Slice, to_ms
from importdiag.model.blocking import describe_blocked
from importdiag.model.paths import basename, is_absolute
from importdiag.model.recording import MILLISECOND, LibrarySpan, Span
from importdiag.model.report import Event

SHORTEST = MILLISECOND // 5
MOST_EVENTS = 5000
VERBS = {
    "search": "search for",
    "map": "map",
    "relocate": "relocate",
    "constructors": "constructors of",
    "extension-load": "load",
    "extension-init": "initialise",
    "compile": "compile",
    "resolve": "resolve",
    "site-hook": "run",
    "unpack": "unpack into",
    "finder": "ask",
    "gc": "collect generation",
    "observer": "importdiag:",
    "traced": "importdiag:",
}


def timeline_events(case: Case, origin: int) -> list[Event]:
    def event(
        name: str, cause: str, start: int, end: int, thread: int, **evidence: object
    ) -> Event:
        known = {key: str(value) for key, value in evidence.items() if value}
        return Event(name, cause, to_ms(start - origin), to_ms(end - start), thread, known)

    process, main = case.process, case.process.main_thread
    events = [
        event(_name(span), _cause(span), span.start, span.end, span.thread, **_evidence(span))
        for span in process.spans
        if span.kind in ("phase", "traced")
        or (span.kind in VERBS and span.end - span.start >= SHORTEST)
    ]
    in_others = [piece for piece in case.timeline if piece.thread != main]
    own = case.threads.timeline(main) if in_others else case.timeline
    for first, last in (*_waits(own), *_waits(in_others)):
        if first.blocked and last.end - first.start >= SHORTEST:
            body = first.stack.body
            name, line = describe_blocked(first.blocked), body and f"{body.file}:{body.line}"
            when = first.start, last.end, first.thread
            events.append(event(name, first.cause, *when, subject=first.subject, line=line))
    for walk in case.walks:
        if walk.slices:
            when = walk.slices[0].start, walk.slices[-1].end, walk.slices[0].thread
            events.append(event(f"walk {walk.root}", "filesystem", *when, entries=walk.entries))
    if process.finished:
        events.append(event("interpreter exit", "shutdown", process.finished, process.end, main))
    kept = sorted(events, key=lambda row: (row.cause != "phase", -row.ms))[:MOST_EVENTS]
    return sorted(kept, key=lambda row: (row.start_ms, -row.ms))


def _name(span: Span) -> str:
    return span.name if span.kind == "phase" else f"{VERBS[span.kind]} {basename(span.name)}"


def _cause(span: Span) -> str:
    special = {"phase": "phase", "traced": "observer", "site-hook": "code"}
    return special.get(span.kind) or PHASES[span.kind][1]


def _evidence(span: Span) -> dict[str, object]:
    evidence: dict[str, object] = {}
    if is_absolute(span.name) and span.kind != "observer":
        evidence["path"] = span.name
    if isinstance(span, LibrarySpan) and span.library and span.kind == "constructors":
        evidence["constructors"] = span.library.constructor_count
    return evidence


def _waits(timeline: Iterable[Slice]) -> Iterator[tuple[Slice, Slice]]:
    """The first and last slice of each blocking call."""
    relevant = (piece for piece in timeline if piece.blocked or piece.length >= SHORTEST)
    for (blocked, _), run in groupby(relevant, key=lambda piece: (piece.blocked, piece.owner)):
        if blocked:
            slices = list(run)
            yield slices[0], slices[-1]
