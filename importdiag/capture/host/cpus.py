"""The CPUs that this process may use, their clock, and its control group's limits."""

from __future__ import annotations

import os
import time
from functools import cache
from pathlib import Path, PurePosixPath

from importdiag.capture.host.small_files import read_text
from importdiag.model.paths import below
from importdiag.model.recording import MILLISECOND

PROC = Path("/proc/self")
# That of Windows. gVisor's and Wine's are 10 ms.
COARSE_TICK = 16 * MILLISECOND
TRIAL = MILLISECOND // 20


@cache
def clock_tick() -> int:
    """How far a thread's CPU clock may be behind, or 0 if it is exact."""
    # A coarse clock may happen to tick during one trial, but not during both.
    for _ in range(2):
        before, until = time.thread_time_ns(), time.perf_counter_ns() + TRIAL
        while time.perf_counter_ns() < until:
            pass
        if time.thread_time_ns() == before:
            return COARSE_TICK
    return 0


@cache
def _cpu_cgroups() -> list[Path]:
    """This process's CPU control group and those above it, in either version's layout.

    A group's path counts from the top of its hierarchy. A container's mount may begin further down,
    and version 1 may be mounted under any name, such as `cpu` or `cpuacct,cpu`.
    """
    paths = {}
    for line in read_text(PROC / "cgroup").splitlines():
        match line.split(":", 2):
            case [_, controllers, path] if not controllers or "cpu" in controllers.split(","):
                paths["cgroup" if controllers else "cgroup2"] = path
    folders: list[Path] = []
    for line in read_text(PROC / "mountinfo", limit=-1).splitlines() if paths else ():
        match [part.split(" ") for part in line.split(" - ", 1)]:
            case [[_, _, _, top, point, *_], [kind, _, options, *_]] if kind in paths:
                if kind == "cgroup2" or "cpu" in options.split(","):
                    own = PurePosixPath(below(paths[kind], top) or "")
                    folders += [Path(point, each) for each in (own, *own.parents)]
    return folders


def cpu_count() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def cpu_quota() -> float | None:
    """How many CPUs' worth of time the control group may use. With no limit it is -1 or `max`."""
    quotas = []
    for folder in _cpu_cgroups():
        old = (read_text(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        match (read_text(folder / "cpu.max") or " ".join(old)).split():
            case [quota, period] if quota.isdecimal() and period.isdecimal() and int(period):
                quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def throttled_ns() -> int:
    totals = [0]
    for folder in _cpu_cgroups():
        for line in read_text(folder / "cpu.stat").splitlines():
            match line.split():
                case ["throttled_usec", microseconds] if microseconds.isdecimal():
                    totals.append(1000 * int(microseconds))
                case ["throttled_time", nanoseconds] if nanoseconds.isdecimal():
                    totals.append(int(nanoseconds))
    return max(totals)
