"""Says why a run cannot answer a budget's question. No rule passes on what was not seen."""

from __future__ import annotations

import os
import shutil
from collections import Counter

from importdiag.analysis.gaps import MAIN_IMPORTS, TIME, gap_named
from importdiag.check.shell_lines import commands_in
from importdiag.model.kinds import kind_named
from importdiag.model.paths import is_python_program
from importdiag.model.recording import ProcessRecording, Recording
from importdiag.model.report import Report

NO_HOOKS = "the native hooks did not run (see `importdiag doctor`)"
WHY_MISSING = {
    "native_hooks": NO_HOOKS,
    "stacks": "stacks could not be read (see `importdiag doctor`)",
    "blocked_calls": "/proc could not be read",
}


def gap_that_hides(report: Report, *questions: str) -> str | None:
    """A question is a kind of finding, or one of those in analysis/gaps.py."""
    for gap in map(gap_named, report.gaps):
        if set(questions).intersection(gap.hides):
            return gap.what
    is_about_children = set(questions) - {MAIN_IMPORTS, TIME}
    if is_about_children and not all(process.instrumented for process in report.processes):
        return gap_named("unseen-python").what
    return None


def why_unseen(report: Report, kind: str) -> str | None:
    collector = kind_named(kind).needs
    if collector and not getattr(report.collectors, collector):
        is_for_want_of_hooks = collector == "stacks" and not report.collectors.native_hooks
        return NO_HOOKS if is_for_want_of_hooks else WHY_MISSING[collector]
    return gap_that_hides(report, kind)


def started_an_unseen_python(recording: Recording) -> bool:
    """With a cleared environment a Python leaves no record, and a brief one escapes the watcher."""
    others = recording.processes[1:]
    seen = sum(process.is_python and not process.was_forked for process in others)
    # As after `env -i python`.
    vanished = any(
        _starts_python(" ".join(process.command), False, process)
        for process in others
        if not process.is_python and os.path.basename("".join(process.command[:1])) == "env"
    )
    return vanished or sum(map(_pythons_started_by, recording.processes)) > seen


def _pythons_started_by(process: ProcessRecording) -> int:
    # subprocess announces a child, and libc may then see the same one.
    announced: Counter[str] = Counter()
    in_libc: Counter[str] = Counter()
    for call in process.calls:
        if call.kind == "spawn" and _starts_python(call.subject, call.is_shell_line, process):
            (in_libc if call.stack.native else announced)[call.subject[:1000]] += 1
    return (announced | in_libc).total()


def _starts_python(command: str, is_shell_line: bool, process: ProcessRecording) -> bool:
    programs = (each.partition(" ")[0] for each in commands_in(command, is_shell_line))
    # A try of one that is not installed starts nothing.
    return any(
        shutil.which(os.path.join(process.folder or "", program) if "/" in program else program)
        for program in filter(is_python_program, programs)
    )
