"""Decides whether tracing the system calls could tell more."""

from __future__ import annotations

from collections.abc import Iterable

from importdiag.analysis.timeline.slices import FILE_CALLS, Slice, total_ms
from importdiag.analysis.timeline.walks import Walk, system_call_of
from importdiag.model.recording import MILLISECOND, ProcessRecording
from importdiag.model.system_call import MAY_LIST_A_FOLDER

UNUSUAL_KERNEL_SHARE = 0.4


def unexplained_kernel_ms(
    process: ProcessRecording, timeline: Iterable[Slice], walks: Iterable[Walk]
) -> float:
    """Time in the kernel, or blocked, that a trace could tell us more about."""
    if not process.has_hooks:
        # With no samples only the total is known, and any import spends some on page faults.
        is_unusual = process.kernel_cpu > UNUSUAL_KERNEL_SHARE * (process.end - process.start)
        return process.kernel_cpu / MILLISECOND if is_unusual else 0
    counted = {piece for walk in walks if walk.entries for piece in walk.slices}

    def is_unexplained(piece: Slice) -> bool:
        if piece in counted or piece.stage != "program" or piece.cause == "observer":
            return False
        if piece.blocked and piece.blocked.kind == "other":
            return not piece.subject
        call = system_call_of(piece)
        bypasses_libc = call in FILE_CALLS and piece.stack.native[:1] == piece.stack.foreign[:1]
        return piece.stack.is_native and (call in MAY_LIST_A_FOLDER or bypasses_libc)

    return total_ms(filter(is_unexplained, timeline))
