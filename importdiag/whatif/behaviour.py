"""Tells whether a command does the same with a change as without: its exit, output and files."""

from __future__ import annotations

from typing import NamedTuple

from importdiag.fixes.change import Change
from importdiag.fixes.deferring.planning import some_of
from importdiag.model.report import LOST_LINES
from importdiag.timing.timed_run import Timing
from importdiag.whatif.comparing.moved_lines import MovedLines
from importdiag.whatif.comparing.outputs import difference, only_lost, without_listings
from importdiag.whatif.comparing.written import Writes, incomparable, lasting, other_writes
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import Variant

STREAMS = ("output", "standard error")
# A run is called different only once this many plain runs have shown what varies by itself.
PLAIN_RUNS = 3


class Failure(NamedTuple):
    error: str
    error_type: str | None = None


class Effects(NamedTuple):
    output: tuple[str, str]
    written: Writes


class Behaviour:
    def __init__(self, runs: Runs, root: str, whose: str = "the target's") -> None:
        """The plain command has just been rehearsed. `root` is the project's."""
        self._runs, self._root, self._whose = runs, root, whose
        self._plain = [self._effects_of(runs.plain)]

    def rehearse(self, variant: Variant) -> Failure | None:
        timing = self._runs.run(variant.rehearse)
        failure = self.blamed(timing) if timing.status != "ok" else self._other_effects(variant)
        if failure and variant.sandbox:
            variant.sandbox.reset()  # Its copies may be large, and it will not run again.
        return failure

    def blamed(self, timing: Timing) -> Failure:
        """A command that has begun to fail by itself must not have that blamed on the change."""
        self._runs.run_plain()
        return Failure(timing.error or timing.status, timing.error_type)

    def _effects_of(self, variant: Variant) -> Effects:
        return Effects(variant.output(), lasting(variant.written, self._root))

    def _other_effects(self, variant: Variant) -> Failure | None:
        changed, runs = self._effects_of(variant), self._runs
        moved = MovedLines(variant.change.edits, runs.sources)
        # The first plain run comes after the changed one, so that a clock has had its tick.
        for count in range(PLAIN_RUNS):
            if count:
                runs.run_plain(runs.plain.rehearse)
                self._plain.append(self._effects_of(runs.plain))
            if not (failure := self._compared(changed, variant.change, moved)):
                if paths := incomparable([each.written for each in self._plain]):
                    warning = f"What it writes to {some_of(paths)} could not be compared."
                    variant.change.warnings.append(warning)
                return None
            if count and len(self._plain) >= PLAIN_RUNS:
                break
        return failure

    def _compared(self, changed: Effects, change: Change, moved: MovedLines) -> Failure | None:
        settings, has_children = self._runs.settings, bool(self._runs.report.processes[1:])
        # What one process prints races with the moment at which another is ready.
        ends_anywhere = settings.has_until and (has_children or not settings.until_text)
        for at, stream in enumerate(STREAMS):
            texts = [each.output[at] for each in (*self._plain, changed)]
            *plain, text = without_listings(texts, change.listings)
            if not (how := difference(plain, text, ends_anywhere, moved)):
                continue
            # What a package prints as it is imported goes with it.
            may_lose = stream == "standard error" and change.takes_a_package_away
            lost = may_lose and only_lost(plain, moved.undone(plain[0], text), ends_anywhere)
            if not lost:
                return Failure(f"{self._whose} {stream} differs from a plain run's: {how}")
            if not any(it.startswith(LOST_LINES) for it in change.warnings):
                change.warnings.append(f"{LOST_LINES}{lost}.")
        how = other_writes(
            [each.written for each in self._plain], changed.written, settings.has_until, moved
        )
        return Failure(how) if how else None
