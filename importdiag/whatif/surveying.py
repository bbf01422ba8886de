"""The untimed run that finds which imports of own code go unused."""

from __future__ import annotations

import ast
import math
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from importdiag.capture.launch.repeated_input import RepeatedInput
from importdiag.capture.launch.signals import catching_signals
from importdiag.capture.launch.workspace import workspace
from importdiag.fixes.change import Change
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.deferring.unused import unused_imports
from importdiag.fixes.project import Project, project_of, version_of
from importdiag.fixes.source import Sources
from importdiag.fixes.survey import Survey, survey_of
from importdiag.model.paths import absolute_path
from importdiag.model.recording import Recording
from importdiag.model.report import Report
from importdiag.model.target import Settings, Target
from importdiag.whatif.runs import Runs, Stopped
from importdiag.whatif.variant import Variant

NOT_LISTED = "Unused imports were not listed, as {}."
# Tracing more would eat the budget. A use that is missed shows when the change is rehearsed.
MOST_CALLS = 2_000_000
# Observing a large package takes some twenty plain runs, and twenty pairs must still fit.
RUNS_FOR_OBSERVING = 60


def list_unused(
    report: Report, recording: Recording, target: Target, settings: Settings, stdin: RepeatedInput
) -> None:
    """For `--unused`. The second run's failure does not change the first one's status."""
    if obstacle := "the target did not succeed" if report.status != "ok" else stdin.obstacle:
        report.notes.append(NOT_LISTED.format(obstacle))
        return
    with stdin.for_a_run() as given, surveyed(report, recording, target, settings, given):
        pass


@contextmanager
def surveyed(
    report: Report,
    recording: Recording,
    target: Target,
    settings: Settings,
    stdin: int | None = subprocess.DEVNULL,
) -> Iterator[Planner | None]:
    """Runs the target again, and adds its unused imports to the report, or a note that says why
    not. The planner may make further runs, so it is of use only inside this."""
    with catching_signals() as caught, workspace() as folder:
        project, planner = project_of(report, recording), None
        runs = Runs(report, target, settings, folder, caught, math.inf, project.files)
        runs.plain.stdin = stdin
        with suppress(Stopped):
            if error := runs.run(partial(runs.plain.rehearse, own=project.files)).error:
                reason = f"a second run of the target failed: {error}"
                report.notes.append(NOT_LISTED.format(reason))
            else:
                planner = planner_from(runs, project)
        with suppress(Stopped):
            yield planner


def survey_in(variant: Variant, project: Project) -> Survey:
    """That of the described process, in the variant's rehearsal. A wrapper that became that
    process by `exec` may have imported more than it did, but none of it from own code."""
    surveys = variant.surveys()
    with_own_code = [it for it in surveys if it.uses or _has_imports_of(it, project.files)]
    return survey_of(project.process, with_own_code or surveys)


def _has_imports_of(survey: Survey, files: Collection[str]) -> bool:
    return any(request.origin.place.file in files for request in survey.requests)


def _is_of_another_process(survey: Survey, project: Project, sources: Sources) -> bool:
    """Whether it lacks the imports that the described process's own code is known to make."""
    process = project.process
    askers = {row.file for row in process.imports if row.file and not row.by_hand}
    files = {it if it in project.files else absolute_path(it, process.folder) for it in askers}
    script = absolute_path(process.script or "", process.folder)
    if script in project.files and (source := sources.get(script)):
        first = (node for node in source.tree.body if isinstance(node, ast.Import | ast.ImportFrom))
        files = {script} if any(first) else files
    return bool(own := files.intersection(project.files)) and not _has_imports_of(survey, own)


def _observed(runs: Runs, project: Project, files: Collection[str]) -> Survey:
    """One more run, in which those files count as own code. Only its effects are read."""
    if runs.left_s() < RUNS_FOR_OBSERVING * runs.usual_s:
        return Survey()
    variant = runs.variant(Change(), is_unchanged=True)
    has_failed = runs.run(partial(variant.rehearse, own=files, most_calls=MOST_CALLS)).error
    return Survey() if has_failed else survey_in(variant, project)


def planner_from(runs: Runs, project: Project) -> Planner:
    """Reads the plain target's rehearsal, and adds the unused imports to the report."""
    report, survey = runs.report, survey_in(runs.plain, project)
    if is_hidden := survey.requests and _is_of_another_process(survey, project, runs.sources):
        survey = Survey()
    version, observe = version_of(report.python.version), partial(_observed, runs, project)
    planner = Planner(survey, project, runs.sources, version, observe)
    if is_hidden:
        reason = "your code runs in a fork, under -I, or without the PYTHONPATH that was set for it"
        report.notes.append(NOT_LISTED.format(reason))
    elif not survey.requests:
        reason = "the target ignores PYTHONPATH or skips site, as under -I, -E or -S"
        report.notes.append(NOT_LISTED.format(reason))
    elif survey.was_displaced:
        reason = "the target has a tracer of its own, such as a debugger or coverage"
        report.notes.append(NOT_LISTED.format(reason))
    elif not survey.was_paused:
        report.unused = unused_imports(planner)
    return planner
