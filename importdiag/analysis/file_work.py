"""Says so when CPU time went mostly on files."""

from __future__ import annotations

from importdiag.analysis.case import grouped, heaviest
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.analysis.timeline.walks import system_call_of

FILE_VERBS = {"read": "reads", "pread64": "reads", "write": "writes", "getdents64": "lists"}


def file_work(slices: list[Slice]) -> str | None:
    """Files that are in memory already cost CPU time in the kernel, and no wait."""
    most = MAJORITY * total_ms(slices)
    in_kernel = [each for each in slices if each.cause == "filesystem" and each.sample]
    if total_ms(in_kernel) <= most:
        return None
    call = heaviest(in_kernel, system_call_of)
    path, on_path = next(iter(grouped(in_kernel, lambda each: each.subject).items()), ("", []))
    if total_ms(on_path) <= most:
        return f"makes many file system calls ({call} above all)"
    return f"{FILE_VERBS.get(call or '', 'keeps asking about')} {path}"
