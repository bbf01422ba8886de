"""The untimed run that finds which imports of own code go unused."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial

from importdiag.capture.launch.repeated_input import RepeatedInput
from importdiag.capture.launch.signals import catching_signals
from importdiag.capture.launch.workspace import workspace
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.deferring.unused import unused_imports
from importdiag.fixes.project import Project, project_of, version_of
from importdiag.fixes.survey import survey_of
from importdiag.model.recording import Recording
from importdiag.model.report import Report
from importdiag.model.target import Settings, Target
from importdiag.whatif.runs import Runs, Stopped

NOT_LISTED = "Unused imports were not listed, as {}."


def list_unused(
    report: Report, recording: Recording, target: Target, settings: Settings, stdin: RepeatedInput
) -> None:
    """For `--unused`. The second run's failure does not change the first one's status."""
    if obstacle := "the target did not succeed" if report.status != "ok" else stdin.obstacle:
        report.notes.append(NOT_LISTED.format(obstacle))
        return
    with catching_signals() as caught, workspace() as folder, suppress(Stopped):
        runs = Runs(report, target, settings, folder, caught, math.inf)
        project = project_of(report, recording)
        with stdin.for_a_run() as runs.plain.stdin:
            error = runs.run(partial(runs.plain.rehearse, own=project.files)).error
        if error:
            report.notes.append(NOT_LISTED.format(f"a second run of the target failed: {error}"))
        else:
            planner_from(runs, project)


def planner_from(runs: Runs, project: Project) -> Planner:
    """Reads the plain target's rehearsal, and adds the unused imports to the report."""
    report, survey = runs.report, survey_of(project.process, runs.plain.surveys())
    planner = Planner(survey, project, runs.sources, version_of(report.python.version))
    if not survey.requests:
        reason = "the target ignores PYTHONPATH or skips site, as under -I, -E or -S"
        report.notes.append(NOT_LISTED.format(reason))
    elif survey.was_displaced:
        reason = "the target has a tracer of its own, such as a debugger or coverage"
        report.notes.append(NOT_LISTED.format(reason))
    elif not survey.was_paused:
        report.unused = unused_imports(planner)
    return planner
