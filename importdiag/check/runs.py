"""How a budget's target is run, and one observed run of it."""

from __future__ import annotations

import platform
from collections.abc import Sequence

from importdiag.capture.launch.workspace import workspace
from importdiag.capture.run import Audience, record
from importdiag.check.against.git_trees import Trees
from importdiag.check.blind_spots import suspected_gaps
from importdiag.check.exact_subjects import calls_in, keep_exact_subjects
from importdiag.check.lock import LockEntry
from importdiag.measuring import analyse
from importdiag.model.dataclass import dataclass
from importdiag.model.report import Report
from importdiag.model.target import Settings, Target
from importdiag.sharing.redaction import Redaction
from importdiag.timing.leftovers import seeing_off


@dataclass(frozen=True)
class CheckSettings:
    # Targets run in this folder.
    project: str
    python: str | None = None
    native: bool = True
    # Folders to put first on PYTHONPATH.
    search_path: Sequence[str] = ()
    # For each timed rule. None allows some seconds, or more if that is too few runs to tell.
    max_seconds: float | None = None
    trees: Trees | None = None
    lock: Sequence[LockEntry] | None = None
    updates_lock: bool = False


@dataclass(frozen=True)
class TargetInTree:
    """A target, set up to run the code in one tree."""

    target: Target
    settings: Settings
    tree: str


def observe_once(side: TargetInTree, redaction: Redaction | None = None) -> Report:
    """Its sentences hold no argument and no exception's message. `redaction` learns its secrets."""
    redaction = redaction or Redaction()
    asking = redaction.asking_for_variables(side.settings)
    with workspace() as folder, seeing_off(asking) as settings:
        recording = record(side.target, settings, folder, Audience())
    if recording.status == "interrupted":
        raise KeyboardInterrupt
    recording.processes[0].gaps += suspected_gaps(recording)
    calls = calls_in(recording)
    redaction.mask_recording(recording)
    report = analyse(recording).report
    redaction.mask_error(report)
    keep_exact_subjects(report, calls)
    report.target, report.host = side.target, platform.node()
    return report
