"""Says why a run cannot answer a budget's question. No rule passes on what was not seen."""

from __future__ import annotations

import os
from collections.abc import Iterator

from importdiag.analysis.gaps import gap_named
from importdiag.capture.host.programs import LAUNCHERS, runs_python
from importdiag.model.kinds import kind_named
from importdiag.model.recording import Call, ImportSpan, ProcessRecording, Recording
from importdiag.model.report import Report

NO_HOOKS = "the native hooks did not run (see `importdiag doctor`)"
CHANGE_RIGHTS = ("su", "sudo", "doas", "runuser", "setpriv", "gosu", "unshare", "bwrap", "chroot")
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
    last = max(it.end for it in (main, *recording.ancestors_of(main)))
    unseen = [child for child in others if child.end < last and _is_unseen_python(child)]
    if unseen or _lacks_a_journal(recording):
        yield "unseen-python"
    if any(not any(it.is_python for it in recording.ancestors_of(each)) for each in unseen):
        yield "unseen-program"
    # A server that importdiag stopped has no exit code.
    if not recording.target.command and recording.exit_code == 0 and _exits_in_an_import(main):
        yield "early-exit"
    # Only the hooks can break the seal once a process has given up its rights and its files.
    if main.has_probe and not (main.has_hooks or main.finished) and recording.status == "ok":
        yield "no-end"


def _lacks_a_journal(recording: Recording) -> bool:
    """Whether more Pythons were started and waited for than have left records. A child that has
    given up its rights can neither write a journal nor say so."""
    started = sum(
        _starts_python(call, process.folder) and _is_waited_for(call, process)
        for process in recording.processes
        for call in process.calls
        if call.kind == "spawn"
    )
    return started > sum(it.is_python for it in recording.processes[1:])


def _starts_python(call: Call, folder: str | None) -> bool:
    """A shell line may name a Python that it never runs."""
    program = os.path.basename("".join(call.words[:1]))
    if program in CHANGE_RIGHTS:
        return runs_python(["env", *call.words[1:]], folder)
    return program not in LAUNCHERS and runs_python(call.words, folder)


def _is_waited_for(call: Call, process: ProcessRecording) -> bool:
    waits = (it.blocked for it in process.all_polls() if it.blocked and it.time > call.time)
    callers = (it.function for it in call.stack.python if it.file.endswith("subprocess.py"))
    return bool({"run", "call"}.intersection(callers)) or any(it.kind == "child" for it in waits)


def _exits_in_an_import(process: ProcessRecording) -> bool:
    """Whether an import that the target's own statement asks for never came to its end."""
    ended_until = 0
    imports = (it for it in process.spans if isinstance(it, ImportSpan))
    for span in sorted(imports, key=lambda it: it.start):
        if span.thread == process.main_thread and span.start >= ended_until:
            if span.error == "SystemExit" or not span.ended:
                return True
            ended_until = span.end
    return False


def _is_unseen_python(process: ProcessRecording) -> bool:
    """As one that is too old for the collectors, or that `env -i` started."""
    is_env = os.path.basename("".join(process.command[:1])) == "env"
    is_silent = not (process.has_probe or process.has_hooks)
    return is_silent and (process.is_python or is_env) and runs_python(process.command, None)
