"""Decides what goes into a kit, and has the target's Python write it."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from importdiag.capture.host.distributions import local_sources
from importdiag.capture.launch.interpreter import ask
from importdiag.capture.launch.workspace import PROBE_SOURCES
from importdiag.kit.folder import FORMAT, HOOK, PACK, PACK_MARK
from importdiag.kit.lazy.deferrals import Deferrals
from importdiag.kit.mapped_pages import Touched
from importdiag.kit.read_plan import MOST_READ, PROJECT, ReadPlan, Roots
from importdiag.kit.secrets import may_hold_a_secret
from importdiag.model.errors import UsageError
from importdiag.model.file_uses import FileUse, bytecode_of, cache_tag, uses_of
from importdiag.model.imports import package_of
from importdiag.model.paths import below_site_packages, environment_of, is_installed, is_standard
from importdiag.model.recording import ProcessRecording, Recording
from importdiag.model.target import interpreter_flags

RUNTIME = Path(__file__).with_name("runtime")
PARTS = [
    PROBE_SOURCES / "boot.py",
    *(RUNTIME / f"{name}.py" for name in ("stamps", "finding", "reading_ahead", "serving")),
]
BASE_PREFIX = "import os, sys; os.write(1, os.fsencode(sys.base_prefix))"


class Packed(NamedTuple):
    modules: int
    # The modules that may hold a secret.
    private: list[str]
    plan: ReadPlan
    # Of the packed modules, but for the standard library.
    sources: list[str]
    # All that a start reads, with a kit or without.
    files: set[str]


class Packer:
    def __init__(
        self, recording: Recording, process: ProcessRecording, touched: Touched, optimize: str
    ) -> None:
        """The kit is for the Python of that process. `optimize` is its PYTHONOPTIMIZE."""
        self._python, self._touched = process.executable or "", touched
        level = int(optimize) if optimize.isdecimal() else bool(optimize)
        self._level = max(level, interpreter_flags(process.command).count("O"))
        if not (base_prefix := ask(self._python, BASE_PREFIX)):
            raise UsageError(f"a kit needs an interpreter to make it, and {self._python} is none")
        self._tag = cache_tag(process) + f".opt-{self._level}" * bool(self._level)
        self._arguments = [word for it in recording.processes for word in it.command[1:]]
        self._machine = recording.machine
        # A project that is installed from its folder is still the user's own code.
        local = local_sources(process.search_path)
        self._own_packages = {name for name, folder in local.items() if os.path.isdir(folder)}
        self._roots = Roots(environment_of(self._python), base_prefix, process.folder or "")
        versions = (None, process.python_version)
        alike = [it for it in recording.processes if it.python_version in versions]
        uses = uses_of(replace(recording, processes=alike))
        # A module may have come from an archive, or from a temporary folder.
        self._uses = [use for use in uses if use.how != "module" or os.path.isfile(use.path)]

    def pack(self, folder: Path, deferrals: Deferrals) -> Packed:
        first: dict[str, str] = {}
        for use in (use for use in self._uses if use.how == "module"):
            first.setdefault(use.module or "", use.path)
        # In the order of use, as the pack is read in that order. Deferred ones are read last.
        in_order = sorted(first, key=deferrals.avoided.__contains__)
        origins = {name: first[name] for name in in_order}
        sources = {name: path for name, path in origins.items() if path.endswith(".py")}
        private = [name for name, path in sources.items() if self._is_private(name, path)]
        packed = {name: path for name, path in sources.items() if name not in private}
        judged = [path for name, path in sources.items() if name in deferrals.avoided]
        plan = self._plan(_without(deferrals.avoided, self._uses), private, judged)
        folder.mkdir()
        shutil.copyfile(RUNTIME / HOOK, folder / HOOK)
        edited = {
            name: [path, _written(folder.parent / f"edited-{name}", edit.content), edit.lines]
            for name, path in packed.items()
            if (edit := deferrals.edited.get(path))
        }
        order = {
            "mark": f"{PACK_MARK.decode()}{FORMAT}",
            "pack": str(folder / PACK),
            "servers": self._servers(origins.values()),
            "parts": list(map(str, PARTS)),
            "origins": origins,
            "sources": packed,
            "edited": edited,
            "judged": list(map(self._roots.split, [*deferrals.edited, *judged])),
            "roots": self._roots.folders,
            "project": [self._roots.folders[PROJECT], plan.landmark()],
            "jobs": plan.jobs,
            "samples": plan.samples(),
            "most_read": MOST_READ,
        }
        left_out = self._run_packer(_written(folder.parent / "order", json.dumps(order).encode()))
        caches = (bytecode_of(path, self._tag) for path in sources.values())
        files = {*plan.files, *sources.values(), *caches}
        unpublished = [path for path in packed.values() if not is_standard(path)]
        return Packed(len(packed) - len(left_out), private, plan, unpublished, files)

    def _is_private(self, name: str, source: str) -> bool:
        is_own = not (is_installed(source) or is_standard(source))
        return (is_own or package_of(name) in self._own_packages) and may_hold_a_secret(source)

    def _servers(self, files: Iterable[str]) -> list[int]:
        """What FUSE serves may be an image."""
        devices = {os.stat(folder).st_dev: folder for folder in set(map(os.path.dirname, files))}
        mounts = {it: self._machine.mount_of(os.path.realpath(devices[it])) for it in devices}
        return [
            it
            for it, mount in mounts.items()
            if mount and mount.is_remote and "fuse" not in mount.type
        ]

    def _plan(
        self, uses: Sequence[FileUse], unpacked: Collection[str], judged: Sequence[str]
    ) -> ReadPlan:
        plan = ReadPlan(self._roots, self._touched, self._arguments)
        for use in uses:
            if use.how != "module":
                plan.add_use(use)
                continue
            plan.add_module(use.module or "", use.path)
            if not use.path.endswith(".py"):
                plan.add_file(use.path)
            elif use.module in unpacked:
                plan.add_file(bytecode_of(use.path, self._tag))
        for path in judged:
            plan.add_source(path)
        return plan

    def _run_packer(self, order: str) -> list[str]:
        flags = ["-I", "-S", "-B", *["-O"] * self._level]
        command = [self._python, *flags, str(RUNTIME / "packer.py"), order]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            last = os.fsdecode(done.stderr).strip().rpartition("\n")[2]
            raise UsageError(f"the pack could not be written: {last}")
        return list(json.loads(done.stdout))


def _written(path: Path, content: bytes) -> str:
    path.write_bytes(content)
    return str(path)


def _package_of_file(path: str) -> str:
    """With the libraries that a wheel keeps beside it, as in `scipy.libs`."""
    return re.split(r"[./\\]", below_site_packages(path) or "")[0]


def _without(avoided: Collection[str], uses: Sequence[FileUse]) -> list[FileUse]:
    gone = {_package_of_file(use.path) for use in uses if use.module in avoided}
    rest = [use for use in uses if use.module not in avoided]
    gone -= {"", *(_package_of_file(use.path) for use in rest if use.how == "module")}
    return [use for use in rest if _package_of_file(use.path) not in gone]
