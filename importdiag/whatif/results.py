"""Writes the trials into the report, and the patch out as a diff."""

from __future__ import annotations

import os
from statistics import median

from importdiag.fixes.applying import apply_text
from importdiag.fixes.change import Change
from importdiag.fixes.deferring.planning import LAZY_IMPORTS, some_of
from importdiag.fixes.patching import changed_lines, diff
from importdiag.fixes.project import Project
from importdiag.model.report import Experiment, Patch
from importdiag.output.experiments import leading
from importdiag.whatif.bench import Bench
from importdiag.whatif.trial import Trial

VERDICT_ORDER = ("helps", "inconclusive", "hurts", "breaks", "no-effect")
OUT_OF_TIME = "the time ran out before a change to your own code was shown to help. Raise --budget"


def write_up(bench: Bench) -> bytes:
    """Returns the patch, which is empty if no change to own code helps."""
    report, experiments, patched = bench.runs.report, _experiments(bench), _patched(bench)
    report.experiments, report.candidates = list(experiments.values()), len(bench.trials)
    if not patched:
        return b""
    change = bench.checks.tidied(patched.change)
    report.notes += bench.checks.reviewer.notes()
    if (verifier := bench.checks.verifier) and (missed := verifier.never_imported(_files(change))):
        unproven = some_of([_name_of(file, bench.planner.project) for file in missed])
        report.notes.append(
            f"--verify passes, but proves nothing of {unproven}: its command never "
            "imported the changed copy."
        )
    return diff(change.edits, bench.runs.sources, bench.planner.project)


def why_no_patch(bench: Bench) -> str:
    own = [it for it in (*bench.trials, *bench.combinations) if bench.is_of_own_code(it.change)]
    fit = [trial for trial in own if not trial.change.condition]
    if any(trial.verdict == "helps" for trial in fit):
        return "no change to your own code that helps has been through all its checks"
    if undecided := [it for it in fit if it.verdict == "inconclusive" and not it.settled]:
        if bench.runs.report.status != "ok":
            return "whatif stopped before a change to your own code was shown to help"
        if any(trial.is_open for trial in undecided):
            return OUT_OF_TIME
    if any(trial.verdict == "helps" for trial in own):
        return "each change to your own code that helps has a condition for you to check"
    return "no change to your own code was shown to help"


def headlined(bench: Bench) -> list[Trial]:
    """The patch, and the change that the report opens with if that is another."""
    experiments = _experiments(bench)
    lead = leading(list(experiments.values()))
    return [trial for trial, its in experiments.items() if its.patch or its is lead]


def _patched(bench: Bench) -> Trial | None:
    """The runs may have been stopped before a patch was chosen."""
    alone = (it for it in bench.helping() if not it.base and bench.suits_the_patch(it.change))
    candidates = [bench.patch] if bench.patch and bench.patch.verdict == "helps" else alone
    return next((trial for trial in candidates if bench.checks.has_passed(trial.change)), None)


def _experiments(bench: Bench) -> dict[Trial, Experiment]:
    """In the order in which they are shown."""
    for trial in (*bench.trials, *bench.combinations):
        trial.conclude()

    def rank(trial: Trial) -> tuple[int, bool, float]:
        saving = trial.start_saved_ms if trial.pairs else trial.change.expected_ms
        return VERDICT_ORDER.index(trial.verdict), not trial.pairs, -saving

    ranked = sorted(bench.trials, key=rank)
    ranked[len(bench.helping()) : len(bench.helping())] = bench.combinations
    experiments, patched = {trial: _experiment(bench, trial) for trial in ranked}, _patched(bench)
    parts = bench.in_patch if patched in bench.combinations else []
    for trial, experiment in experiments.items():
        is_single = trial not in bench.combinations
        if trial is patched:
            experiment.in_patch, experiment.patch = True, _described(bench, trial.change)
        elif trial.verdict == "helps" and is_single and bench.is_of_own_code(trial.change):
            experiment.in_patch = trial in parts
    return experiments


def _experiment(bench: Bench, trial: Trial) -> Experiment:
    runs, project = bench.runs, bench.planner.project
    text = ""
    if not trial.change.obstacle:
        change = bench.checks.tidied(trial.change)
        text = apply_text(change, runs.arguments, runs.python, runs.sources, project)
    experiment = trial.experiment(text, trial in bench.combinations, _plain_share(bench))
    for workload, its in bench.of_workloads.get(trial, {}).items():
        its.conclude()
        experiment.workloads.append(its.workload(workload.command))
    return experiment


def _plain_share(bench: Bench) -> float:
    """Of the diagnosed run, which was slower for being observed."""
    plain_ms = [ms for trial in bench.trials if not trial.base for ms in trial.baseline_ms]
    return min(1, median(plain_ms or [1000 * bench.runs.usual_s]) / bench.runs.report.wall_ms)


def _described(bench: Bench, change: Change) -> Patch:
    project, checks = bench.planner.project, bench.checks
    change = checks.tidied(change)
    files, text = _files(change), diff(change.edits, bench.runs.sources, project)
    patch = Patch(project.root, [_name_of(file, project) for file in files], *changed_lines(text))
    if oldest := min(filter(None, map(project.oldest_python, files)), default=None):
        patch.runs_from = "{}.{}".format(*oldest)
    if change.needs_lazy_imports:
        patch.saves_from = "{}.{}".format(*LAZY_IMPORTS)
    patch.verified = bool(checks.verifier and not checks.verifier.never_imported(files))
    patch.checked_by = checks.reviewer.checked_by()
    return patch


def _files(change: Change) -> list[str]:
    return sorted({edit.file for edit in change.edits})


def _name_of(file: str, project: Project) -> str:
    return os.path.relpath(project.source_of(file), project.root)
