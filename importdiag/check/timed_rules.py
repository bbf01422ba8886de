"""The rules on time. Each is asked after every run, and is inconclusive until it is clear."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from importdiag.check.result import RuleResult, Verdict
from importdiag.model.units import counted, duration
from importdiag.timing import paired

# Errors are two-sided, so each wrong verdict has half the chance.
LIMIT_ERROR = 0.05
ALLOWANCE_ERROR = 0.1
# A regression must also be a slowdown at all, at this level. That protects unchanged code.
SLOWDOWN_ERROR = 0.01
# Less than this is never a regression, however quick the import.
LEAST_REGRESSION_MS = 2.0
# Enough for a verdict despite one stray run.
ENOUGH_RUNS = 15


def judge_time(runs_ms: Sequence[float], limit: float) -> RuleResult:
    time = paired.median_interval(runs_ms, LIMIT_ERROR)
    verdict: Verdict = "inconclusive"
    if time.low > limit:
        verdict = "fail"
    elif time.high <= limit:
        verdict = "pass"
    spread = f"{duration(time.low)} to {duration(time.high)}, " if time.is_bounded else ""
    summary = (
        f"{duration(time.estimate)} ({spread}{counted(len(runs_ms), 'run')}), limit {limit:g} ms"
    )
    return _result("max_ms", verdict, summary, limit, time, runs_ms, ())


def judge_regression(
    old_ms: Sequence[float], new_ms: Sequence[float], allowance: float, ref: str
) -> RuleResult:
    allowed = [ms + max(allowance * ms, LEAST_REGRESSION_MS) for ms in old_ms]
    excess = paired.difference(allowed, new_ms, ALLOWANCE_ERROR)
    verdict: Verdict = "inconclusive"
    if excess.low > 0 and paired.difference(old_ms, new_ms, SLOWDOWN_ERROR).low > 0:
        verdict = "fail"
    elif excess.high <= 0:
        verdict = "pass"
    change = paired.relative_difference(old_ms, new_ms, ALLOWANCE_ERROR)
    spread = f"{change.low:+.0%} to {change.high:+.0%}, " if change.is_bounded else ""
    is_floored = allowance * median(old_ms) < LEAST_REGRESSION_MS
    summary = (
        f"{change.estimate:+.0%} against {ref} ({spread}{counted(len(old_ms), 'pair')}): "
        f"{duration(median(old_ms))} → {duration(median(new_ms))}, limit {allowance * 100:g}%"
        + (f" or {LEAST_REGRESSION_MS:g} ms" if is_floored else "")
    )
    return _result("max_regression", verdict, summary, allowance, change, new_ms, old_ms)


def _result(
    rule: str,
    verdict: Verdict,
    summary: str,
    limit: float,
    interval: paired.Interval,
    runs_ms: Sequence[float],
    baseline_ms: Sequence[float],
) -> RuleResult:
    if verdict == "inconclusive":
        is_close = interval.is_bounded and interval.low <= limit <= interval.high
        problem = "too close" if is_close else "too few runs"
        summary += f"; {problem} to tell in the time allowed (--max-seconds)"
    low, high = (
        round(it, 4) if math.isfinite(it) else None for it in (interval.low, interval.high)
    )
    measured = round(interval.estimate, 4)
    return RuleResult(
        rule, verdict, summary, [], limit, measured, low, high, list(runs_ms), list(baseline_ms)
    )
