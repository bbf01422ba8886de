"""What is said of the experiments of `whatif`, on a terminal, on the page and in Markdown."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from importdiag.model.paths import is_installed
from importdiag.model.report import Experiment, Patch, Saving, Workload
from importdiag.model.shell import Shell, command_line
from importdiag.model.units import counted, duration, megabytes, share
from importdiag.output.memory import NOTABLE_SAVING_MB
from importdiag.output.text import short_path

# An unproven saving of this share of the run still heads the result.
LIKELY_FROM = 0.1
# The exit is named from this many ms, this share of the run, and this share of the saving.
EXIT_FROM_MS, EXIT_FROM_RUN, EXIT_FROM_SAVING = 2, 0.01, 0.1
# A smaller share of the start is within the noise.
START_FROM = 0.01
ONLY_IF_UNUSED = "The saving holds only for runs that do not use the deferred modules"
NO_PATCH = "No patch was written"
RIVAL_PATCHES = "Each patch is for the files as they are now, and may not apply on top of another."
# For the shells of Windows, a patch is written as comments.
PATCHED_FILE = re.compile(r'(?m)^(?:# |rem )?\+\+\+ "?b/(.*?)"?$')
SOURCE_FILE = re.compile(r"(?<![^\s(])(?:/|[A-Za-z]:\\)\S+\.py\b")


def leading(experiments: Sequence[Experiment]) -> Experiment | None:
    """The patch, or else the largest saving in the start that was shown, or else one that seems
    large. A change with a condition leads only where none without one does."""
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
    others = [it for it in helping if not it.patch]
    safe, single = (
        [it for it in others if not it.condition],
        [it for it in others if not it.combined],
    )
    best = patches or safe or single or helping
    return max(best or likely, key=_saved_share, default=None)


def lead_first(experiments: Sequence[Experiment], lead: Experiment | None) -> list[Experiment]:
    return sorted(experiments, key=lambda each: each is not lead)


def has_rival_patches(experiments: Sequence[Experiment]) -> bool:
    return sum(bool(PATCHED_FILE.search(each.apply)) for each in experiments) > 1


def is_worth_applying(experiment: Experiment) -> bool:
    """A combination's text repeats that of its parts, and the patch stands for all own code."""
    is_apart = experiment.in_patch is None or bool(experiment.condition)
    return experiment.verdict == "helps" and not experiment.combined and is_apart


def start_of(timed: Experiment | Workload) -> Saving:
    """That of the whole run, where the start was not told from the exit."""
    whole = Saving(timed.saved_ms or 0, timed.baseline_ms or 0, timed.low_ms, timed.high_ms)
    return timed.start or whole


def _saved_share(timed: Experiment | Workload) -> float:
    start = start_of(timed)
    return start.saved_ms / (start.baseline_ms or 1)


def _at_exit_ms(timed: Experiment | Workload) -> float:
    """What it saves there. Zero if that is not worth a word."""
    ms = timed.exit.saved_ms if timed.exit else 0
    shares = EXIT_FROM_RUN * (timed.baseline_ms or 0), EXIT_FROM_SAVING * abs(timed.saved_ms or 0)
    return ms if abs(ms) >= max(EXIT_FROM_MS, *shares) else 0


def _before_and_after(timed: Experiment | Workload) -> str:
    start, at_exit = start_of(timed), _at_exit_ms(timed)
    before, saved = start.baseline_ms, start.saved_ms
    exit_part = f"{duration(abs(at_exit))} {_less_or_more(at_exit)} to exit"
    if at_exit and abs(saved) < START_FROM * before:
        return f"{duration(before)} to start as before, but {exit_part}"
    # Something is always left, so rounding must not say 100%.
    part = share(abs(min(saved, 0.99 * before)), before)
    text = f"{duration(before)} before, {duration(before - saved)} after: {part} "
    text += _less_or_more(saved) + (" to start" if timed.start else "")
    return f"{text}, and {exit_part}" if at_exit else text


def _less_or_more(saved_ms: float) -> str:
    return "more" if saved_ms < 0 else "less"


def result_sentence(lead: Experiment | None) -> str:
    if not lead:
        return "No change was shown to help."
    if patch := lead.patch:
        size = f"+{patch.added_lines} -{patch.removed_lines} lines"
        means = f"a patch of {size} in {counted(len(patch.files), 'file')}"
    else:
        means = "the changes that help, together" if lead.combined else f"this: {lead.change}"
    return f"{_before_and_after(lead)}, {'on a condition, ' * bool(lead.condition)}with {means}."


def condition_of(experiment: Experiment) -> str:
    """Empty if it has none, or is not to be made anyway."""
    if not (experiment.condition and experiment.apply):
        return ""
    if experiment.verdict not in ("helps", "inconclusive"):
        return ""
    lead = (
        "Not in the patch, as it has a condition" if experiment.in_patch is False else "Condition"
    )
    return f"{lead}: {_with_short_paths(experiment.condition)}"


def doubt_about(lead: Experiment) -> str:
    """Empty for a saving that was shown."""
    if lead.verdict == "helps":
        return ""
    return f"That is from {counted(lead.pairs, 'pair')} of runs, too few or too noisy to be sure."


def remarks_on(
    lead: Experiment, experiments: Sequence[Experiment], shell: Shell = "sh"
) -> Iterator[str]:
    """They follow the result."""
    if lead.patch:
        yield _reach_of(lead.patch)
    if lead.defers_imports:
        yield f"{ONLY_IF_UNUSED}{'.' if lead.workloads else '; --also COMMAND times another run.'}"
    yield from workloads_of(lead, shell)
    for other in (it for it in experiments if it.verdict == "helps" and not it.in_patch):
        if _saved_share(other) >= _saved_share(lead) + LIKELY_FROM:
            how = " on a condition" if other.condition else ""
            yield f"More is possible{how}, see below: {_before_and_after(other)}."
            break


def workloads_of(experiment: Experiment, shell: Shell) -> Iterator[str]:
    """How each command of `--also` fares with it."""
    for workload in experiment.workloads:
        start = start_of(workload)
        if workload.verdict == "breaks":
            outcome = "breaks"
        elif not workload.pairs:
            outcome = "behaves the same, and was not timed"
        elif workload.verdict == "no-effect":
            outcome = f"no change from {duration(start.baseline_ms)}"
        elif workload.verdict == "inconclusive" and abs(_saved_share(workload)) < LIKELY_FROM:
            outcome = f"no clear change from {duration(start.baseline_ms)}"
        else:
            outcome = _before_and_after(workload)
            outcome += " (too noisy to be sure)" if workload.verdict == "inconclusive" else ""
        yield f"Also {command_line(workload.command, shell)}: {outcome}."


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
    if tools := patch.checked_by:
        names = " and ".join(filter(None, [", ".join(tools[:-1]), tools[-1]]))
        tests = f"It brings no new complaint from {names}. {tests}"
    return f"It runs on {runs}, and saves time on {saves}. {tests}"


def figures_of(experiment: Experiment) -> Iterator[str]:
    if experiment.saved_ms is not None and experiment.pairs:
        yield _measured(experiment)
    if experiment.at_most_ms is not None:
        yield f"It could save {duration(experiment.at_most_ms)} at most."


def _measured(experiment: Experiment) -> str:
    start = start_of(experiment)
    saved_ms, low, high = start.saved_ms, start.low_ms, start.high_ms
    sign = -1 if saved_ms < 0 else 1
    text = f"{'Costs' if sign < 0 else 'Saves'} {duration(abs(saved_ms))}"
    if low is not None and high is not None:
        text += " ({} to {})".format(*map(duration, sorted([sign * low, sign * high])))
    if whole := start.baseline_ms:
        of_what = f"the {duration(whole)} start" if experiment.start else duration(whole)
        text += f", {share(abs(saved_ms), whole)} of {of_what}"
    at_exit, mb = _at_exit_ms(experiment), experiment.saved_mb or 0
    parts = [(at_exit, f"{duration(abs(at_exit))} at exit")] if at_exit else []
    parts += [(mb, f"{megabytes(abs(mb))} of memory")] if abs(mb) >= NOTABLE_SAVING_MB else []
    text += "".join(f", and {part}" for saved, part in parts if sign * saved > 0)
    if against := [part for saved, part in parts if sign * saved < 0]:
        text += f", but {'saves' if sign < 0 else 'costs'} {' and '.join(against)}"
    return f"{text}, in {counted(experiment.pairs, 'pair')} of runs."


def warnings_of(experiment: Experiment) -> list[str]:
    return list(map(_with_short_paths, experiment.warnings))


def _with_short_paths(text: str) -> str:
    return SOURCE_FILE.sub(lambda match: short_path(os.path.normpath(match[0])), text)
