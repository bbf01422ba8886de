"""Diagnoses a target, then has changes to it tried."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import field, replace
from typing import NamedTuple

from importdiag.capture.launch.signals import catching_signals
from importdiag.capture.launch.workspace import plain_environment, workspace
from importdiag.fixes.by_hand import fixes_by_hand
from importdiag.fixes.change import Change
from importdiag.fixes.collector import pause_collector
from importdiag.fixes.deferring.by_module import ModuleDeferrals
from importdiag.fixes.deferring.unused import UnusedDeferral
from importdiag.fixes.optional.packages import without_optional_packages
from importdiag.fixes.project import project_of
from importdiag.fixes.slow_calls import rewritten_calls
from importdiag.fixes.surroundings import changes_around, set_variables
from importdiag.measuring import measure
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError
from importdiag.model.recording import Measurement, Recording
from importdiag.model.report import Mechanism, Report
from importdiag.model.target import Settings, Target
from importdiag.timing.leftovers import seeing_off
from importdiag.whatif.bench import Bench
from importdiag.whatif.checks import Checks
from importdiag.whatif.containing import contain_and_rehearse
from importdiag.whatif.linting.review import Reviewer
from importdiag.whatif.narrowing import PLANNING_SHARE
from importdiag.whatif.results import OUT_OF_TIME, headlined, why_no_patch, write_up
from importdiag.whatif.runs import Budget, Runs, Stopped
from importdiag.whatif.safety import Safety
from importdiag.whatif.surveying import planner_from
from importdiag.whatif.trial import least_saving_ms
from importdiag.whatif.variant import NO_WRITING, without_cache_writes
from importdiag.whatif.verifying import Verifier
from importdiag.whatif.workloads import Also, Workload


@dataclass(frozen=True)
class Wishes:
    budget_s: float
    deferred: Sequence[str] = field(default_factory=list)
    variables: Sequence[tuple[str, str]] = field(default_factory=list)
    pythons: Sequence[str] = field(default_factory=list)
    # Whether to try the fixes that the diagnosis suggests too.
    suggests: bool = True
    # A shell command that every change to own code must pass.
    verify: str | None = None
    # Further commands, which must behave the same with every change.
    also: Sequence[Also] = field(default_factory=list)
    # Whether the patch is to be written, even if own code has no checkout.
    wants_patch: bool = False
    # It is given the recording of the diagnosis.
    on_recording: Callable[[Recording], None] | None = None


class Outcome(NamedTuple):
    # The diagnosis, with its experiments.
    report: Report
    patch: bytes = b""
    # Why it is empty, if it is.
    why_no_patch: str = "nothing was tried"


def experiment(
    target: Target, settings: Settings, wishes: Wishes, on_step: Callable[[str, float], None]
) -> Outcome:
    """`on_step` is given what is being done, and the seconds of the budget that are spent."""
    deadline = time.monotonic() + wishes.budget_s
    budget = Budget(deadline)

    def tell(doing: str) -> None:
        on_step(doing, wishes.budget_s - max(0, budget.counted_left_s()))

    tell("diagnosing")
    report, recording = _diagnose(target, settings, wishes.budget_s, wishes.on_recording)
    if report.status != "ok":
        return Outcome(report)
    project = project_of(report, recording)
    with catching_signals() as caught, workspace() as folder:
        runs, bench = Runs(report, target, settings, folder, caught, deadline, project.files), None
        budget = runs.budget
        with suppress(Stopped):
            tell("verifying the unchanged code" if wishes.verify else "listing its imports")
            verifier = Verifier(wishes.verify, project, runs) if wishes.verify else None
            tell("listing its imports")
            contain_and_rehearse(runs, project, recording, project.files)
            runs.time_the_usual()
            workloads = []
            for also in wishes.also:
                tell(f"running {also.name}")
                workloads.append(Workload(also, runs, project.root))
            tell("looking for fixes")
            planner = planner_from(runs, project)
            safety = Safety(runs, planner, workloads)
            checks = Checks(runs, safety, Reviewer(project, runs), verifier, tell)
            bench = Bench(runs, planner, safety, checks, tell)
            _offer(bench, wishes)
            bench.try_everything()
            for trial in headlined(bench) if workloads else ():
                bench.time_workloads(trial)
        patch = write_up(bench) if bench else b""
    if runs.budget.has_run_out and (not bench or bench.is_undecided):
        report.notes.append("The time ran out. A larger --budget would settle more.")
    if bench:
        return Outcome(report, patch, why_no_patch(bench))
    return Outcome(report, b"", OUT_OF_TIME) if budget.has_run_out else Outcome(report)


def _diagnose(
    target: Target,
    settings: Settings,
    budget_s: float,
    on_recording: Callable[[Recording], None] | None,
) -> tuple[Report, Recording]:
    diagnosing = replace(
        settings,
        streams="discard",
        syscalls="off",
        timeout=min(settings.timeout or budget_s, budget_s),
        environment={**settings.environment, NO_WRITING: "1"},
    )
    kept: list[Measurement] = []
    runnable = replace(target, command=without_cache_writes(target.command))
    with seeing_off(diagnosing) as marked:
        report = measure(runnable, marked, keep=kept.append, mask=on_recording)
    report.target = target
    may_write = not plain_environment(settings.environment).get(NO_WRITING)
    uncached = (each for each in report.findings if each.kind == "no-bytecode")
    if report.status != "ok":
        is_budget = report.status == "timeout" and diagnosing.timeout != settings.timeout
        hint = " Raise --budget, or use --until-ok for a server." if is_budget else ""
        report.notes.append(f"Nothing was tried, as the unchanged target did not succeed.{hint}")
    elif report.unmatched_own:
        raise UsageError("; ".join(report.unmatched_own))
    elif may_write and any(finding.mechanism != Mechanism.SCRIPT for finding in uncached):
        report.notes.append(
            f"whatif sets {NO_WRITING} to leave your caches alone, so every run compiled the "
            "modules that have no bytecode yet. For the times of a later start, run the target "
            "once first."
        )
    return report, kept[0].described


def _offer(bench: Bench, wishes: Wishes) -> None:
    planner = bench.planner
    report, deferrals = bench.runs.report, ModuleDeferrals(planner)
    changes = list(_asked_for(wishes, report, deferrals))
    if wishes.suggests:
        unused, least_ms = UnusedDeferral(planner), least_saving_ms(report.wall_ms)
        together, covered = unused.plan(bench.runs.allowance(PLANNING_SHARE)), set[str]()
        if together.expected_ms >= least_ms:
            bench.offer_unused(unused, together)
            covered = planner.graph.avoided(set(together.bindings))
        changes += unused.worth_naming(least_ms)
        rewritten = list(rewritten_calls(planner, report.wall_ms - planner.graph.ms_of(covered)))
        places = {place for _, its_places in rewritten for place in its_places}
        named = {it for change in changes if change.obstacle for it in change.bindings}
        environment = plain_environment(bench.runs.settings.environment)
        changes += [
            *changes_around(report, environment),
            *without_optional_packages(planner, bench.runs.python, environment),
            *pause_collector(report, planner),
            *(change for change, _ in rewritten),
            *deferrals.suggestions(covered, named),
            *fixes_by_hand(planner.project.process, places, covered),
        ]
    bench.offer(changes, wishes.wants_patch)
    if not bench.trials:
        report.notes.append(
            "There is no fix to try. --defer, --env and --other-python try your own."
        )


def _asked_for(wishes: Wishes, report: Report, deferrals: ModuleDeferrals) -> Iterator[Change]:
    """They are expected to save everything, so that they are tried first."""
    whole = report.wall_ms
    for module in wishes.deferred:
        change = deferrals.of([module])
        yield change if change.obstacle else replace(change, expected_ms=whole)
    for name, value in wishes.variables:
        yield set_variables({name: value}, whole)
    # Were only the other side given bytecode, that would pass for the interpreter's gain.
    has_bytecode = not any(each.kind == "no-bytecode" for each in report.findings)
    for python in wishes.pythons:
        yield Change(f"run with {python}", whole, python=python, warms_up=has_bytecode)
