"""Runs the rules in order of precedence, so that no time is reported twice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from importdiag.analysis.case import Case, Claim, is_worth_showing
from importdiag.analysis.known_packages import add_known_advice
from importdiag.analysis.ledger.timeline import Slice
from importdiag.analysis.pooling import pooled
from importdiag.analysis.rules import (
    cold_cache,
    cpu_contention,
    fs_walk,
    gc,
    hang,
    heavy_import,
    link,
    many_modules,
    native_call,
    native_constructor,
    network,
    no_bytecode,
    python_hotspot,
    search_path,
    shutdown,
    site_hook,
    slow_filesystem,
    subprocess,
    trace_hook,
    wait,
)
from importdiag.model.report import Finding

Rule = Callable[[Case], Iterable[Claim]]

RULES: Sequence[Rule] = (
    # The setting that caused the work.
    trace_hook.find, site_hook.find, search_path.find, no_bytecode.find,
    # What the work was.
    fs_walk.find, subprocess.find, network.find, slow_filesystem.find, cold_cache.find, wait.find,
    cpu_contention.find, gc.find,
    # Where it ran.
    native_constructor.find, link.find, native_call.find, python_hotspot.find, shutdown.find,
    # Whatever is left of a dependency, and then of any package.
    heavy_import.find, many_modules.find,
)  # fmt: skip
MOST_MINOR = 200


class Findings(NamedTuple):
    shown: list[Finding]
    minor: list[Finding]


def diagnose(case: Case) -> Findings:
    stuck = hang.stuck_slices(case)
    if not stuck:
        return _apply_rules(case, case.timeline)
    # What the other rules make of that time says what the hang consists of.
    cause = next(iter(_apply_rules(case, stuck).shown), None)
    shown, minor = _apply_rules(case, case.timeline[: len(case.timeline) - len(stuck)])
    return Findings(_ranked([hang.describe(case, stuck, cause), *shown]), minor)


def _apply_rules(case: Case, slices: Sequence[Slice]) -> Findings:
    case = replace(case, unclaimed=slices)
    shown: list[Finding] = []
    minor: list[Finding] = []
    for rule in RULES:
        large: list[Claim] = []
        small: list[Claim] = []
        for claim in rule(case):
            add_known_advice(claim.finding)
            (large if is_worth_showing(claim.finding.ms, case.wall_ms) else small).append(claim)
        if pool := pooled(case, small):
            large.append(pool)
        shown += (claim.finding for claim in large)
        minor += (claim.finding for claim in small)
        if claimed := {each for claim in large for each in claim.slices}:
            case.unclaimed = [each for each in case.unclaimed if each not in claimed]
    return Findings(_ranked(shown), _ranked(minor)[:MOST_MINOR])


def _ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.ms)
