"""Makes the runs of one `whatif`, within its budget."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from importdiag.capture.launch.plan import importing_at_once, plain_arguments
from importdiag.capture.launch.signals import CaughtSignals
from importdiag.containment.sandbox import Containment
from importdiag.fixes.change import Change
from importdiag.fixes.source import Sources
from importdiag.model.report import Report
from importdiag.model.target import Settings, Target
from importdiag.timing.timed_run import Timing, is_told_to_stop
from importdiag.whatif.variant import Variant, without_cache_writes

# Without --timeout, a run that takes this many times the usual, and this much more, has hung.
HUNG_FACTOR, HUNG_EXTRA_S = 10, 20

# Is given its time limit in seconds.
Run = Callable[[float, CaughtSignals], Timing]


class Stopped(Exception):
    """No more runs can be made. What is known so far is still reported."""


class Runs:
    def __init__(
        self,
        report: Report,
        target: Target,
        settings: Settings,
        folder: Path,
        caught: CaughtSignals,
        deadline: float,
    ) -> None:
        self.report, self.settings, self.folder, self.caught = report, settings, folder, caught
        self._target, self._deadline, self._numbers = target, deadline, itertools.count()
        runnable = replace(target, command=without_cache_writes(target.command))
        self.arguments = plain_arguments(runnable, settings)
        self.python = report.python.path or "python" if target.command else self.arguments[0]
        self.sources = Sources(self.python)
        self.usual_s = report.wall_ms / 1000
        self.is_out_of_time = False
        self._containment: Containment | None = None
        self.plain = self.variant(Change(), is_unchanged=True)

    def contain(self, containment: Containment) -> None:
        """For every run from now on, changed or not."""
        self._containment = containment
        self.plain = self.variant(Change(), is_unchanged=True)

    def variant(self, change: Change, is_unchanged: bool = False) -> Variant:
        assert self._containment or is_unchanged, "changed code is always contained"
        if change.statement:
            statement = importing_at_once(change.statement, self._target, self.settings)
            change = replace(change, statement=statement)
        # Names of one length, as a target may print its environment in columns.
        home = self.folder / f"variant{next(self._numbers):04}"
        edited = self.sources.edited(change.edits)
        sandbox = self._containment.sandbox(is_unchanged) if self._containment else None
        return Variant(change, edited, self.arguments, self.settings, home, sandbox)

    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def pairs_left(self) -> float:
        return self.left_s() / (2 * self.usual_s)

    def allowance(self, share: float) -> Callable[[], bool]:
        """For work that runs nothing: whether it is still within that share of the time left."""
        until_left_s = (1 - share) * self.left_s()
        return lambda: self.left_s() > until_left_s and not is_told_to_stop(self.caught)

    @contextmanager
    def outside_budget(self) -> Iterator[None]:
        """The tests may take longer than the whole budget, and must run all the same."""
        left_s = self.left_s()
        yield
        self._deadline = time.monotonic() + left_s

    def run(self, run: Run) -> Timing:
        hung_s = self.settings.timeout or HUNG_FACTOR * self.usual_s + HUNG_EXTRA_S
        left_s = self.left_s()
        timing = self.unless_interrupted(run(min(hung_s, left_s), self.caught))
        if timing.status == "timeout" and left_s < hung_s:
            self.is_out_of_time = True
            raise Stopped
        return timing

    def unless_interrupted(self, timing: Timing) -> Timing:
        if timing.status == "interrupted":
            self.report.status = "interrupted"
            self.report.notes.append("Interrupted: this is what was known by then.")
            raise Stopped
        return timing

    def run_plain(self, run: Run | None = None) -> float:
        """`run` is a rehearsal, whose time tells nothing of the usual."""
        timing = self.run(run or self.plain.run)
        if timing.status != "ok":
            self.report.status = timing.status
            self.report.notes.append(f"Stopped, as the unchanged target failed: {timing.error}.")
            raise Stopped
        if not run:
            self.usual_s = (self.usual_s + timing.ms / 1000) / 2
        return timing.ms
