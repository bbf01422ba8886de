"""What is said of the experiments of `whatif`, on a terminal, on the page and in Markdown."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from importdiag.model.paths import is_installed
from importdiag.model.report import Experiment, Patch
from importdiag.model.shell import Shell, command_line
from importdiag.model.units import counted, duration, share
from importdiag.output.memory import and_memory
from importdiag.output.text import short_path

# An unproven saving of this share of the run still heads the result.
LIKELY_FROM = 0.1
RIVAL_PATCHES = "Each patch is for the files as they are now, and may not apply on top of another."
# For the shells of Windows, a patch is written as comments.
PATCHED_FILE = re.compile(r'(?m)^(?:# |rem )?\+\+\+ "?b/(.*?)"?$')
SOURCE_FILE = re.compile(r"(?<![^\s(])(?:/|[A-Za-z]:\\)\S+\.py\b")


def leading(experiments: Sequence[Experiment]) -> Experiment | None:
    """The patch, or else the largest saving that was shown, or else one that seems large."""
    timed = [each for each in experiments if each.saved_ms and each.baseline_ms]
    likely = (
        it for it in timed if it.verdict == "inconclusive" and _saved_share(it) >= LIKELY_FROM
    )
    helping = [it for it in timed if it.verdict == "helps" and (it.patch or not it.in_patch)]
    # Someone who only installed a package is better served by a change of their own.
    patches = [
        it
        for it in helping
        if it.patch and (it.patch.written_to or not is_installed(it.patch.root))
    ]
    best = patches or [it for it in helping if not it.patch] or helping
    return max(best or likely, key=_saved_share, default=None)


def lead_first(experiments: Sequence[Experiment], lead: Experiment | None) -> list[Experiment]:
    return sorted(experiments, key=lambda each: each is not lead)


def has_rival_patches(experiments: Sequence[Experiment]) -> bool:
    return sum(bool(PATCHED_FILE.search(each.apply)) for each in experiments) > 1


def is_worth_applying(experiment: Experiment) -> bool:
    """A combination's text repeats that of its parts, and the patch stands for all own code."""
    return experiment.verdict == "helps" and not experiment.combined and experiment.in_patch is None


def _saved_share(experiment: Experiment) -> float:
    return (experiment.saved_ms or 0) / (experiment.baseline_ms or 1)


def _before_and_after(experiment: Experiment) -> str:
    before, saved = experiment.baseline_ms or 0, experiment.saved_ms or 0
    # Something is always left, so rounding must not say 100%.
    part = share(min(saved, 0.99 * before), before)
    return f"{duration(before)} before, {duration(before - saved)} after: {part} less"


def result_sentence(lead: Experiment | None) -> str:
    if not lead:
        return "No change was shown to help."
    if patch := lead.patch:
        size = f"+{patch.added_lines} -{patch.removed_lines} lines"
        means = f"a patch of {size} in {counted(len(patch.files), 'file')}"
    else:
        means = "the changes that help, together" if lead.combined else f"this: {lead.change}"
    return f"{_before_and_after(lead)}, with {means}."


def doubt_about(lead: Experiment) -> str:
    """Empty for a saving that was shown."""
    if lead.verdict == "helps":
        return ""
    return f"That is from {counted(lead.pairs, 'pair')} of runs, too few or too noisy to be sure."


def remarks_on(lead: Experiment, experiments: Sequence[Experiment]) -> Iterator[str]:
    """They follow the result."""
    if lead.patch:
        yield _reach_of(lead.patch)
    for other in (it for it in experiments if it.verdict == "helps" and not it.in_patch):
        if _saved_share(other) >= _saved_share(lead) + LIKELY_FROM:
            yield f"More is possible, see below: {_before_and_after(other)}."
            break


def apply_command(patch: Patch, file: str, shell: Shell) -> str:
    if patch.root == os.path.realpath("."):
        return command_line(["git", "apply", short_path(file) if file[0] != "-" else file], shell)
    return command_line(["git", "-C", patch.root, "apply", file], shell)


def _reach_of(patch: Patch) -> str:
    runs = f"Python {patch.runs_from} and later" if patch.runs_from else "any Python from 3.8"
    saves = "all of them"
    if patch.saves_from and patch.saves_from != patch.runs_from:
        saves = f"{patch.saves_from} and later"
    tests = "--verify passes with it." if patch.verified else "Run your tests with it."
    return f"It runs on {runs}, and saves time on {saves}. {tests}"


def figures_of(experiment: Experiment) -> Iterator[str]:
    if experiment.saved_ms is not None and experiment.pairs:
        yield _measured(experiment, experiment.saved_ms)
    if experiment.at_most_ms is not None:
        yield f"It could save {duration(experiment.at_most_ms)} at most."


def _measured(experiment: Experiment, saved_ms: float) -> str:
    low, high, sign = experiment.low_ms, experiment.high_ms, -1 if saved_ms < 0 else 1
    text = f"{'Costs' if sign < 0 else 'Saves'} {duration(abs(saved_ms))}"
    if low is not None and high is not None:
        text += " ({} to {})".format(*map(duration, sorted([sign * low, sign * high])))
    if experiment.baseline_ms:
        whole = experiment.baseline_ms
        text += f", {share(abs(saved_ms), whole)} of {duration(whole)}"
    text += and_memory(experiment.saved_mb, saved_ms)
    return f"{text}, in {counted(experiment.pairs, 'pair')} of runs."


def warnings_of(experiment: Experiment) -> list[str]:
    return [
        SOURCE_FILE.sub(lambda match: short_path(os.path.normpath(match[0])), warning)
        for warning in experiment.warnings
    ]
