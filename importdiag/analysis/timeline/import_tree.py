"""The report's rows for imports."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from importdiag.analysis.timeline.nesting import import_parents
from importdiag.analysis.timeline.slices import Slice, ledger_of, program_start, to_ms
from importdiag.model.recording import FindSpan, ImportSpan, ProcessRecording, Span
from importdiag.model.report import Import


class ImportTree:
    def __init__(self, spans_by_thread: Mapping[int, Sequence[Span]]) -> None:
        self.parents: dict[ImportSpan, ImportSpan | None] = {}
        for spans in spans_by_thread.values():
            self.parents |= import_parents(spans)
        self.spans = sorted(self.parents, key=lambda span: span.start)
        self.index = {span: index for index, span in enumerate(self.spans)}

    def chain(self, span: ImportSpan | None) -> list[ImportSpan]:
        """From the outermost import down to this one."""
        spans = []
        while span:
            spans.append(span)
            span = self.parents[span]
        return spans[::-1]

    def running_at(self, thread: int, time: int) -> ImportSpan | None:
        innermost = bisect_right(self.spans, time, key=lambda span: span.start) - 1
        while innermost >= 0 and self.spans[innermost].thread != thread:
            innermost -= 1
        chain = self.chain(self.spans[innermost]) if innermost >= 0 else []
        return next((span for span in reversed(chain) if span.end >= time), None)

    def rows(self, process: ProcessRecording, slices: Sequence[Slice], origin: int) -> list[Import]:
        """`slices` are those of every thread, and `origin` is the zero of `start_ms`."""
        own: dict[ImportSpan | None, list[Slice]] = defaultdict(list)
        for piece in slices:
            own[piece.owner].append(piece)
        in_children: dict[ImportSpan | None, int] = defaultdict(int)
        for span, parent in self.parents.items():
            in_children[parent] += span.end - span.start

        begun = program_start(process)
        rows = []
        for span in self.spans:
            parent, asker = self.parents[span], span.asked_by[0] if span.asked_by else None
            rows.append(
                Import(
                    name=span.name,
                    parent=parent.name if parent else None,
                    self_ms=to_ms(max(0, span.end - span.start - in_children[span])),
                    total_ms=to_ms(span.end - span.start),
                    parent_index=self.index[parent] if parent else None,
                    start_ms=to_ms(span.start - origin),
                    thread=span.thread,
                    file=asker.file if asker else None,
                    line=asker.line if asker else None,
                    function=asker.function if asker and not asker.is_body else None,
                    origin=span.origin,
                    error=span.error if span.ended else "unfinished",
                    at_start_up=span.start < begun,
                    ledger=ledger_of(own[span]),
                    finder_ms=_finder_ms(span, own[span]),
                    importtime_ms=None if span.importtime is None else to_ms(span.importtime),
                    by_hand=span.by_hand,
                )
            )
        return rows


def _finder_ms(span: ImportSpan, slices: list[Slice]) -> dict[str, float]:
    for piece in slices:
        if isinstance(piece.phase, FindSpan) and piece.phase.name == span.name:
            return {name.rpartition(".")[2]: to_ms(ns) for name, ns in piece.phase.by_finder}
    return {}
