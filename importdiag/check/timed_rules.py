"""The rules on time. Each is asked after every run, and has no verdict until it is clear."""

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
LEAST_REGRESSION_MS = 5.0
# Enough for a verdict despite one stray run.
ENOUGH_RUNS = 15
# A run is far over at this multiple of what is allowed. A machine may stall this share of runs.
FAR_OVER, STALLS, STALLS_ERROR = 2.0, 0.1, 0.002
UNDECIDED: tuple[Verdict, ...] = ("inconclusive", "unchecked")


def judge_time(runs_ms: Sequence[float], limit: float) -> RuleResult:
    time = paired.median_interval(runs_ms, LIMIT_ERROR)
    spread = f"{duration(time.low)} to {duration(time.high)}, " if time.is_bounded else ""
    summary = (
        f"{duration(time.estimate)} ({spread}{counted(len(runs_ms), 'run')}), limit {limit:g} ms"
    )
    far = [ms for ms in runs_ms if ms > FAR_OVER * limit]
    if time.low > limit:
        verdict: Verdict = "fail"
    elif time.high <= limit:
        verdict = "pass"
    # A median says nothing of a start that is slow every second time.
    elif time.is_bounded and len(far) < len(runs_ms) and _are_no_stalls(far, runs_ms):
        verdict = "fail"
        summary += f"; {len(far)} of the runs took about {duration(median(far))}"
    else:
        verdict, why = _undecided(time, time.high > FAR_OVER * limit)
        summary += why
    return _result("max_ms", verdict, summary, limit, time, runs_ms, ())


def judge_regression(
    old_ms: Sequence[float], new_ms: Sequence[float], allowance: float, ref: str
) -> RuleResult:
    def allowed(ms: float) -> float:
        return ms + max(allowance * ms, LEAST_REGRESSION_MS)

    excess = paired.difference([*map(allowed, old_ms)], new_ms, ALLOWANCE_ERROR)
    change = paired.relative_difference(old_ms, new_ms, ALLOWANCE_ERROR)
    spread = f"{change.low:+.0%} to {change.high:+.0%}, " if change.is_bounded else ""
    is_floored = allowance * median(old_ms) < LEAST_REGRESSION_MS
    summary = (
        f"{change.estimate:+.0%} against {ref} ({spread}{counted(len(old_ms), 'pair')}): "
        f"{duration(median(old_ms))} → {duration(median(new_ms))}, limit {allowance * 100:g}%"
        + (f" or {LEAST_REGRESSION_MS:g} ms" if is_floored else "")
    )
    pairs = list(zip(old_ms, new_ms, strict=True))
    far = [new for old, new in pairs if new > FAR_OVER * allowed(old)]
    # A stall is as likely on one side as on the other.
    lopsided = len(far) + sum(old > FAR_OVER * allowed(new) for old, new in pairs)
    if excess.low > 0 and paired.difference(old_ms, new_ms, SLOWDOWN_ERROR).low > 0:
        verdict: Verdict = "fail"
    elif excess.high <= 0:
        verdict = "pass"
    elif _are_no_stalls(far, new_ms) and paired.is_often(len(far), lopsided, 0.5, STALLS_ERROR):
        verdict = "fail"
        summary += f"; {len(far)} of the runs took about {duration(median(far))}"
    else:
        verdict, why = _undecided(change, excess.high > (FAR_OVER - 1) * allowed(median(old_ms)))
        summary += why
    return _result("max_regression", verdict, summary, allowance, change, new_ms, old_ms)


def _are_no_stalls(far_ms: Sequence[float], runs_ms: Sequence[float]) -> bool:
    return paired.is_often(len(far_ms), len(runs_ms), STALLS, STALLS_ERROR)


def _undecided(interval: paired.Interval, may_be_far_over: bool) -> tuple[Verdict, str]:
    """Only a time that is known to be near its limit may leave the job green."""
    ending = "to tell in the time allowed (--max-seconds)"
    if not interval.is_bounded:
        return "unchecked", f"; too few runs {ending}"
    if may_be_far_over:
        return "unchecked", f"; the runs vary too much {ending}"
    return "inconclusive", f"; too close {ending}"


def _result(
    rule: str,
    verdict: Verdict,
    summary: str,
    limit: float,
    interval: paired.Interval,
    runs_ms: Sequence[float],
    baseline_ms: Sequence[float],
) -> RuleResult:
    low, high = (
        round(it, 4) if math.isfinite(it) else None for it in (interval.low, interval.high)
    )
    measured = round(interval.estimate, 4)
    return RuleResult(
        rule, verdict, summary, [], limit, measured, low, high, list(runs_ms), list(baseline_ms)
    )
