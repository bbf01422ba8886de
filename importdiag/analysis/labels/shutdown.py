"""The time from the program's last statement to the process's exit."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.advice.exiting import exit_handler
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import Slice, grouped, with_times
from importdiag.analysis.tree.way import way_at
from importdiag.model.paths import basename
from importdiag.model.stack import Stack

HANDLERS, DESTRUCTORS, FREEING = "exit handlers", "native destructors", "freeing objects"


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    parts = grouped(pieces, _part)
    label = Label(
        "shutdown",
        pieces,
        None,
        "the interpreter is slow to exit",
        "gc.freeze() after the imports makes exit skip their objects. Use it only if the program "
        "closes its files itself: one that is left open loses its buffer.",
        evidence=[with_times(parts)],
    )
    part, in_part = next(iter(parts.items()))
    if part == HANDLERS:
        stack = next(iter(grouped(in_part, _handler).values()))[0].stack
        frame = exit_handler(stack.python)
        label.way = way_at(case.tree, None, Stack(stack.python))
        label.module = case.modules.of(frame.file)
        label.subject = case.function_name(frame)
        label.title = f"{label.subject} runs at exit"
        label.remedy = "Make that exit handler quicker, or register it only when it has work to do."
        if standard_module(frame.file):
            label.fix_in = "project"
            label.remedy = "Python itself cleans up here. Leave it less to close or delete."
    elif part == DESTRUCTORS:
        caller = next(iter(grouped(in_part, lambda piece: piece.stack.foreign[-1])))
        label.library, label.symbol = caller.library, case.recording.machine.symbol(caller)
        label.title = f"{basename(caller.library)} cleans up at exit"
        label.remedy = (
            "Load it only when needed. A short-lived program can flush and call os._exit()."
        )
    yield label


def _part(piece: Slice) -> str:
    if piece.stack.python:
        return HANDLERS
    return DESTRUCTORS if piece.stack.is_native else FREEING


def _handler(piece: Slice) -> tuple[str, str]:
    frame = exit_handler(piece.stack.python)
    return frame.file, frame.function
