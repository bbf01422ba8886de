"""Makes the runs of one `whatif`, within its budget."""

from __future__ import annotations

import copy
import itertools
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from importdiag.capture.launch.plan import importing_at_once, plain_arguments
from importdiag.capture.launch.signals import CaughtSignals
from importdiag.containment.sandbox import Containment
from importdiag.fixes.change import Change, Edit
from importdiag.fixes.source import Sources
from importdiag.model.dataclass import dataclass
from importdiag.model.paths import absolute_path, is_python_program
from importdiag.model.report import Process, Report
from importdiag.model.target import Settings, Target
from importdiag.timing.timed_run import Timing
from importdiag.whatif.endings import ends_with_a_child
from importdiag.whatif.variant import PLAIN_SHAPE, Shape, Variant, without_cache_writes

# Without --timeout, a run that takes this many times the usual, and this much more, has hung.
HUNG_FACTOR, HUNG_EXTRA_S = 10, 20

# Is given its time limit in seconds.
Run = Callable[[float, CaughtSignals], Timing]


class Stopped(Exception):
    """No more runs can be made. What is known so far is still reported."""


@dataclass
class Budget:
    deadline: float
    has_run_out: bool = False
    # While work is done that does not count: what was left when it began.
    held_s: float | None = None

    def counted_left_s(self) -> float:
        return self.deadline - time.monotonic() if self.held_s is None else self.held_s


def _loads_in_a_fork(report: Report, own_files: Collection[str]) -> bool:
    """Whether a fork imports all the own code. A fork has had no start-up of its own."""

    def loads_own_code(process: Process) -> bool:
        files = (process.script, *(row.origin for row in process.imports))
        return any(absolute_path(it, process.folder) in own_files for it in files if it)

    process = report.focused
    is_fork = process is not report.main and not any(row.at_start_up for row in process.imports)
    return is_fork and loads_own_code(process) and not loads_own_code(report.main)


class Runs:
    def __init__(
        self,
        report: Report,
        target: Target,
        settings: Settings,
        folder: Path,
        caught: CaughtSignals,
        deadline: float,
        own_files: Collection[str] = (),
    ) -> None:
        self.report, self.settings, self.folder, self.caught = report, settings, folder, caught
        self._target, self.budget, self._numbers = target, Budget(deadline), itertools.count()
        self.name = "the unchanged target"
        self._shape = Shape(ends_with_a_child(report), _loads_in_a_fork(report, own_files))
        runnable = replace(target, command=without_cache_writes(target.command))
        self.arguments = plain_arguments(runnable, settings)
        self.python = report.python.path or "python" if target.command else self.arguments[0]
        self.sources = Sources(self.python)
        self.usual_s = report.wall_ms / 1000
        # Made in every changed run, to hide a difference that the change is meant to make.
        self.masking_edits: list[Edit] = []
        self._containment: Containment | None = None
        self.plain = self.variant(Change(), is_unchanged=True)

    def of_command(self, command: Sequence[str], name: str, root: str) -> Runs:
        """The runs of another command, out of the same budget. It is contained in the same way,
        but what it may do is learnt from its own unchanged runs."""
        assert self._containment, "the target's runs settle on the protection"
        other = copy.copy(self)
        other.name, other._target, other._shape = name, Target(command=list(command)), PLAIN_SHAPE
        other.settings = self.settings.without_until()
        other.arguments = without_cache_writes(plain_arguments(other._target, other.settings))
        other.contain(Containment(self.folder, self._containment.protection, [root]))
        return other

    def is_affected_by(self, change: Change) -> bool:
        """Only the target has the statement, and only Python can be swapped for another."""
        if change.python:
            return is_python_program(self.arguments[0])
        return replace(change, statement=None).alters_anything

    def contain(self, containment: Containment) -> None:
        """For every run from now on, changed or not."""
        self._containment = containment
        self.plain = self.variant(Change(), is_unchanged=True)

    def variant(self, change: Change, is_unchanged: bool = False) -> Variant:
        assert self._containment or is_unchanged, "changed code is always contained"
        if change.statement and self._target.command:
            change = replace(change, statement=None)
        elif change.statement:
            statement = importing_at_once(change.statement, self._target, self.settings)
            change = replace(change, statement=statement)
        # Names of one length, as a target may print its environment in columns.
        home = self.folder / f"variant{next(self._numbers):04}"
        edited = self.sources.edited([*change.edits, *(() if is_unchanged else self.masking_edits)])
        sandbox = self._containment.sandbox(is_unchanged) if self._containment else None
        return Variant(change, edited, self.arguments, self.settings, home, sandbox, self._shape)

    def left_s(self) -> float:
        return self.budget.deadline - time.monotonic()

    def pairs_left(self) -> float:
        return self.left_s() / (2 * self.usual_s)

    def allowance(self, share: float) -> Callable[[], bool]:
        """For work that runs nothing: whether it is still within that share of the time left."""
        until_left_s = (1 - share) * self.left_s()
        return lambda: self.left_s() > until_left_s and not self.caught.tells_to_stop()

    @contextmanager
    def outside_budget(self) -> Iterator[None]:
        """The tests may take longer than the whole budget, and must run all the same."""
        budget, left_s = self.budget, self.left_s()
        held_s, budget.held_s = budget.held_s, budget.counted_left_s()
        try:
            yield
        finally:
            budget.deadline, budget.held_s = time.monotonic() + left_s, held_s

    @contextmanager
    def without_deadline(self) -> Iterator[None]:
        """For runs of the target that must be made even if the time is up."""
        with self.outside_budget():
            self.budget.deadline = math.inf
            yield

    def run(self, run: Run) -> Timing:
        # A rehearsal is observed, as the diagnosis was.
        slowest_s = max(self.usual_s, self.report.wall_ms / 1000)
        hung_s = self.settings.timeout or HUNG_FACTOR * slowest_s + HUNG_EXTRA_S
        left_s = self.left_s()
        timing = self.unless_interrupted(run(min(hung_s, left_s), self.caught))
        if timing.status == "timeout" and left_s < hung_s:
            self.budget.has_run_out = True
            raise Stopped
        return timing

    def unless_interrupted(self, timing: Timing) -> Timing:
        if timing.status == "interrupted":
            self.report.status = "interrupted"
            self.report.notes.append("Interrupted: this is what was known by then.")
            raise Stopped
        return timing

    def time_the_usual(self) -> None:
        """The diagnosis may take twice a plain run. This leaves `plain`'s rehearsal as it is."""
        variant = self.variant(Change(), is_unchanged=True)
        self.usual_s = self.run_plain(variant.run).ms / 1000
        if variant.sandbox:
            variant.sandbox.reset()

    def run_plain(self, run: Run | None = None) -> Timing:
        """The time of a given `run`, such as a rehearsal, does not count towards the usual."""
        timing = self.run(run or self.plain.run)
        if timing.status != "ok":
            self.report.status = timing.status
            self.report.notes.append(f"Stopped, as {self.name} failed: {timing.error}.")
            raise Stopped
        if not run:
            self.usual_s = (self.usual_s + timing.ms / 1000) / 2
        return timing
