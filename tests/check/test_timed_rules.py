"""The verdicts on time, from made-up runs."""

import random

import pytest

from importdiag.check.timed_rules import judge_regression, judge_time


def simulated_verdicts(slowdown, spread, trials=300):
    """Runs vary by `spread`, and one in twenty stalls."""
    generator, verdicts = random.Random(5), []

    def run(ms):
        stall = 3 if generator.random() < 0.05 else 1
        return ms * stall * generator.lognormvariate(0, spread)

    for _ in range(trials):
        old, new, verdict = [], [], "inconclusive"
        while verdict == "inconclusive" and len(old) < 40:
            old.append(run(100))
            new.append(run(100 * slowdown))
            verdict = judge_regression(old, new, 0.1, "main").verdict
        verdicts.append(verdict)
    return verdicts


@pytest.mark.parametrize("spread", [0.02, 0.1, 0.3])
def test_simulated_unchanged_code_does_not_fail(spread):
    assert "fail" not in simulated_verdicts(1.0, spread)


def test_a_simulated_regression_is_caught():
    verdicts = simulated_verdicts(1.25, 0.05)
    assert verdicts.count("fail") >= 0.98 * len(verdicts) and "pass" not in verdicts


def test_a_tiny_slowdown_and_a_single_stall_break_nothing():
    assert judge_regression([1.0] * 20, [2.5] * 20, 0.1, "main").verdict == "pass"
    assert judge_time([900.0, *[90.0] * 14], 100).verdict == "pass"
    assert judge_time([90.0, 110.0] * 20, 100).verdict == "inconclusive"
