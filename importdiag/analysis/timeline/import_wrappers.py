"""Recognises a function that has taken the place of `builtins.__import__`."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from importdiag.analysis.module_names import standard_module
from importdiag.model.recording import ImportSpan, ProcessRecording, Span
from importdiag.model.stack import Frame

# A helper that imports by name is called by a few modules, for a few of their imports. A wrapper
# stands before nearly every import from the time that it is installed.
FEWEST_IMPORTERS, LEAST_SHARE = 5, 0.9

Function = tuple[str, str]


def function_of(frame: Frame) -> Function:
    return frame.file, frame.function


def import_wrappers(process: ProcessRecording) -> set[Function]:
    spans = [span for span in process.spans if isinstance(span, ImportSpan) and span.asked_by]
    positions: dict[Function, list[int]] = defaultdict(list)
    for position, span in enumerate(spans):
        if len(span.asked_by) > 1 and not span.asked_by[0].is_body:
            positions[function_of(span.asked_by[0])].append(position)
    wrappers = set()
    for function, made in positions.items():
        importers = {spans[position].asked_by[1].file for position in made}
        is_before_all = len(made) >= LEAST_SHARE * (made[-1] - made[0] + 1)
        is_for_many = len(importers) >= FEWEST_IMPORTERS or any(
            caller.is_body and standard_module(caller.file)
            for caller in (spans[position].asked_by[1] for position in made)
        )
        if is_before_all and is_for_many and not standard_module(function[0]):
            wrappers.add(function)
    return wrappers


def unwrapped(span: Span, wrappers: set[Function]) -> Span:
    """The import as its statement made it."""
    if isinstance(span, ImportSpan) and span.asked_by and function_of(span.asked_by[0]) in wrappers:
        return replace(span, asked_by=span.asked_by[1:])
    return span
