"""The verdicts on time, from made-up runs."""

import random

import pytest

from importdiag.check.timed_rules import UNDECIDED, judge_regression, judge_time


def simulated_verdicts(slowdown, spread, trials=300):
    """Runs vary by `spread`, and one in twenty stalls."""
    generator, verdicts = random.Random(5), []

    def run(ms):
        stall = 3 if generator.random() < 0.05 else 1
        return ms * stall * generator.lognormvariate(0, spread)

    for _ in range(trials):
        old, new, verdict = [], [], "inconclusive"
        while verdict in UNDECIDED and len(old) < 40:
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


def first_verdict(judge, most=60):
    """What sampling ends with, where `judge` takes the number of runs."""
    for count in range(1, most + 1):
        if (result := judge(count)).verdict not in UNDECIDED:
            break
    return result


def test_a_start_that_is_far_over_in_every_second_run_fails():
    runs = [20.0, 520.0] * 30
    limited = first_verdict(lambda count: judge_time(runs[:count], 100))
    assert limited.verdict == "fail" and "of the runs took about 520 ms" in limited.summary
    compared = first_verdict(lambda n: judge_regression([20.0] * n, runs[:n], 0.1, "main"))
    assert compared.verdict == "fail"


def test_code_that_was_always_slow_in_half_of_its_runs_is_no_regression():
    generator = random.Random(3)
    for _ in range(200):
        old, new = ([generator.choice([20.0, 520.0]) for _ in range(60)] for _ in range(2))
        judged = first_verdict(lambda n, a=old, b=new: judge_regression(a[:n], b[:n], 0.1, "main"))
        assert judged.verdict != "fail"


def test_rare_stalls_do_not_fail_a_limit():
    generator = random.Random(4)
    for _ in range(300):
        runs = [900.0 if generator.random() < 0.05 else 90.0 for _ in range(60)]
        assert first_verdict(lambda n, runs=runs: judge_time(runs[:n], 100)).verdict == "pass"


@pytest.mark.parametrize(
    ("runs", "why"), [([500.0] * 3, "too few runs"), ([20.0, 500.0] * 3, "vary too much")]
)
def test_an_open_question_that_is_not_a_close_one_is_not_checked(runs, why):
    result = judge_time(runs, 100)
    assert result.verdict == "unchecked" and why in result.summary
