"""How a budget's target is run, and one observed run of it."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence

from importdiag.analysis.waits.uv_helpers import helpers_of_uv
from importdiag.capture.launch.workspace import workspace
from importdiag.capture.run import Audience, record
from importdiag.check.against.git_trees import Trees
from importdiag.check.blind_spots import suspected_gaps
from importdiag.check.exact_subjects import calls_in, keep_exact_subjects
from importdiag.check.lock import LockEntry
from importdiag.check.programs import file_run_as, put_program_first
from importdiag.measuring import analyse
from importdiag.model.dataclass import dataclass
from importdiag.model.paths import environment_of
from importdiag.model.recording import Recording
from importdiag.model.report import Report
from importdiag.model.target import Settings, Target, module_in_command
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
    # There is no lock, but git knows of one.
    had_lock: bool = False


@dataclass(frozen=True)
class TargetInTree:
    """A target, set up to run the code in one tree."""

    target: Target
    settings: Settings
    tree: str


@dataclass(frozen=True)
class Observed:
    # Its main process is the program, and its sentences hold no argument or exception's message.
    report: Report
    recording: Recording
    # What `-m` ran. It goes by the name `__main__`, so no import shows it.
    run_modules: list[str]

    @property
    def prefix(self) -> str:
        return environment_of(self.report.python.path or "")

    @property
    def loaded(self) -> set[str]:
        """The files of its modules and libraries."""
        processes = self.report.processes
        modules = {row.origin or "" for it in processes for row in it.imports}
        libraries = {library.path for it in processes for library in it.libraries}
        return set(filter(os.path.isabs, modules | libraries))

    @property
    def files(self) -> set[str]:
        """Its data files too."""
        opens = (each for process in self.recording.processes for each in process.opens)
        return self.loaded | {each.path for each in opens if not each.is_write}


def observe_once(side: TargetInTree, redaction: Redaction | None = None) -> Observed:
    """`redaction` learns its secrets."""
    redaction = redaction or Redaction()
    asking = redaction.asking_for_variables(side.settings)
    with workspace() as folder, seeing_off(asking) as settings:
        recording = record(side.target, settings, folder, Audience())
    if recording.status == "interrupted":
        raise KeyboardInterrupt
    recording.processes[0].gaps += suspected_gaps(recording)
    calls, helpers = calls_in(recording), helpers_of_uv(recording)
    modules = {it.pid: module_in_command(it.command) for it in recording.processes}
    redaction.mask_recording(recording)
    report = analyse(recording).report
    redaction.mask_error(report)
    keep_exact_subjects(report, calls)
    report.target, report.host = side.target, platform.node()
    for process in report.processes:
        if module := modules.get(process.pid or 0):
            process.script = process.script or file_run_as(module, process)
    if side.target.command and report.status == "ok":
        put_program_first(report, recording, helpers)
    return Observed(report, recording, [it for it in modules.values() if it])
