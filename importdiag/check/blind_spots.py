"""Says why a run cannot answer a budget's question. No rule passes on what was not seen."""

from __future__ import annotations

import os
from collections.abc import Iterator

from importdiag.analysis.gaps import gap_named
from importdiag.capture.host.programs import runs_python
from importdiag.model.kinds import kind_named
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
    return None


def why_unseen(report: Report, kind: str) -> str | None:
    collector = kind_named(kind).needs
    if collector and not getattr(report.collectors, collector):
        is_for_want_of_hooks = collector == "stacks" and not report.collectors.native_hooks
        return NO_HOOKS if is_for_want_of_hooks else WHY_MISSING[collector]
    return gap_that_hides(report, kind)


def suspected_gaps(recording: Recording) -> Iterator[str]:
    """Those that are too unsure for a report's notes, but on which a gate must not pass."""
    main, *others = recording.processes
    # A child that has only just started has had no time to speak, nor to import.
    if any(_is_unseen_python(child) for child in others if child.end < main.end):
        yield "unseen-python"
    # Only the hooks can break the seal once a process has given up its rights and its files.
    if main.has_probe and not (main.has_hooks or main.finished) and recording.status == "ok":
        yield "no-end"


def _is_unseen_python(process: ProcessRecording) -> bool:
    """As one that is too old for the collectors, or that `env -i` started."""
    is_env = os.path.basename("".join(process.command[:1])) == "env"
    is_silent = not (process.has_probe or process.has_hooks)
    return is_silent and (process.is_python or is_env) and runs_python(process.command, None)
