"""Runs the rules in order of precedence, so that no time is reported twice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

from importdiag.analysis.advice.advising import advise
from importdiag.analysis.case import Case, Claim
from importdiag.analysis.labels import hang
from importdiag.analysis.pooling import joined_by_line, pooled
from importdiag.analysis.timeline.slices import Slice
from importdiag.model.kinds import KINDS, is_worth_showing, kind_named
from importdiag.model.report import Finding, Process


def _rule(module: str) -> Callable[[Any], Any]:
    find: Callable[[Any], Any] = import_module(f"importdiag.analysis.labels.{module}").find
    return find


RULES: Sequence[Callable[[Case], Iterable[Claim]]] = (
    *(_rule(kind.rule) for kind in KINDS if kind.scope == "process"),
    *(_rule(kind.last_rule) for kind in KINDS if kind.last_rule),
)
RULES_ACROSS_PROCESSES: Sequence[Callable[[Sequence[Process]], Iterable[Finding]]] = tuple(
    _rule(kind.rule) for kind in KINDS if kind.scope == "all-processes"
)
MOST_MINOR = 200


class Findings(NamedTuple):
    shown: list[Finding]
    minor: list[Finding]


def diagnose(case: Case) -> Findings:
    stuck = hang.stuck_slices(case)
    if not stuck:
        return _apply_rules(case, case.timeline)
    # What the other rules make of that time says what the hang consists of.
    causes = _apply_rules(case, stuck).shown
    # A busy machine only slows the work that does not end.
    cause = min(causes, key=lambda finding: finding.kind == "cpu-contention", default=None)
    hung = hang.describe(case, stuck, cause)
    if hung.finding.fix_in is None:
        advise(case, hung, is_shown=True)
    shown, minor = _apply_rules(case, case.timeline[: len(case.timeline) - len(stuck)])
    return Findings(_ranked([hung.finding, *shown]), minor)


def findings_of_run(processes: Sequence[Process]) -> list[Finding]:
    """The main process's own, and those that are about all the processes together."""
    across = (finding for rule in RULES_ACROSS_PROCESSES for finding in rule(processes))
    return _ranked([*processes[0].findings, *across])


def _apply_rules(case: Case, slices: Sequence[Slice]) -> Findings:
    case = replace(case, unclaimed=slices, claimed={})
    shown: list[Finding] = []
    minor: list[Finding] = []
    for rule in RULES:
        large: list[Claim] = []
        small: list[Claim] = []
        claims, parts = joined_by_line(case, list(rule(case)))
        for claim in claims:
            (large if is_worth_showing(claim.finding.ms, case.wall_ms) else small).append(claim)
        if pool := pooled(case, small):
            large.append(pool)
        for claims, findings in ((large, shown), ([*small, *parts], minor)):
            for claim in claims:
                advise(case, claim, is_shown=findings is shown)
                findings.append(claim.finding)
        for number, claim in enumerate(large, len(shown) - len(large)):
            case.claimed.update(dict.fromkeys(claim.slices, number))
        if large:
            case.unclaimed = [each for each in case.unclaimed if each not in case.claimed]
    return Findings(_ranked(shown), _worth_keeping(_ranked(minor)))


def _worth_keeping(minor: Sequence[Finding]) -> list[Finding]:
    """The costliest, and all that a budget must see however short they are."""
    return [
        finding
        for position, finding in enumerate(minor)
        if position < MOST_MINOR
        or kind_named(finding.kind).at_any_duration
        or finding.kind == "wait"
    ]


def _ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.ms)
