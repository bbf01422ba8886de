"""Time when the thread at work could have run, but had no CPU."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.following.roles import HELPER_KINDS, role_of
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import (
    MAJORITY,
    Slice,
    total_ms,
)
from importdiag.model.recording import MILLISECOND
from importdiag.model.report import Mechanism
from importdiag.model.units import counted, duration

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# The quota is blamed once the throttling comes to this share of the wait.
THROTTLED_FROM = 0.25


def _pythons_beside(case: Case, slices: Sequence[Slice]) -> int:
    """Those that lived in the middle of the wait, other than multiprocessing's idle helpers."""
    time = slices[len(slices) // 2].start
    alive = (it for it in case.recording.processes if it.is_python and it.start <= time <= it.end)
    return sum(role_of(process).kind not in HELPER_KINDS for process in alive)


def labels(case: Case, slices: list[Slice]) -> Iterator[Label]:
    if not case.is_worth_showing(slices):
        return
    recording, threads = case.recording, case.process.most_threads
    cpus = min(recording.cpu_count, math.ceil(recording.cpu_quota or recording.cpu_count))
    stolen_ms = total_ms(each for each in slices if each.state == "stolen")
    throttled_ms = recording.throttled / MILLISECOND
    # Those variables size only the pools of native libraries.
    python_threads = sum(thread.is_python for thread in case.process.threads.values())
    has_too_many_threads = threads - python_threads > cpus + 1

    is_others_doing = False
    if recording.cpu_quota and throttled_ms > THROTTLED_FROM * total_ms(slices):
        title = f"throttled by a quota of {recording.cpu_quota:g} CPUs"
        advice = "Raise the container's CPU limit."
    elif stolen_ms > MAJORITY * total_ms(slices):
        title = "the virtual machine's host took the CPU away"
        advice = "This is not the program's doing. Measure again, or on a quieter machine."
        has_too_many_threads, is_others_doing = False, True
    elif (workers := _pythons_beside(case, slices)) > cpus + 1:
        title = f"waiting for a CPU ({workers:,} Python processes, {counted(cpus, 'CPU')})"
        advice = "The job's own processes are the competition. Start fewer, or give it more CPUs."
    else:
        title = f"waiting for a CPU ({counted(threads, 'thread')}, {counted(cpus, 'CPU')})"
        advice = "Other work was using the CPUs. Measure again when the machine is idle."
        is_others_doing = True
        if has_too_many_threads:
            advice = "Its own threads may be the competition."
    if has_too_many_threads:
        advice += f" Size thread pools to fit: OMP_NUM_THREADS={cpus}."
    label = Label(
        "cpu-contention",
        slices,
        None,
        title=title,
        remedy=advice,
        count=threads,
        evidence=[
            f"In the run queue {duration(total_ms(slices) - stolen_ms)}, taken by the host "
            f"{duration(stolen_ms)}, control group throttled {duration(throttled_ms)}."
        ],
    )
    if not has_too_many_threads and is_others_doing:
        label.mechanism = Mechanism.BUSY_MACHINE
    if has_too_many_threads:
        label.switches = dict.fromkeys(THREAD_COUNT_VARIABLES, str(cpus))
    yield label
