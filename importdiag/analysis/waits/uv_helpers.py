"""Tells the Pythons that `uv run` starts for itself from the program."""

from __future__ import annotations

from itertools import pairwise

from importdiag.model.paths import basename
from importdiag.model.recording import ProcessRecording, Recording

UV = ("uv", "uvx", "uv.exe", "uvx.exe")
UVS_PROBE = "python.get_interpreter_info"
# Masking takes the probe's name out of its command, but it is among the first imports too.
FIRST_SPANS = 500


def helpers_of_uv(recording: Recording) -> set[int]:
    """Before it starts the program, uv may probe interpreters and run build backends."""
    helpers = set()
    for process in recording.processes:
        line = [process, *recording.ancestors_of(process)]
        for child, parent in pairwise(line):
            if _is_uv(parent):
                siblings = (it for it in recording.processes if it.parent_pid == parent.pid)
                helpers.update([process.pid] * any(it.start > child.start for it in siblings))
        # A static uv leaves no record of its own.
        names = (span.name for span in process.spans[:FIRST_SPANS])
        if UVS_PROBE in " ".join(process.command) or UVS_PROBE in names:
            helpers.add(process.pid)
    return helpers


def _is_uv(process: ProcessRecording) -> bool:
    return basename("".join(process.command[:1])) in UV


def program_behind_uv(recording: Recording) -> ProcessRecording | None:
    """None unless the main process is one of those helpers."""
    helpers = helpers_of_uv(recording) if recording.processes[1:] else ()
    if recording.processes[0].pid not in helpers:
        return None
    others = (it for it in recording.processes if it.is_python and it.pid not in helpers)
    outermost = (it for it in others if not any(up.is_python for up in recording.ancestors_of(it)))
    return max(outermost, key=lambda process: process.end, default=None)
