"""Diagnoses a target, then times changes to it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from importdiag.capture.launch.plan import importing_at_once, plain_arguments
from importdiag.capture.launch.signals import CaughtSignals, catching_signals
from importdiag.capture.launch.workspace import plain_environment, workspace
from importdiag.fixes.applying import apply_text, combinable, combined
from importdiag.fixes.change import Change
from importdiag.fixes.collector import pause_collector
from importdiag.fixes.deferral import Deferrals, still_imported
from importdiag.fixes.source import Sources
from importdiag.fixes.surroundings import changes_around, set_variables
from importdiag.measuring import measure
from importdiag.model.report import Experiment, Mechanism, Report
from importdiag.model.target import Settings, Target
from importdiag.model.units import duration
from importdiag.timing.interleaving import run_pair
from importdiag.timing.paired import fewest_pairs
from importdiag.timing.timed_run import Timing
from importdiag.whatif.trial import Trial, next_trial, trials_of
from importdiag.whatif.variant import NO_WRITING, Variant, without_cache_writes

log = logging.getLogger(__name__)

# Without --timeout, a run that takes this many times the usual, and this much more, has hung.
HUNG_FACTOR, HUNG_EXTRA_S = 10, 20
VERDICT_ORDER = ("helps", "inconclusive", "hurts", "breaks", "no-effect")


@dataclass(frozen=True)
class Wishes:
    budget_s: float
    deferred: Sequence[str] = field(default_factory=list)
    variables: Sequence[tuple[str, str]] = field(default_factory=list)
    pythons: Sequence[str] = field(default_factory=list)
    # Whether to try the fixes that the diagnosis suggests too.
    suggests: bool = True


def experiment(
    target: Target, settings: Settings, wishes: Wishes, tell: Callable[[str], None]
) -> Report:
    """Returns the diagnosis with its experiments. `tell` is given what is being done."""
    deadline = time.monotonic() + wishes.budget_s
    runnable = replace(target, command=without_cache_writes(target.command))
    tell("diagnosing")
    diagnosing = replace(
        settings,
        streams="discard",
        syscalls="off",
        timeout=min(settings.timeout or wishes.budget_s, wishes.budget_s),
        environment={**settings.environment, NO_WRITING: "1"},
    )
    report = measure(runnable, diagnosing)
    report.target = target
    if report.status != "ok":
        is_budget = report.status == "timeout" and diagnosing.timeout != settings.timeout
        hint = " Raise --budget, or use --until for a server." if is_budget else ""
        report.notes.append(f"Nothing was tried, as the unchanged target did not succeed.{hint}")
        return report
    may_write = not plain_environment(settings.environment).get(NO_WRITING)
    uncached = (each for each in report.findings if each.kind == "no-bytecode")
    if may_write and any(finding.mechanism != Mechanism.SCRIPT for finding in uncached):
        report.notes.append(
            f"whatif sets {NO_WRITING} to leave your caches alone, so every run compiled the "
            "modules that have no bytecode yet. For the times of a later start, run the target "
            "once first."
        )
    with catching_signals() as caught, workspace() as folder:
        arguments = plain_arguments(runnable, settings)
        bench = _Bench(report, arguments, settings, folder, caught, deadline, tell)
        with suppress(_Stopped):
            bench.try_everything(wishes)
        bench.write_up()
    return report


class _Stopped(Exception):
    """No more runs can be made. What is known so far is still reported."""


class _Broken(Exception):
    """The changed target failed, which has settled its trial."""


@dataclass
class _Bench:
    report: Report
    arguments: list[str]
    settings: Settings
    folder: Path
    caught: CaughtSignals
    deadline: float
    tell: Callable[[str], None]

    def __post_init__(self) -> None:
        self.sources = Sources()
        self.variants: dict[int, Variant] = {}
        self.trials: list[Trial] = []
        self.together: Trial | None = None
        self.usual_s = self.report.wall_ms / 1000
        self.is_out_of_time = False
        self.baseline = Variant(Change(), {}, self.arguments, self.settings, self.folder / "plain")

    def try_everything(self, wishes: Wishes) -> None:
        self.tell("listing its imports")
        self._run_baseline(self.baseline.rehearse)
        self.tell("looking for fixes")
        deferrals = Deferrals(self.report, self.baseline.requests(), self.sources)
        changes: dict[str, Change] = {}
        for change in self._changes(wishes, deferrals):
            changes.setdefault(change.title, change)
        self.trials = trials_of(list(changes.values()), self._left_s() / (2 * self.usual_s))
        if not self.trials:
            self.report.notes.append(
                "There is no fix to try. --defer, --env and --other-python try your own."
            )

        while (trial := next_trial(self.trials)) and self._left_s() > self._needed_s():
            self._advance(trial)
        self.is_out_of_time = trial is not None
        if len(helping := self._helping()) > 1:
            self.together = Trial(combined(helping, deferrals))
            while self.together.is_open and self._left_s() > 2 * self.usual_s:
                self._advance(self.together)
            self.is_out_of_time |= self.together.is_open

    def _changes(self, wishes: Wishes, deferrals: Deferrals) -> Iterator[Change]:
        # The user's own are expected to save everything, so that they are tried first.
        whole = self.report.wall_ms
        for module in wishes.deferred:
            yield replace(deferrals.of([module]), expected_ms=whole)
        for name, value in wishes.variables:
            yield set_variables({name: value}, whole)
        # Were only the other side given bytecode, that would pass for the interpreter's gain.
        has_bytecode = not any(each.kind == "no-bytecode" for each in self.report.findings)
        for python in wishes.pythons:
            yield Change(f"run with {python}", whole, python=python, warms_up=has_bytecode)
        if wishes.suggests:
            yield from changes_around(self.report, plain_environment(self.settings.environment))
            yield from pause_collector(self.report, self.sources)
            yield from deferrals.suggestions()

    def _helping(self) -> list[Change]:
        best_first = sorted(self.trials, key=lambda trial: -trial.saved_ms)
        return combinable([trial.change for trial in best_first if trial.verdict == "helps"])

    def _left_s(self) -> float:
        return self.deadline - time.monotonic()

    def _needed_s(self) -> float:
        """For one more pair, and for the combination once there is one to try."""
        pairs = 1 + (fewest_pairs() + 2 if len(self._helping()) > 1 else 0)
        return 2 * self.usual_s * pairs

    def _advance(self, trial: Trial) -> None:
        with suppress(_Broken):
            if variant := self.variants.get(id(trial)):
                so_far = f", saves {duration(trial.saved_ms)} so far" if trial.pairs else ""
                self.tell(f"pair {trial.pairs + 1}{so_far}: {trial.change.title}")
                self._run_pair(trial, variant)
            else:
                self.tell(f"preparing: {trial.change.title}")
                self._prepare(trial)

    def _prepare(self, trial: Trial) -> None:
        change, home = trial.change, self.folder / f"variant{len(self.variants)}"
        edited = self.sources.edited(change.edits)
        if change.statement and self.report.target:
            statement = importing_at_once(change.statement, self.report.target, self.settings)
            change = replace(change, statement=statement)
        variant = Variant(change, edited, self.arguments, self.settings, home)
        self.variants[id(trial)] = variant
        self._run_changed(trial, variant.rehearse)
        if reason := variant.why_not_applied():
            trial.settled = "inconclusive", f"Not timed: {reason}."
        elif reason := still_imported(change, variant.requests()):
            trial.settled = "no-effect", f"Not timed: {reason}."
        elif failure := self._failure_on_first_use(variant):
            trial.settled = "breaks", f"on first use, {failure.error}"
            trial.error_type = failure.error_type

    def _failure_on_first_use(self, variant: Variant) -> Timing | None:
        """A later import comes in another order, which a cycle of imports may not survive."""
        served = [each for each in variant.change.served if each[0] != "__main__"]

        def use_in(side: Variant) -> Timing:
            return self._run(partial(side.use_attributes, served, self.report))

        if served and (use := use_in(variant)).error and not use_in(self.baseline).error:
            return use
        return None

    def _run_pair(self, trial: Trial, variant: Variant) -> None:
        plain_ms, changed_ms = run_pair(
            lambda: self._run_baseline(self.baseline.run),
            lambda: self._run_changed(trial, variant.run),
        )
        log.info("pair %d: %.1f ms plain, %.1f ms changed", trial.pairs + 1, plain_ms, changed_ms)
        trial.add(plain_ms, changed_ms)

    def _run_baseline(self, run: Callable[[float, CaughtSignals], Timing]) -> float:
        timing = self._run(run)
        if timing.status != "ok":
            self.report.status = timing.status
            self.report.notes.append(f"Stopped, as the unchanged target failed: {timing.error}.")
            raise _Stopped
        self.usual_s = (self.usual_s + timing.ms / 1000) / 2
        return timing.ms

    def _run_changed(self, trial: Trial, run: Callable[[float, CaughtSignals], Timing]) -> float:
        timing = self._run(run)
        if timing.status == "ok":
            return timing.ms
        # A target that has begun to fail by itself must not have that blamed on the change.
        self._run_baseline(self.baseline.run)
        trial.settled = "breaks", timing.error or timing.status
        trial.error_type = timing.error_type
        raise _Broken

    def _run(self, run: Callable[[float, CaughtSignals], Timing]) -> Timing:
        hung_s = self.settings.timeout or HUNG_FACTOR * self.usual_s + HUNG_EXTRA_S
        left_s = self._left_s()
        timing = run(min(hung_s, left_s), self.caught)
        if timing.status == "interrupted":
            self.report.status = "interrupted"
            self.report.notes.append("Interrupted: this is what was known by then.")
            raise _Stopped
        if timing.status == "timeout" and left_s < hung_s:
            self.is_out_of_time = True
            raise _Stopped
        return timing

    def write_up(self) -> None:
        ranked = sorted(self.trials, key=lambda t: (VERDICT_ORDER.index(t.verdict), -t.saved_ms))
        if self.together:
            ranked.insert(sum(trial.verdict == "helps" for trial in ranked), self.together)
        self.report.experiments = [self._written(trial) for trial in ranked]
        self.report.candidates = len(self.trials)
        is_undecided = any(t.verdict == "inconclusive" and t.is_open for t in ranked)
        if self.is_out_of_time and (is_undecided or not ranked):
            self.report.notes.append("The time ran out. A larger --budget would settle more.")

    def _written(self, trial: Trial) -> Experiment:
        is_statement = not (self.report.target and self.report.target.command)
        python = self.arguments[0] if is_statement else self.report.python.path or "python"
        text = apply_text(trial.change, self.arguments, python, self.sources)
        return trial.experiment(text, combined=trial is self.together)
