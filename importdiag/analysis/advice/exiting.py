"""Tells what held up the exit: a handler, a pool's tasks or a plain thread."""

from __future__ import annotations

from collections.abc import Sequence

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, Wording
from importdiag.analysis.module_names import standard_module
from importdiag.model.kinds import kind_named
from importdiag.model.stack import Frame


def exit_handler(frames: Sequence[Frame]) -> Frame:
    """A finalizer or a log handler is called through the standard library."""
    outside = (frame for frame in reversed(frames) if not standard_module(frame.file))
    return next(outside, frames[-1])


def _handler_name(case: Case, frames: Sequence[Frame]) -> str | None:
    """None if only the standard library is on the stack."""
    handler = exit_handler(frames) if frames else None
    return case.function_name(handler) if handler and not standard_module(handler.file) else None


def for_handler(case: Case, label: Label) -> Remedy | None:
    """For the main thread's own work at exit."""
    is_in_code = kind_named(label.kind).is_fixed_by == "code" and not label.knows_of_exit
    if not (label.is_at_exit and is_in_code) or any(piece.waiter for piece in label.pieces):
        return None
    text = "The exit has to wait for this. Finish it, or stop it, before the program ends."
    if handler := _handler_name(case, label.way.stack.python if label.way else ()):
        text = f"This is in an exit handler, {handler}. Shorten it, or skip it when it has no work."
    return Remedy(text, title=f"at exit, {label.title}")


def thread_at_exit(case: Case, frames: Sequence[Frame]) -> Wording:
    """`frames` are the main thread's. A thread that a handler joins may be a daemon already."""
    names = [case.function_name(frame) for frame in reversed(frames)]
    if "concurrent.futures.thread._python_exit" in names:
        return Wording(
            "exit waits for a thread pool's tasks",
            "A pool's tasks always run to their end. Cancel those that are not needed, with "
            "shutdown(cancel_futures=True), and have the running ones stop early.",
        )
    if "concurrent.futures.process._python_exit" in names:
        return Wording(
            "exit waits for a process pool's tasks",
            "Cancel those that are not needed, with shutdown(cancel_futures=True).",
        )
    handler = _handler_name(case, frames)
    if not names or (names[0] == "threading._shutdown" and not handler):
        return Wording(
            "exit waits for another thread",
            "It is not a daemon. Stop it before the program ends, or make it one if its work may "
            "be lost.",
        )
    actor = f"the exit handler {handler}" if handler else "an exit handler"
    advice = "Have the handler tell that thread to stop, or wait for a shorter time."
    return Wording(f"{actor} waits for another thread", advice)
