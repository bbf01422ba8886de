"""Combines the reports of several runs into one."""

from __future__ import annotations

from dataclasses import replace

from importdiag.model.report import FirstRun, Report, Run

# A first run stands out when it is slower than the median by both of these.
STANDS_OUT_SHARE, STANDS_OUT_MS = 0.25, 20


def median_position(runs: list[Run]) -> int:
    """A run that did not succeed is the last one made, and the one to explain."""
    if runs[-1].status != "ok":
        return len(runs) - 1
    by_time = sorted(range(len(runs)), key=lambda position: runs[position].wall_ms)
    return by_time[(len(runs) - 1) // 2]


def with_runs(described: Report, first: Report, runs: list[Run], position: int) -> Report:
    listed = [replace(run, described=index == position) for index, run in enumerate(runs)]
    excess = first.wall_ms - described.wall_ms
    stands_out = excess > max(STANDS_OUT_MS, STANDS_OUT_SHARE * described.wall_ms)
    first_run = FirstRun(first.wall_ms, first.ledger, first.findings) if stands_out else None
    return replace(described, runs=listed, first_run=first_run)
