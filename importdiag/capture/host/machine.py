"""Answers the analysis's questions about this machine."""

from __future__ import annotations

import mmap
import os
import stat
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import psutil

from importdiag.capture.host.small_files import read_text
from importdiag.model.recording import BytecodeFacts, Mount
from importdiag.model.stack import GENERATED_CODE, Address

CGROUPS = Path("/sys/fs/cgroup")


class LocalMachine:
    def __init__(self) -> None:
        self._offsets: dict[str, set[int]] = defaultdict(set)
        self._names: dict[str, dict[int, str]] = {}

    def expect(self, address: Address) -> Address:
        """Announces an address that may be asked for, so that its library is scanned only once."""
        self._offsets[address.library].add(address.offset)
        return address

    def symbol(self, address: Address) -> str:
        from importdiag.capture.host.symbols import function_names, readable

        library = address.library
        if library == GENERATED_CODE:
            return library
        if library not in self._names or address.offset not in self._offsets[library]:
            self.expect(address)
            self._names[library] = function_names(library, self._offsets[library])
        name = self._names[library].get(address.offset)
        return readable(name) if name else f"{os.path.basename(library)}+{address.offset:#x}"

    @cached_property
    def _mounts(self) -> dict[str, str]:
        try:
            return {part.mountpoint: part.fstype for part in psutil.disk_partitions(all=True)}
        except (OSError, psutil.Error):
            return {}

    def mount_of(self, path: str) -> Mount | None:
        """Goes by the path's text: following its links could block on the very mount at fault."""
        for place in (Path(path), *Path(path).parents):
            if str(place) in self._mounts:
                return Mount(str(place), self._mounts[str(place)])
        return None

    def is_named_pipe(self, path: str) -> bool:
        mount = self.mount_of(path)
        if not mount or mount.is_remote:
            return False  # Asking could block.
        try:
            return stat.S_ISFIFO(os.lstat(path).st_mode)
        except (OSError, ValueError):
            return False

    def file_contains(self, path: str, text: str) -> bool:
        try:
            with (
                open(path, "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                return data.find(text.encode()) >= 0
        except (OSError, ValueError):
            return False

    def folder_holding(self, name: str, near: str) -> str | None:
        home = Path(near).parent
        project = Path(near).name.partition(".")[0].partition("_")[0]
        folders = [
            home,
            *(Path(top, "share", project) for top in (home.parent, "/usr", "/opt/amdgpu")),
        ]
        return next((str(folder) for folder in folders if os.path.exists(folder / name)), None)

    def bytecode_facts(self, source: str, cache: str) -> BytecodeFacts:
        existing = next((place for place in Path(cache).parents if os.path.exists(place)), None)
        return BytecodeFacts(
            is_cached_now=os.path.exists(cache),
            is_writable=existing is not None and os.access(existing, os.W_OK),
            installer=_installer_of(Path(source)),
        )


def _installer_of(source: Path) -> str | None:
    for package in (source, *source.parents):
        if package.parent.name in ("site-packages", "dist-packages"):
            own = package.parent.glob(f"{package.stem}-*.dist-info/INSTALLER")
            marker = next(own, None) or next(package.parent.glob("*.dist-info/INSTALLER"), None)
            return read_text(marker).strip() or None if marker else None
    return None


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
