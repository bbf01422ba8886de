"""Combines the reports of several runs into one."""

from __future__ import annotations

from dataclasses import replace

from importdiag.analysis.report import analyse
from importdiag.model.recording import Measurement
from importdiag.model.report import FirstRun, Report, Run

# A first run stands out when it is slower than the median by both of these.
STANDS_OUT_SHARE, STANDS_OUT_MS = 0.25, 20


def median_position(runs: list[Run]) -> int:
    """A run that did not succeed is the last one made, and the one to explain."""
    if runs[-1].status != "ok":
        return len(runs) - 1
    by_time = sorted(range(len(runs)), key=lambda position: runs[position].wall_ms)
    return by_time[(len(runs) - 1) // 2]


def report_of(measurement: Measurement) -> Report:
    described = analyse(measurement.described).report
    first = analyse(measurement.first).report if measurement.first else described
    return whole_report(described, first, measurement)


def whole_report(described: Report, first: Report, measurement: Measurement) -> Report:
    """`described` and `first` are the reports of the measurement's two recordings."""
    excess = first.wall_ms - described.wall_ms
    stands_out = excess > max(STANDS_OUT_MS, STANDS_OUT_SHARE * described.wall_ms)
    first_run = FirstRun(first.wall_ms, first.ledger, first.findings) if stands_out else None
    report = replace(
        described,
        notes=[*described.notes, *measurement.notes],
        runs=measurement.runs or described.runs,
        first_run=first_run,
        environment=measurement.environment,
        host=measurement.host,
    )
    if measurement.was_interrupted and report.status == "ok":
        report.status = "interrupted"
        report.notes.append("Ctrl-C came after this run had ended, so the run is whole.")
    return report
