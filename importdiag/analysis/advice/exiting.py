"""Tells what held up the exit: a handler, a pool's tasks or a plain thread."""

from __future__ import annotations

from collections.abc import Sequence

from importdiag.analysis.case import Case, Wording
from importdiag.analysis.module_names import standard_module
from importdiag.model.stack import Frame


def exit_handler(frames: Sequence[Frame]) -> Frame:
    """A finalizer or a log handler is called through the standard library."""
    outside = (frame for frame in reversed(frames) if not standard_module(frame.file))
    return next(outside, frames[-1])


def name_of(case: Case, frame: Frame) -> str:
    return f"{case.modules.of(frame.file)}.{frame.function}"


def handler_advice(case: Case, frames: Sequence[Frame]) -> str:
    handler = f", {name_of(case, exit_handler(frames))}" if frames else ""
    return f"This is in an exit handler{handler}. Shorten it, or skip it when it has nothing to do."


def thread_at_exit(case: Case, frames: Sequence[Frame], thread: str) -> Wording:
    """`frames` are the main thread's. A thread that a handler joins may be a daemon already."""
    names = [name_of(case, frame) for frame in reversed(frames)]
    if "concurrent.futures.thread._python_exit" in names:
        return Wording(
            f"exit waits for a thread pool's tasks: {thread}",
            "A pool's tasks always run to their end. Cancel those that are not needed, with "
            "shutdown(cancel_futures=True), and have the running ones stop early.",
        )
    if not names or (
        names[0] == "threading._shutdown" and standard_module(exit_handler(frames).file)
    ):
        return Wording(
            f"exit waits for {thread}",
            "It is not a daemon. Stop it before the program ends, or make it one if its work may "
            "be lost.",
        )
    return Wording(
        f"the exit handler {name_of(case, exit_handler(frames))} waits for {thread}",
        "Have the handler tell that thread to stop, or wait for a shorter time.",
    )
