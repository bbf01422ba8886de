import math
import random

import pytest

from importdiag.timing.paired import (
    difference,
    fewest_pairs,
    median_interval,
    relative_difference,
)


def test_a_clear_case_needs_few_pairs():
    assert [fewest_pairs(error) for error in (0.1, 0.05, 0.01)] == [5, 6, 9]
    assert not difference([100] * 5, [130] * 5).is_bounded
    assert difference([100] * 6, [130] * 6).low == 30


def test_a_stalled_run_does_not_move_the_interval():
    change = relative_difference([100] * 19 + [9000], [125] * 20)
    assert (change.low, change.estimate, change.high) == (0.25, 0.25, 0.25)


@pytest.mark.parametrize("error", [0.2, 0.05])
def test_looking_after_every_value_keeps_the_error_level(error):
    generator, trials, misses = random.Random(1), 1000, 0
    for _ in range(trials):
        values = [generator.lognormvariate(0, 1) for _ in range(60)]
        looks = (median_interval(values[:count], error) for count in range(1, 61))
        misses += any(not look.low <= 1 <= look.high for look in looks)
    assert error / 4 < misses / trials <= error


def test_the_interval_narrows_and_survives_many_values():
    interval = median_interval(range(5001))
    assert 2200 < interval.low < interval.estimate == 2500 < interval.high < 2800
    assert median_interval([3.0]).high == math.inf
