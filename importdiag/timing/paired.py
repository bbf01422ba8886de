"""Statistics for interleaved pairs of runs, which may be looked at after every pair.

The estimate is a median, and the interval inverts a sequential sign test. It assumes only that
pairs are independent, so a stalled run counts for no more than any other slow one. By Ville's
inequality, the chance that the interval *ever* misses the true median, however often it is
computed as pairs come in, is at most `error`: half of that on each side.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from statistics import mean, median, stdev

from importdiag.model.dataclass import dataclass

# The test's guesses at the share of values on one side, with their weights. Half of the weight is
# on "all of them", so a clear case needs hardly more pairs than a sign test that looks only once.
ALTERNATIVES = ((1.0, 0.5), (0.9, 0.2), (0.8, 0.15), (0.7, 0.1), (0.6, 0.05))
# The guesses of `is_often`, as parts of the way from the usual share to all.
STEPS_UP = (0.3, 0.6, 0.95)
# Student's t for a two-sided 95% interval, by the number of values.
STUDENT = {2: 12.71, 3: 4.31, 4: 3.19, 5: 2.78, 6: 2.58, 7: 2.45, 8: 2.37, 9: 2.31, 10: 2.27}


@dataclass(frozen=True)
class Interval:
    """With fewer than `fewest_pairs(error)` values, `low` is -inf and `high` is inf."""

    estimate: float
    low: float
    high: float

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def difference(before: Sequence[float], after: Sequence[float], error: float = 0.05) -> Interval:
    """`after - before` in a typical pair. Divide `error` among the comparisons that are made."""
    return median_interval([new - old for old, new in zip(before, after, strict=True)], error)


def relative_difference(
    before: Sequence[float], after: Sequence[float], error: float = 0.05
) -> Interval:
    """`after / before - 1` in a typical pair, so 0.25 is 25% slower. Times must be positive."""
    return median_interval([new / old - 1 for old, new in zip(before, after, strict=True)], error)


def median_interval(values: Sequence[float], error: float = 0.05) -> Interval:
    """Needs at least one value."""
    ordered = sorted(values)
    dissent = _most_dissent(len(ordered), error)
    if dissent < 0:
        return Interval(median(ordered), -math.inf, math.inf)
    return Interval(median(ordered), ordered[dissent], ordered[-1 - dissent])


def interval_of_few(values: Sequence[float]) -> Interval:
    """At 95%, where time allowed too few values for the sign test. It takes their noise to be
    normal, and may be looked at only once. Needs at least two values."""
    reach = STUDENT[min(len(values), max(STUDENT))] * stdev(values) / math.sqrt(len(values))
    middle, centre = median(values), mean(values)
    return Interval(middle, min(middle, centre - reach), max(middle, centre + reach))


def is_often(hits: int, count: int, usual: float, error: float) -> bool:
    """Whether the share of hits is above `usual`. It may be asked after every value, too."""
    evidence = sum(
        math.exp(min(700, _log_odds(hits, count - hits, usual + (1 - usual) * step, usual)))
        for step in STEPS_UP
    )
    return evidence * error >= len(STEPS_UP)


def _log_odds(hits: int, misses: int, share: float, usual: float) -> float:
    return hits * math.log(share / usual) + misses * math.log((1 - share) / (1 - usual))


def fewest_pairs(error: float = 0.05) -> int:
    """How many pairs it takes to bound an interval: 6 at 0.05, and one more for each halving."""
    pairs = 1
    while _most_dissent(pairs, error) < 0:
        pairs += 1
    return pairs


@cache
def _most_dissent(count: int, error: float) -> int:
    """How many values may lie on the far side of a median that is still ruled out, or -1."""
    if not 0 < error < 1:
        raise ValueError("error must be between 0 and 1")
    dissent = 0
    while _rules_out(count - dissent, dissent, error / 2):
        dissent += 1
    return dissent - 1


def _rules_out(agreeing: int, dissenting: int, error: float) -> bool:
    """Whether the likelihood ratio against a fair coin has reached 1 / error."""
    evidence = 0.0
    for chance, weight in ALTERNATIVES:
        if chance < 1 or not dissenting:
            against = dissenting and dissenting * math.log(2 - 2 * chance)
            # Capped, as a long unanimous run would overflow.
            evidence += weight * math.exp(min(700, agreeing * math.log(2 * chance) + against))
    return evidence * error >= 1
