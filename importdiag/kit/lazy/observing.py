"""The two untimed runs behind `--lazy`: which names are used, and what each import changes."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from importdiag.fixes.change import Change, Obstacle
from importdiag.fixes.project import Project
from importdiag.fixes.survey import Survey
from importdiag.kit.lazy.dependencies import files_of_dependencies
from importdiag.kit.lazy.needs import Needs
from importdiag.model.imports import package_of
from importdiag.whatif.runs import Runs
from importdiag.whatif.surveying import MOST_CALLS, survey_in
from importdiag.whatif.variant import OBSERVING

# Of the time left. These runs take many times as long as a plain one.
SHARE_OF_A_RUN = 0.6
# Of the tables' entries, as many as are compared in about a second.
ENTRIES_IN_A_SECOND = 25_000_000


def _observed(runs: Runs, project: Project, parts: Sequence[str], **settings: object) -> Survey:
    variant, limit_s = runs.variant(Change(), is_unchanged=True), SHARE_OF_A_RUN * runs.left_s()
    timing = runs.unless_interrupted(variant.observe(parts, limit_s, runs.caught, **settings))
    if variant.sandbox:
        variant.sandbox.reset()
    if timing.status == "timeout":
        raise Obstacle("observing the target did not fit into the --budget")
    if timing.error:
        raise Obstacle(f"the target failed while it was observed: {timing.error}")
    return survey_in(variant, project)


def observe_uses(runs: Runs, project: Project) -> Survey:
    files = [*project.files, *files_of_dependencies(project).values()]
    survey = _observed(
        runs, project, ["uses"], own=files, most_calls=MOST_CALLS, notes_failures=True
    )
    if not survey.requests:
        raise Obstacle("the target ignores PYTHONPATH or skips site, as under -I, -E or -S")
    if survey.was_displaced:
        raise Obstacle("the target has a tracer of its own, such as a debugger or coverage")
    return survey


def observe_effects(
    runs: Runs, project: Project, needs: Needs, suspects: Collection[str]
) -> Survey:
    """Only the tables of the packages that a suspect's package imports are compared around it."""
    imported: dict[str, set[str]] = {}
    for request in needs.survey.requests:
        imported.setdefault(package_of(request.origin.owner), set()).add(package_of(request.module))
    reach = {}
    for package in set(map(package_of, suspects)):
        found = [package, "builtins", "sys"]
        for each in found:
            found += imported.get(each, set()).difference(found)
        reach[package] = found
    return _observed(
        runs,
        project,
        [part for part in OBSERVING if part != "uses"],
        own=list(project.files),
        suspects={module: reach[package_of(module)] for module in suspects},
        most_entries=ENTRIES_IN_A_SECOND * SHARE_OF_A_RUN * runs.left_s() / 2,
    )
