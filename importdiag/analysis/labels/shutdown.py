"""The time from the program's last statement to the process's exit."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.advice.exiting import exit_handler
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import (
    Slice,
    grouped,
    heaviest,
    total_ms,
)
from importdiag.analysis.tree.way import way_at
from importdiag.model.paths import basename
from importdiag.model.stack import Stack
from importdiag.model.units import duration

HANDLERS, DESTRUCTORS, FREEING = "exit handlers", "native destructors", "freeing objects"


def labels(case: Case, slices: list[Slice]) -> Iterator[Label]:
    if not case.is_worth_showing(slices):
        return
    parts = grouped(slices, _part)
    in_handlers = parts.get(HANDLERS, [])
    label = Label(
        "shutdown",
        slices,
        None,
        title="the interpreter is slow to exit",
        remedy=(
            "gc.freeze() after the imports makes exit skip their objects. Use it only if the "
            "program closes its files itself: one that is left open loses its buffer."
        ),
        evidence=[", ".join(f"{part} {duration(total_ms(its))}" for part, its in parts.items())],
    )
    mostly = next(iter(parts))
    if mostly == HANDLERS and (handler := heaviest(in_handlers, _handler)):
        stack = next(each.stack for each in in_handlers if _handler(each) == handler)
        frame = exit_handler(stack.python)
        label.way = way_at(case.tree, None, Stack(stack.python))
        label.module = case.modules.of(frame.file)
        label.subject = f"{label.module}.{frame.function}"
        label.title = f"{label.subject} runs at exit"
        label.remedy = "Make that exit handler quicker, or register it only when it has work to do."
        if standard_module(frame.file):
            label.fix_in = "project"
            label.remedy = "Python itself cleans up here. Leave it less to close or delete."
    elif mostly == DESTRUCTORS and (
        caller := heaviest(parts[mostly], lambda s: s.stack.foreign[-1])
    ):
        label.library, label.symbol = caller.library, case.recording.machine.symbol(caller)
        label.title = f"{basename(caller.library)} cleans up at exit"
        label.remedy = (
            "Load it only when needed. A short-lived program can flush and call os._exit()."
        )
    yield label


def _part(each: Slice) -> str:
    if each.stack.python:
        return HANDLERS
    return DESTRUCTORS if each.stack.is_native else FREEING


def _handler(each: Slice) -> tuple[str, str]:
    frame = exit_handler(each.stack.python)
    return frame.file, frame.function
