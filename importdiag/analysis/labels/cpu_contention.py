"""Time when the thread at work could have run, but had no CPU."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.model.recording import MILLISECOND
from importdiag.model.report import Mechanism
from importdiag.model.units import counted, duration

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# The quota is blamed once the throttling comes to this share of the wait.
THROTTLED_FROM = 0.25


def _pythons_beside(case: Case, pieces: Sequence[Slice]) -> int:
    """Those that lived in the middle of the wait, other than multiprocessing's idle helpers."""
    time = pieces[len(pieces) // 2].start
    pids = (pid for pid, role in case.graph.roles.items() if role.kind not in HELPER_KINDS)
    return sum(it.start <= time <= it.end for it in map(case.recording.by_pid.__getitem__, pids))


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    recording, threads = case.recording, case.process.most_threads
    cpus = min(recording.cpu_count, math.ceil(recording.cpu_quota or recording.cpu_count))
    stolen_ms = total_ms(piece for piece in pieces if piece.state == "stolen")
    whole_ms, throttled_ms = total_ms(pieces), recording.throttled / MILLISECOND
    # Those variables size only the pools of native libraries.
    python_threads = sum(thread.is_python for thread in case.process.threads.values())
    has_too_many_threads = threads - python_threads > cpus + 1

    mechanism = None
    if recording.cpu_quota and throttled_ms > THROTTLED_FROM * whole_ms:
        title = f"throttled by a quota of {recording.cpu_quota:g} CPUs"
        advice = "Raise the container's CPU limit."
    elif stolen_ms > MAJORITY * whole_ms:
        title = "the virtual machine's host took the CPU away"
        advice = "This is not the program's doing. Measure again, or on a quieter machine."
        has_too_many_threads, mechanism = False, Mechanism.BUSY_MACHINE
    elif (workers := _pythons_beside(case, pieces)) > cpus + 1:
        title = f"waiting for a CPU ({workers:,} Python processes at once, {counted(cpus, 'CPU')})"
        advice = "The job's own processes are the competition. Start fewer, or give it more CPUs."
    else:
        title = f"waiting for a CPU ({counted(threads, 'thread')}, {counted(cpus, 'CPU')})"
        advice = "Its own threads may be the competition."
        if not has_too_many_threads:
            advice = "Other work was using the CPUs. Measure again when the machine is idle."
            mechanism = Mechanism.BUSY_MACHINE
    if has_too_many_threads:
        advice += f" Size thread pools to fit: OMP_NUM_THREADS={cpus}."
    yield Label(
        "cpu-contention",
        pieces,
        None,
        title,
        advice,
        count=threads,
        mechanism=mechanism,
        switches=dict.fromkeys(THREAD_COUNT_VARIABLES, str(cpus)) if has_too_many_threads else {},
        evidence=[
            f"In the run queue {duration(whole_ms - stolen_ms)}, taken by the host "
            f"{duration(stolen_ms)}, control group throttled {duration(throttled_ms)}."
        ],
    )
