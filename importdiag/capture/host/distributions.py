"""Finds the distributions behind imported packages, from their metadata files alone."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from importdiag.capture.host.small_files import read_text
from importdiag.model.environment import Distribution, TorchBuild
from importdiag.model.paths import below_site_packages, folders_above
from importdiag.model.source_facts import Release

METADATA = re.compile(r"([^-]+)(?:-([^-]+))?.*\.(?:dist|egg)-info$")
CONDA_RECORD = re.compile(r"(.+)-([^-]+)-[^-]+\.json$")
LOCAL_URL = re.compile(r'"url": *"file://([^"]+)"')
EDITABLE = re.compile(r'"editable": *true')
MODULE_PATH = re.compile(r"((?:\w+/)*\w+)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))")
NOT_FOR_USERS = re.compile(r"(?:^|\.)(?:_|\d)|^(?:tests?|docs?|examples?|benchmarks?)(?:\.|$)|[/-]")
LARGEST_RECORD = 1 << 23
CONDA_NAMES = {"pytorch": "torch"}
TORCH_SETTING = re.compile(r"^(__version__|cuda|hip|xpu)\b[^=\n]*= *['\"]([^'\"]+)['\"]", re.M)
DRIVER_FILES = {
    "NVIDIA driver": ("/sys/module/nvidia/version", "/proc/driver/nvidia/version"),
    "amdgpu driver": ("/sys/module/amdgpu/version",),
    "System ROCm": ("/opt/rocm/.info/version",),
}


class _Installed(NamedTuple):
    version: str
    folder: str
    metadata: str


def listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def imported_distributions(
    origins: Mapping[str, str], search_path: Iterable[str], prefix: str | None
) -> list[Distribution]:
    """`origins` has the file of each top-level package that is not in the standard library."""
    installed: dict[str, list[_Installed]] = defaultdict(list)
    # lib64 is often a link to lib.
    for folder in {os.path.realpath(each): each for each in search_path}.values():
        for name, version, metadata in metadata_in([folder]):
            installed[name].append(_Installed(version or version_in(metadata), folder, metadata))
    names = {normal_name(it): {it} for it in origins if normal_name(it) in installed}
    if unnamed := {package for package in origins if normal_name(package) not in installed}:
        names |= {
            name: its
            for name, copies in installed.items()
            if name not in names and (its := unnamed.intersection(_packages_of(copies[0].metadata)))
        }

    claims = Counter(package for its in names.values() for package in its)
    for name, its in names.items():
        if shared := {package for package in its if claims[package] > 1}:
            parts = modules_of(installed[name][0].metadata)
            names[name] = its - shared | {it for it in parts if it.partition(".")[0] in shared}

    records = map(CONDA_RECORD.match, listing(f"{prefix}/conda-meta") if prefix else ())
    in_conda = {normal_name(CONDA_NAMES.get(each[1], each[1])): each[2] for each in records if each}
    distributions = []
    for name in sorted(names):
        used, *others = installed[name]
        installer = installer_of(used.metadata)
        duplicates = [
            f"{version} by {installer_of(metadata) or 'an unknown installer'} in {folder}"
            for version, folder, metadata in others
        ]
        if name in in_conda and installer in ("pip", "uv") and not others:
            duplicates.append(f"{in_conda[name]} by conda, besides this one by {installer}")
        distributions.append(
            Distribution(name, used.version, installer, duplicates, sorted(names[name]))
        )
    return distributions


def installer_of(metadata: str) -> str | None:
    return read_text(f"{metadata}/INSTALLER", 40).strip() or None


def version_in(metadata: str) -> str:
    match = re.search(r"^Version: (\S+)", read_text(f"{metadata}/PKG-INFO", 2000), re.M)
    return match[1] if match else "unknown"


def _packages_of(metadata: str) -> Iterator[str]:
    if declared := read_text(f"{metadata}/top_level.txt").split():
        yield from declared
    else:
        yield from re.findall(r"^(\w+)[/.]", read_text(f"{metadata}/RECORD", 1 << 14), re.M)


def metadata_in(folders: Iterable[str]) -> Iterator[tuple[str, str | None, str]]:
    """Each distribution's name, the version in its metadata folder's name, and that folder."""
    for folder in folders:
        for match in filter(None, map(METADATA.match, listing(folder))):
            yield normal_name(match[1]), match[2], os.path.join(folder, match[0])


def files_of(metadata: str) -> list[str]:
    """Relative to site-packages, with slashes. Without a list of files, its top-level names."""
    if listed := read_text(f"{metadata}/RECORD", -1):
        return [line.rsplit(",", 2)[0].strip('"') for line in listed.splitlines() if line]
    return [name for package in _packages_of(metadata) for name in (package, f"{package}.py")]


def modules_of(metadata: str) -> list[str]:
    """Its outermost public packages and modules. In a namespace, that is as `google.protobuf`."""
    files, site = files_of(metadata), os.path.dirname(metadata)
    # An editable install has only a file that names the project's folder.
    for pth in [file for file in files if file.endswith(".pth")]:
        for folder in map(Path, filter(os.path.isabs, read_text(f"{site}/{pth}").splitlines())):
            files += [f"{it.parent.name}/__init__.py" for it in folder.glob("*/__init__.py")]
    packages = {file.removesuffix("/__init__.py") for file in files}
    modules = set(read_text(f"{metadata}/top_level.txt").split())
    for match in filter(None, map(MODULE_PATH.fullmatch, files)):
        parts = match[1].split("/")
        outer = (depth for depth in range(1, len(parts)) if "/".join(parts[:depth]) in packages)
        modules.add(".".join(parts[: next(outer, len(parts))]))
    namespaces = {module.partition(".")[0] for module in modules if "." in module}
    return sorted(it for it in modules - namespaces if not NOT_FOR_USERS.search(it))


def release_of(file: str) -> Release | None:
    """The distribution that installed this file."""
    if not (owner := _owner_of(file)):
        return None
    name, version, metadata = owner
    return Release(name, version or version_in(metadata))


def metadata_of(file: str) -> str | None:
    """That distribution's metadata folder."""
    return owner[2] if (owner := _owner_of(file)) else None


def entry_points_of(file: str, group: str) -> list[str] | None:
    """The names in that group that lead into this file's package, wherever that is installed."""
    from importlib.metadata import PathDistribution

    for folder in map(Path, folders_above(file)):
        package = folder.name.removesuffix(".py")
        if not (folder.parent / "__init__.py").exists():
            installed = (PathDistribution(Path(it[2])) for it in metadata_in([str(folder.parent)]))
            points = (point for it in installed for point in it.entry_points.select(group=group))
            return [it.name for it in points if it.module.partition(".")[0] == package]
    return None


def is_of_editable_install(file: str) -> bool:
    metadata = metadata_of(file)
    return bool(metadata and EDITABLE.search(read_text(f"{metadata}/direct_url.json")))


def _owner_of(file: str) -> tuple[str, str | None, str] | None:
    if not (relative := below_site_packages(file)):
        return None
    package = normal_name(re.split(r"[/\\.]", relative)[0])
    installed = list(metadata_in([file.removesuffix(relative)]))
    # Most are named after their package, which saves reading every list of files.
    installed.sort(key=lambda each: (each[0] != package, package not in each[0]))
    for name, version, metadata in installed:
        if listed := read_text(f"{metadata}/RECORD", LARGEST_RECORD):
            is_owner = f"\n{relative}," in f"\n{listed}"
        else:
            is_owner = package in map(normal_name, [name, *_packages_of(metadata)])
        if is_owner:
            return name, version, metadata
    return None


def local_sources(search_path: Iterable[str]) -> dict[str, str]:
    """For each package that was installed from a folder or a file on this machine, that path."""
    sources = {}
    for _, _, metadata in metadata_in(search_path):
        if url := LOCAL_URL.search(read_text(f"{metadata}/direct_url.json")):
            sources.update(dict.fromkeys(_packages_of(metadata), unquote(url[1])))
    return sources


def torch_build(origin: str) -> TorchBuild | None:
    """Reads torch/version.py as text."""
    source = read_text(os.path.join(os.path.dirname(origin), "version.py"))
    settings = dict(TORCH_SETTING.findall(source))
    if "__version__" not in settings:
        return None
    toolkits = {"hip": "ROCm", "cuda": "CUDA", "xpu": "XPU"}
    build = next(
        (f"{name} {settings[key]}" for key, name in toolkits.items() if key in settings), "CPU"
    )
    drivers = {
        name: version[0]
        for name, files in DRIVER_FILES.items()
        if (version := re.search(r"\d+\.\d+[\w.-]*", " ".join(map(read_text, files))))
    }
    return TorchBuild(settings["__version__"], build, drivers)
