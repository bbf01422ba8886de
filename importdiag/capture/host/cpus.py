"""The CPUs that this process may use, and its control group's limits."""

from __future__ import annotations

import os
from pathlib import Path

from importdiag.capture.host.small_files import read_text

CGROUPS = Path("/sys/fs/cgroup")


def _cpu_cgroups() -> list[Path]:
    """This process's CPU control group and those above it, in either version's layout."""
    folders: list[Path] = []
    for line in read_text(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own = Path(path.lstrip("/"))
            folders += [CGROUPS / controllers / each for each in (own, *own.parents)]
    return folders


def cpu_count() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def cpu_quota() -> float | None:
    """How many CPUs' worth of time the control group may use."""
    quotas = []
    for folder in _cpu_cgroups():
        old = read_text(folder / "cpu.cfs_quota_us") + read_text(folder / "cpu.cfs_period_us")
        match (read_text(folder / "cpu.max") or old).split():
            case [quota, period] if quota.isdigit():
                quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def throttled_ns() -> int:
    totals = [0]
    for folder in _cpu_cgroups():
        counters = dict(line.split()[:2] for line in read_text(folder / "cpu.stat").splitlines())
        microseconds = int(counters.get("throttled_usec", 0))
        totals.append(1000 * microseconds or int(counters.get("throttled_time", 0)))
    return max(totals)
