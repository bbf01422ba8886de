"""Writes the trials into the report, and the patch out as a diff."""

from __future__ import annotations

import os

from importdiag.fixes.applying import apply_text
from importdiag.fixes.change import Change
from importdiag.fixes.deferring.planning import LAZY_IMPORTS, some_of
from importdiag.fixes.patching import changed_lines, diff
from importdiag.model.report import Experiment, Patch
from importdiag.whatif.bench import Bench
from importdiag.whatif.trial import Trial

VERDICT_ORDER = ("helps", "inconclusive", "hurts", "breaks", "no-effect")


def write_up(bench: Bench) -> bytes:
    """Returns the patch, which is empty if no change to own code helps."""
    report, patched = bench.runs.report, bench.patch
    for trial in (*bench.trials, *bench.combinations):
        trial.conclude()
    if not (patched or bench.safety.verifier):
        # The runs were stopped before a patch was chosen.
        alone = (trial for trial in bench.helping() if not trial.base)
        patched = next((trial for trial in alone if bench.is_of_own_code(trial.change)), None)

    def rank(trial: Trial) -> tuple[int, bool, float]:
        saving = trial.saved_ms if trial.pairs else trial.change.expected_ms
        return VERDICT_ORDER.index(trial.verdict), not trial.pairs, -saving

    ranked = sorted(bench.trials, key=rank)
    ranked[len(bench.helping()) : len(bench.helping())] = bench.combinations
    report.experiments = [_experiment(bench, trial) for trial in ranked]
    report.candidates = len(bench.trials)
    if not patched:
        return b""
    text = diff(patched.change.edits, bench.runs.sources, bench.planner.project)
    parts = bench.in_patch if patched in bench.combinations else [patched]
    for trial, experiment in zip(ranked, report.experiments, strict=True):
        if trial.verdict == "helps" and bench.is_of_own_code(trial.change):
            experiment.in_patch = trial is patched or trial in parts
        if trial is patched:
            experiment.patch = _described(bench, trial.change, text)
    return text


def _experiment(bench: Bench, trial: Trial) -> Experiment:
    runs, project = bench.runs, bench.planner.project
    text = ""
    if not trial.change.obstacle:
        text = apply_text(trial.change, runs.arguments, runs.python, runs.sources, project)
    return trial.experiment(text, combined=trial in bench.combinations)


def _described(bench: Bench, change: Change, text: bytes) -> Patch:
    project, verifier = bench.planner.project, bench.safety.verifier
    files = sorted({edit.file for edit in change.edits})
    names = {file: os.path.relpath(project.source_of(file), project.root) for file in files}
    patch = Patch(project.root, list(names.values()), *changed_lines(text))
    if oldest := min(filter(None, map(project.oldest_python, files)), default=None):
        patch.runs_from = "{}.{}".format(*oldest)
    if change.needs_lazy_imports:
        patch.saves_from = "{}.{}".format(*LAZY_IMPORTS)
    if missed := verifier and verifier.never_imported(files):
        unproven = some_of([names[file] for file in missed])
        bench.runs.report.notes.append(
            f"--verify passes, but proves nothing of {unproven}: its command never "
            "imported the changed copy."
        )
    patch.verified = bool(verifier) and not missed
    return patch
