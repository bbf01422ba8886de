"""Measures one target in two environments, in turn, so that the machine's drift falls on both."""

from __future__ import annotations

import os
import shutil
import time
from dataclasses import replace
from functools import partial

from importdiag.capture.launch.interpreter import path_with
from importdiag.diff.comparing import compare, own_wall_ms, paired_total
from importdiag.diff.comparison import Comparison
from importdiag.measuring import measure
from importdiag.model.errors import UsageError
from importdiag.model.paths import is_python_program
from importdiag.model.report import Report
from importdiag.model.target import Settings, Target
from importdiag.output.focus import view_of
from importdiag.output.text import STATUS_WORDS, error_line
from importdiag.timing.interleaving import run_pair
from importdiag.timing.leftovers import seeing_off
from importdiag.timing.paired import fewest_pairs

MOST_PAIRS = 20
# No pair is begun after the first of these once there are enough to judge by, or after the second.
USUAL_S, LONGEST_S = 20, 120

Pair = tuple[Report, Report]


def compare_environments(
    target: Target, settings: Settings, pythons: tuple[str, str], count: int | None
) -> Comparison:
    """`count` is the number of pairs, if the user has set it. Ctrl-C ends the series early."""
    _require_command_in_both(target, pythons)
    old, new = (partial(_run, target, replace(settings, python=python)) for python in pythons)
    began, pairs = time.monotonic(), [run_pair(old, new)]
    _require_two_interpreters(pairs[0], pythons)
    was_interrupted = False
    try:
        while _has_succeeded(pairs[-1]) and _wants_more(pairs[1:], count, time.monotonic() - began):
            pairs.append(run_pair(old, new))
    except KeyboardInterrupt:
        was_interrupted = True
    # The first pair fills the caches, and a new environment may have no bytecode yet.
    counted = (pairs[1:] or pairs) if _has_succeeded(pairs[-1]) else pairs[-1:]
    comparison = _compared(counted)
    comparison.was_interrupted = was_interrupted
    for side, report in zip(("old", "new"), counted[-1], strict=True):
        if report.status != "ok":
            why = error_line(report) or f"It {STATUS_WORDS[report.status]}."
            comparison.notes.insert(0, f"In the {side} environment: {why}")
    return comparison


def _run(target: Target, settings: Settings) -> Report:
    with seeing_off(settings) as marked:
        report = measure(target, marked)
    if report.status == "interrupted":
        raise KeyboardInterrupt
    return report


def _has_succeeded(pair: Pair) -> bool:
    return all(report.status == "ok" for report in pair)


def _wants_more(pairs: list[Pair], count: int | None, spent_s: float) -> bool:
    if count is not None:
        return len(pairs) < count
    if len(pairs) < fewest_pairs():
        return spent_s < LONGEST_S
    change = paired_total(pairs)
    return change.low <= 0 <= change.high and len(pairs) < MOST_PAIRS and spent_s < USUAL_S


def _compared(pairs: list[Pair]) -> Comparison:
    """Behind a launcher, the program is the process that the screen would describe."""
    is_launched = all(it.focused is not it.main for pair in pairs for it in pair)
    parts = [(_program_of(a), _program_of(b)) for a, b in pairs] if is_launched else pairs
    old, new = (sorted(side, key=own_wall_ms) for side in zip(*parts, strict=True))
    middle = (len(pairs) - 1) // 2
    comparison = compare(old[middle], new[middle], parts)
    if is_launched:
        comparison.notes.append(f"The times are those of {new[middle].main.role}.")
    return comparison


def _program_of(report: Report) -> Report:
    return view_of(report, report.focused)


def _require_command_in_both(target: Target, pythons: tuple[str, str]) -> None:
    """Else it would be taken from PATH, and be of a third environment."""
    if target.command and not is_python_program(name := target.command[0]):
        lacking = [it for it in pythons if not shutil.which(name, path=path_with(it, []))]
        if len(lacking) == 1:
            raise UsageError(
                f"{name} is in only one of the environments: {os.path.dirname(lacking[0])} lacks it"
            )


def _require_two_interpreters(pair: Pair, pythons: tuple[str, str]) -> None:
    old, new = (report.python.path for report in pair)
    if (
        old
        and old == new
        and pythons[0] != pythons[1]
        and pair[0].target
        and pair[0].target.command
    ):
        raise UsageError(
            f"both sides ran {old}, so the command takes no notice of the environment. "
            "Name a program of the environments without its folder, as `python` or `mytool`"
        )
