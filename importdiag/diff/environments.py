"""Measures one target in two environments, in turn, so that the machine's drift falls on both."""

from __future__ import annotations

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import median

from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.capture.host.small_files import read_text
from importdiag.capture.launch.interpreter import is_python_environment
from importdiag.diff.comparing import compare, own_wall_ms, paired_total
from importdiag.diff.comparison import Comparison
from importdiag.measuring import measure
from importdiag.model.errors import UsageError
from importdiag.model.paths import environment_of
from importdiag.model.report import Process, Report
from importdiag.model.target import Settings, Target
from importdiag.output.focus import view_of
from importdiag.output.text import STATUS_WORDS, error_line
from importdiag.timing.interleaving import run_pair, wants_another_pair
from importdiag.timing.leftovers import seeing_off

Pair = tuple[Report, Report]
# A role, and how many processes had it before.
Role = tuple[str, int]


def compare_environments(
    target: Target, settings: Settings, pythons: tuple[str, str], count: int | None
) -> Comparison:
    """`count` is the number of pairs, if the user has set it. Ctrl-C ends the series early."""
    old, new = (partial(_run, target, replace(settings, python=python)) for python in pythons)
    began, pairs = time.monotonic(), [run_pair(old, new)]
    for report, python in zip(pairs[0], pythons, strict=True):
        _require_own_interpreter(report, python)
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
    return wants_another_pair(len(pairs), lambda: paired_total(pairs).excludes_zero, spent_s)


def _compared(pairs: list[Pair]) -> Comparison:
    """Of several Pythons, the one whose own work changed most is described."""
    sides = [(_by_role(old), _by_role(new)) for old, new in pairs]
    in_all = [role for role in sides[0][0] if all(role in it for pair in sides for it in pair)]

    def change_in(role: Role) -> float:
        return abs(median(_work_ms(new[role]) - _work_ms(old[role]) for old, new in sides))

    role = max(in_all, key=change_in)
    parts = [
        (view_of(old, before[role]), view_of(new, after[role]))
        for (old, new), (before, after) in zip(pairs, sides, strict=True)
    ]
    olds, news = (sorted(side, key=own_wall_ms) for side in zip(*parts, strict=True))
    middle = (len(pairs) - 1) // 2
    comparison = compare(olds[middle], news[middle], parts)
    if any(it.processes[1:] for it in pairs[0]):
        comparison.notes.append(f"The total is the whole command's. The rest is of {role[0]}.")
    return comparison


def _by_role(report: Report) -> dict[Role, Process]:
    seen: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return {(it.role, next(seen[it.role])): it for it in report.processes}


def _work_ms(process: Process) -> float:
    """A wait for a child only repeats what changed in that, and a helper's lasts as long as it."""
    if process.role_kind in HELPER_KINDS:
        return 0
    return own_wall_ms(process) - sum(child.ms for child in process.awaited)


def _require_own_interpreter(report: Report, python: str) -> None:
    """A command that an environment lacks is taken from PATH, and may be of a third one."""
    ran = report.python.path
    # A shim's real interpreter is not known.
    if not (ran and report.target and report.target.command) or read_text(python, 2) == "#!":
        return
    prefixes = [environment_of(it) for it in (ran, python)]
    paths = prefixes if any(map(is_python_environment, prefixes)) else [ran, python]
    if os.path.realpath(paths[0]) != os.path.realpath(paths[1]):
        raise UsageError(
            f"the command ran {ran}, and not {python}. Name a program that both environments "
            "have, without its folder, as `python` or `mytool`"
        )
