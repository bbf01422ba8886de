"""Time when the main thread could have run, but had no CPU."""

from __future__ import annotations

import math
from collections.abc import Iterator

from importdiag.analysis.blame import claim
from importdiag.analysis.case import Case, Claim
from importdiag.analysis.ledger.timeline import MAJORITY, total_ms
from importdiag.model.recording import MILLISECOND
from importdiag.model.units import counted, duration

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# The quota is blamed once the throttling comes to this share of the wait.
THROTTLED_FROM = 0.25


def find(case: Case) -> Iterator[Claim]:
    slices = case.with_cause("scheduler")
    if not case.is_worth_showing(slices):
        return
    recording, threads = case.recording, case.process.most_threads
    cpus = min(recording.cpu_count, math.ceil(recording.cpu_quota or recording.cpu_count))
    stolen_ms = total_ms(each for each in slices if each.state == "stolen")
    throttled_ms = recording.throttled / MILLISECOND
    has_too_many_threads = threads > cpus + 1

    if recording.cpu_quota and throttled_ms > THROTTLED_FROM * total_ms(slices):
        title = f"throttled by a quota of {recording.cpu_quota:g} CPUs"
        advice = "Raise the container's CPU limit."
    elif stolen_ms > MAJORITY * total_ms(slices):
        title = "the virtual machine's host took the CPU away"
        advice = "This is not the program's doing. Measure again, or on a quieter machine."
        has_too_many_threads = False
    else:
        title = f"waiting for a CPU ({counted(threads, 'thread')}, {counted(cpus, 'CPU')})"
        advice = "Other work was using the CPUs. Measure again when the machine is idle."
        if has_too_many_threads:
            advice = "Its own threads may be the competition."
    if has_too_many_threads:
        advice += f" Size thread pools to fit: OMP_NUM_THREADS={cpus}."
    result = claim(
        case,
        "cpu-contention",
        slices,
        None,
        title=title,
        advice=advice,
        count=threads,
        evidence=[
            f"In the run queue {duration(total_ms(slices) - stolen_ms)}, taken by the host "
            f"{duration(stolen_ms)}, control group throttled {duration(throttled_ms)}."
        ],
    )
    result.finding.side = "system"
    if has_too_many_threads:
        result.finding.switches = dict.fromkeys(THREAD_COUNT_VARIABLES, str(cpus))
    yield result
