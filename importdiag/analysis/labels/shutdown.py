"""The time from the program's last statement to the process's exit."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.advice.exiting import exit_handler
from importdiag.analysis.blame import claim
from importdiag.analysis.case import Case, Claim, grouped, heaviest
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import Slice, total_ms
from importdiag.model.paths import basename
from importdiag.model.units import duration

HANDLERS, DESTRUCTORS, FREEING = "exit handlers", "native destructors", "freeing objects"


def find(case: Case) -> Iterator[Claim]:
    slices = case.with_cause("shutdown")
    if not case.is_worth_showing(slices):
        return
    parts = grouped(slices, _part)
    in_handlers = parts.get(HANDLERS, [])
    result = claim(
        case,
        "shutdown",
        slices,
        None,
        title="the interpreter is slow to exit",
        advice=(
            "gc.freeze() after the imports makes exit skip their objects. Use it only if the "
            "program closes its files itself: one that is left open loses its buffer."
        ),
        evidence=[", ".join(f"{part} {duration(total_ms(its))}" for part, its in parts.items())],
    )
    finding, mostly = result.finding, next(iter(parts))
    if mostly == HANDLERS and (handler := heaviest(in_handlers, _handler)):
        stack = next(each.stack for each in in_handlers if _handler(each) == handler)
        frame = exit_handler(stack.python)
        result = result._replace(leg=case.routes.of_frames(None, stack.python))
        finding.module, finding.file, finding.line = (
            case.modules.of(frame.file),
            frame.file,
            frame.line,
        )
        finding.subject = f"{finding.module}.{frame.function}"
        finding.title = f"{finding.subject} runs at exit"
        finding.advice = (
            "Make that exit handler quicker, or register it only when it has work to do."
        )
        if standard_module(frame.file):
            finding.fix_in = "project"
            finding.advice = "Python itself cleans up here. Leave it less to close or delete."
    elif mostly == DESTRUCTORS and (
        caller := heaviest(parts[mostly], lambda s: s.stack.foreign[-1])
    ):
        finding.library, finding.symbol = caller.library, case.recording.machine.symbol(caller)
        finding.title = f"{basename(caller.library)} cleans up at exit"
        finding.advice = (
            "Load it only when needed. A short-lived program can flush and call os._exit()."
        )
    yield result


def _part(each: Slice) -> str:
    if each.stack.python:
        return HANDLERS
    return DESTRUCTORS if each.stack.is_native else FREEING


def _handler(each: Slice) -> tuple[str, str]:
    frame = exit_handler(each.stack.python)
    return frame.file, frame.function
