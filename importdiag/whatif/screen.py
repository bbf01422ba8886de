"""The experiments of `whatif`, for a terminal."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from rich.text import Text

from importdiag.model.paths import is_installed
from importdiag.model.report import Experiment, Patch, Report
from importdiag.model.shell import Shell, command_line
from importdiag.model.units import counted, duration, share
from importdiag.output.memory import and_memory
from importdiag.output.terminal.report import report_lines
from importdiag.output.terminal.screen import line, wrapped
from importdiag.output.text import headline_of, short_path

INDENT = "   "
APPLY_ROWS, MOST_UNTIMED = 30, 3
VERDICT_STYLES = {"helps": "bold green", "hurts": "bold red", "breaks": "bold red"}
# An unproven saving of this share of the run still heads the screen.
LIKELY_FROM = 0.1
UNPASTABLE = re.compile("[\t\r\ufeff\ufffd]| \n")
# For the shells of Windows, a patch is written as comments.
PATCHED_FILE = re.compile(r'(?m)^(?:# |rem )?\+\+\+ "?b/(.*?)"?$')
SOURCE_FILE = re.compile(r"(?<![^\s(])(?:/|[A-Za-z]:\\)\S+\.py\b")


def whatif_lines(report: Report, width: int, everything: bool) -> list[Text]:
    """With nothing tried, the diagnosis is all that there is to show."""
    if not report.experiments:
        return report_lines(report, width, everything)
    lines = [
        line((headline_of(report), "bold"), "  ", (f"Python {report.python.version}", "dim")),
        *experiment_lines(report, width, everything),
    ]
    for note in report.notes:
        lines += wrapped(f"Note: {note}", width, style="yellow")
    return lines if report.notes else lines[:-1]


def experiment_lines(report: Report, width: int, everything: bool = False) -> list[Text]:
    """Ends in a blank line, unless there are no experiments."""
    if not report.experiments:
        return []
    lead = _leading(report.experiments)
    lines = [*_result(report, lead, width, everything), line()]
    folded = [] if everything else [it for it in report.experiments if it.at_most_ms][MOST_UNTIMED:]
    for experiment in (each for each in report.experiments if each not in folded):
        is_written = experiment.patch and experiment.patch.written_to
        is_shown_above = experiment is lead and not (everything and is_written)
        lines += [*_experiment(experiment, width, everything, is_shown_above), line()]
    if folded:
        titles = "; ".join(each.change for each in folded[:MOST_UNTIMED])
        titles += f"; and {len(rest)} more" if (rest := folded[MOST_UNTIMED:]) else ""
        lines += [
            *wrapped(f"Not timed either (--all says why): {titles}.", width, style="dim"),
            line(),
        ]
    return lines


def _leading(experiments: Sequence[Experiment]) -> Experiment | None:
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


def _saved_share(experiment: Experiment) -> float:
    return (experiment.saved_ms or 0) / (experiment.baseline_ms or 1)


def _before_and_after(experiment: Experiment) -> str:
    before, saved = experiment.baseline_ms or 0, experiment.saved_ms or 0
    # Something is always left, so rounding must not say 100%.
    part = share(min(saved, 0.99 * before), before)
    return f"{duration(before)} before, {duration(before - saved)} after: {part} less"


def _result(
    report: Report, lead: Experiment | None, width: int, everything: bool
) -> Iterator[Text]:
    if not lead:
        yield from wrapped("No change was shown to help.", width, style="bold")
        return
    patch = lead.patch
    if patch:
        size = f"+{patch.added_lines} -{patch.removed_lines} lines"
        means = f"a patch of {size} in {counted(len(patch.files), 'file')}"
    else:
        means = "the changes that help, together" if lead.combined else f"this: {lead.change}"
    yield from wrapped(f"{_before_and_after(lead)}, with {means}.", width, style="bold")
    if lead.verdict != "helps":
        pairs = counted(lead.pairs, "pair")
        yield from wrapped(f"That is from {pairs} of runs, too few or too noisy to be sure.", width)
    if patch and patch.written_to:
        yield line((_apply_command(patch, patch.written_to, report.shell), "cyan"))
    elif patch and not (everything or _fits(lead.apply)):
        yield from wrapped("To apply it, run whatif again with --patch FILE, then:", width)
        yield line((_apply_command(patch, "FILE", report.shell), "cyan"))
    else:
        yield from _to_paste(lead.apply, width, everything)
    if patch:
        yield from wrapped(_reach_of(patch), width)
    for other in (it for it in report.experiments if it.verdict == "helps" and not it.in_patch):
        if _saved_share(other) >= _saved_share(lead) + LIKELY_FROM:
            yield from wrapped(f"More is possible, see below: {_before_and_after(other)}.", width)
            break


def _apply_command(patch: Patch, file: str, shell: Shell) -> str:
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


def _experiment(
    experiment: Experiment, width: int, everything: bool, is_shown_above: bool
) -> Iterator[Text]:
    label = f"{experiment.verdict:<14}"
    first, *rest = wrapped(experiment.change, width - len(label), style="bold") or [line()]
    yield line((label, VERDICT_STYLES.get(experiment.verdict, "yellow")), first)
    yield from (line(" " * len(label), row) for row in rest)
    if experiment.saved_ms is not None and experiment.pairs:
        yield from wrapped(_figures(experiment, experiment.saved_ms), width, INDENT)
    if experiment.at_most_ms is not None:
        yield from wrapped(
            f"It could save {duration(experiment.at_most_ms)} at most.", width, INDENT
        )
    if experiment.error:
        yield from wrapped(experiment.error, width, INDENT, "red")
    is_detailed = everything or is_shown_above or experiment.verdict == "helps"
    for warning in experiment.warnings if is_detailed or not experiment.pairs else ():
        shown = SOURCE_FILE.sub(lambda match: short_path(os.path.normpath(match[0])), warning)
        yield from wrapped(shown, width, INDENT, "dim")
    # A combination's text repeats that of its parts, and the patch stands for all own code.
    is_wanted = everything or (
        is_detailed and not experiment.combined and experiment.in_patch is None
    )
    if experiment.apply and is_wanted and not is_shown_above:
        yield from _to_paste(experiment.apply, width, everything, INDENT)


def _fits(text: str) -> bool:
    return text.count("\n") < APPLY_ROWS and not UNPASTABLE.search(text)


def _to_paste(text: str, width: int, everything: bool, indent: str = "") -> Iterator[Text]:
    rows = text.split("\n")
    if UNPASTABLE.search(text):
        remark = "A terminal would change the text to paste: take it from --json, or use --patch."
        yield from wrapped(remark, width, indent)
    elif not (everything or _fits(text)):
        files = PATCHED_FILE.findall(text)
        where = f", for {', '.join(files)}" if files else ""
        yield from wrapped(
            f"--all and --json have the {len(rows)} lines to paste{where}.", width, indent
        )
    else:
        # Neither indented nor wrapped, so that it can be pasted.
        yield from (line((row, "cyan")) for row in rows)


def _figures(experiment: Experiment, saved_ms: float) -> str:
    low, high, sign = experiment.low_ms, experiment.high_ms, -1 if saved_ms < 0 else 1
    text = f"{'Costs' if sign < 0 else 'Saves'} {duration(abs(saved_ms))}"
    if low is not None and high is not None:
        text += " ({} to {})".format(*map(duration, sorted([sign * low, sign * high])))
    if experiment.baseline_ms:
        whole = experiment.baseline_ms
        text += f", {share(abs(saved_ms), whole)} of {duration(whole)}"
    text += and_memory(experiment.saved_mb, saved_ms)
    return f"{text}, in {counted(experiment.pairs, 'pair')} of runs."
