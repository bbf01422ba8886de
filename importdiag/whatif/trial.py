"""The pairs of runs of one change, what they show, and which change gets the next pair."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import field
from enum import IntEnum
from statistics import median

from importdiag.fixes.change import Change
from importdiag.model.dataclass import dataclass
from importdiag.model.report import Experiment, Saving, Verdict, Workload
from importdiag.timing.paired import difference, fewest_pairs, interval_of_few, median_interval
from importdiag.timing.timed_run import Timing

# The chance that any interval of one `whatif` is wrong. Quick targets can afford more certainty.
ERROR, STRICT_ERROR, PAIRS_FOR_STRICT = 0.05, 0.002, 30
# A smaller difference is no effect.
LEAST_MS, LEAST_SHARE = 5.0, 0.03
# Setting a change up is not quite free, so an interval must clear zero by this share of that.
MARGIN = 0.25
# A saving is measured on until it is known this well, or has had this many times the fewest pairs.
PRECISION, EARLY_FACTOR = 0.15, 2
# A median saving of this many times the least gets more pairs to prove itself.
LIKELY_SAVING = 2
FIRST_LOOK, MOST_PAIRS, MOST_PAIRS_IF_SAVING = 3, 40, 160
# Of the chance of a wrong interval: what is set aside for the patch, so that it needs fewer pairs.
PATCH_ERROR_SHARE = 0.75


class Priority(IntEnum):
    NONE = 0
    UNCONDITIONAL = 1
    PATCH = 2
    # The rest of the patch is timed on top of these.
    UNUSED_IMPORTS = 3


def least_saving_ms(whole_ms: float) -> float:
    return max(LEAST_MS, LEAST_SHARE * whole_ms)


@dataclass(eq=False)
class Trial:
    change: Change
    error: float = ERROR
    priority: Priority = Priority.NONE
    # The change that both sides of each pair have, if they are not plain runs.
    base: Trial | None = None
    baseline_ms: list[float] = field(default_factory=list)
    changed_ms: list[float] = field(default_factory=list)
    # The unchanged side's and the changed one's, for each pair in which both marked their end.
    starts_ms: list[tuple[float, float]] = field(default_factory=list)
    exits_ms: list[tuple[float, float]] = field(default_factory=list)
    # For each pair in which both sides' memory could be read.
    savings_mb: list[float] = field(default_factory=list)
    # The verdict and its reason, where something other than timing settled it.
    settled: tuple[Verdict, str] | None = None
    error_type: str | None = None
    saved_ms: float = 0.0
    low_ms: float = -math.inf
    high_ms: float = math.inf

    def __post_init__(self) -> None:
        if self.change.obstacle:
            verdict: Verdict = "no-effect" if self.change.is_futile else "inconclusive"
            self.settled = verdict, f"Not timed: {self.change.obstacle}."

    @property
    def pairs(self) -> int:
        return len(self.baseline_ms)

    def add_runs(self, baseline: Timing, changed: Timing) -> None:
        if baseline.exit_ms is not None and changed.exit_ms is not None:
            self.starts_ms.append((baseline.ms - baseline.exit_ms, changed.ms - changed.exit_ms))
            self.exits_ms.append((baseline.exit_ms, changed.exit_ms))
        self.add(baseline.ms, changed.ms)

    def add(self, baseline_ms: float, changed_ms: float) -> None:
        self.baseline_ms.append(baseline_ms)
        self.changed_ms.append(changed_ms)
        saving = difference(self.changed_ms, self.baseline_ms, self.error)
        self.saved_ms = saving.estimate
        # The intervals all hold at once, so what an earlier one ruled out stays so.
        self.low_ms = min(max(self.low_ms, saving.low), saving.estimate)
        self.high_ms = max(min(self.high_ms, saving.high), saving.estimate)

    def conclude(self) -> None:
        """For when the time has run out before the sign test could bound the saving."""
        if self.pairs > 1 and not math.isfinite(self.low_ms):
            pairs = zip(self.baseline_ms, self.changed_ms, strict=True)
            saving = interval_of_few([plain - changed for plain, changed in pairs])
            self.low_ms, self.high_ms = saving.low, saving.high

    @property
    def start_saved_ms(self) -> float:
        """The whole saving, where the start is not told from the exit."""
        start = self._saving_in(self.starts_ms)
        return start.saved_ms if start else self.saved_ms

    def _saving_in(self, pairs: Sequence[tuple[float, float]]) -> Saving | None:
        """Of one part of the runs. A few marked pairs could not stand for all of them."""
        if 2 * len(pairs) <= self.pairs:
            return None
        savings = [plain - changed for plain, changed in pairs]
        interval = median_interval(savings, self.error)
        if pairs[1:] and not interval.is_bounded:
            interval = interval_of_few(savings)
        saving = Saving(round(interval.estimate, 3), round(median(it[0] for it in pairs), 3))
        if interval.is_bounded:
            saving.low_ms, saving.high_ms = round(interval.low, 3), round(interval.high, 3)
        return saving

    @property
    def least_ms(self) -> float:
        return least_saving_ms(median(self.baseline_ms or [0]))

    @property
    def verdict(self) -> Verdict:
        if self.settled:
            return self.settled[0]
        least = self.least_ms
        if self.low_ms > MARGIN * least and self.saved_ms >= least:
            return "helps"
        if self.high_ms < -MARGIN * least and self.saved_ms <= -least:
            return "hurts"
        return "no-effect" if -least < self.low_ms and self.high_ms < least else "inconclusive"

    @property
    def is_open(self) -> bool:
        seems_to_save = self.saved_ms >= LIKELY_SAVING * self.least_ms
        if self.settled or self.pairs >= (MOST_PAIRS_IF_SAVING if seems_to_save else MOST_PAIRS):
            return False
        if self.verdict == "helps":
            is_vague = self.high_ms - self.low_ms > 2 * PRECISION * self.saved_ms
            return is_vague and self._is_early
        # Once it cannot help, whether it hurts a little is not worth more runs.
        return self.verdict == "inconclusive" and self.high_ms >= self.least_ms

    @property
    def goes_first(self) -> bool:
        if self.verdict != "inconclusive":
            return False
        looks_good = self.pairs < FIRST_LOOK or self.saved_ms >= self.least_ms
        may_go_on = self._is_early or self.priority == Priority.UNCONDITIONAL
        return self.priority >= Priority.PATCH or (looks_good and may_go_on)

    @property
    def _is_early(self) -> bool:
        return self.pairs < EARLY_FACTOR * fewest_pairs(self.error)

    def experiment(self, apply: str, combined: bool = False, scale: float = 1) -> Experiment:
        """`scale` turns a time in the diagnosis into one in a plain run."""
        result = Experiment(self.change.title, None, None, None, self.verdict, apply)
        result.combined, result.condition = combined, self.change.condition
        result.defers_imports = bool(self.change.bindings)
        if self.settled and self.verdict == "breaks":
            result.error, result.error_type = self.settled[1], self.error_type
        elif self.settled:
            result.warnings, result.apply = [self.settled[1]], ""
            if self.change.obstacle and not self.change.is_futile and self.change.expected_ms:
                result.at_most_ms = round(scale * self.change.expected_ms, 3)
        elif not self.pairs:
            result.warnings = ["Not timed: the time ran out, or whatif was stopped."]
        else:
            result.warnings = list(dict.fromkeys(self.change.warnings))
            result.saved_mb = round(median(self.savings_mb), 1) if self.savings_mb else None
            self._fill_in(result)
        return result

    def workload(self, command: list[str]) -> Workload:
        result = Workload(command, self.verdict)
        if self.pairs and not self.settled:
            self._fill_in(result)
        return result

    def _fill_in(self, result: Experiment | Workload) -> None:
        result.pairs, result.saved_ms = self.pairs, round(self.saved_ms, 3)
        result.baseline_ms = round(median(self.baseline_ms), 3)
        result.start, result.exit = self._saving_in(self.starts_ms), self._saving_in(self.exits_ms)
        if math.isfinite(self.low_ms):
            result.low_ms, result.high_ms = round(self.low_ms, 3), round(self.high_ms, 3)


def trials_of(
    changes: Sequence[Change],
    affordable_pairs: float,
    priority_of: Callable[[Change], Priority] = lambda change: Priority.NONE,
) -> list[Trial]:
    """Shares the error out, so that trying more changes makes a false `helps` no likelier. The
    shares are settled before any pair is run."""
    trials = [Trial(change, priority=priority_of(change)) for change in changes]
    timed = [trial for trial in trials if not trial.settled]
    error = STRICT_ERROR if affordable_pairs >= PAIRS_FOR_STRICT * len(timed) else ERROR
    for_patch = [trial for trial in timed if trial.priority >= Priority.PATCH]
    others = [trial for trial in timed if trial not in for_patch]
    set_aside = PATCH_ERROR_SHARE if for_patch and others else float(bool(for_patch))
    _share_out(set_aside * error, for_patch)
    _share_out((1 - set_aside) * error, others)
    return trials


def _share_out(error: float, trials: Sequence[Trial]) -> None:
    """Half goes equally, and half by expected saving."""
    expected = sum(max(1, trial.change.expected_ms) for trial in trials)
    for trial in trials:
        trial.error = error * (1 / len(trials) + max(1, trial.change.expected_ms) / expected) / 2


def next_trial(trials: Sequence[Trial]) -> Trial | None:
    """One change at a time is seen through first: a short budget then proves the best one, where
    equal shares would prove none. The rest get pairs in proportion to what they may save."""
    still_open = [trial for trial in trials if trial.is_open]
    if first := [trial for trial in still_open if trial.goes_first]:
        return max(first, key=lambda trial: (trial.priority, trial.change.expected_ms))
    return min(still_open, key=lambda it: it.pairs / max(it.saved_ms, it.least_ms), default=None)
