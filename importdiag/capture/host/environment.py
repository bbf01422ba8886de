"""Describes the environment that a target ran in, by reading files. No code of its is run."""

from __future__ import annotations

import logging
import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from importdiag.capture.host.cpus import cpu_count, cpu_quota
from importdiag.capture.host.distributions import imported_distributions, torch_build
from importdiag.capture.host.mounts import read_mounts
from importdiag.capture.host.small_files import PATIENCE_S, read_text, with_patience
from importdiag.model.environment import Environment
from importdiag.model.imports import package_of
from importdiag.model.machine import mount_of
from importdiag.model.paths import absolute_path, environment_of
from importdiag.model.report import Report
from importdiag.model.units import counted

log = logging.getLogger(__name__)

ALLOWED_VARIABLES = re.compile(
    r"PYTHON(PATH|HOME|DONTWRITEBYTECODE|PYCACHEPREFIX|OPTIMIZE|NOUSERSITE|USERBASE|SAFEPATH|MALLOC"
    r"|DEVMODE|TRACEMALLOC|_GIL|_JIT|_LAZY_IMPORTS|_FROZEN_MODULES)"
    r"|LD_(LIBRARY_PATH|PRELOAD|AUDIT|BIND_NOW)|GLIBC_TUNABLES|MALLOC_ARENA_MAX"
    r"|(OMP|MKL|OPENBLAS|NUMEXPR)_NUM_THREADS|(CUDA|HIP|ROCR)_VISIBLE_DEVICES"
    r"|CUDA_(HOME|MODULE_LOADING|CACHE_DISABLE)|ROCM_PATH|HSA_OVERRIDE_GFX_VERSION"
    r"|AMDGPU_ASIC_ID_TABLE_PATHS|TORCH_DEVICE_BACKEND_AUTOLOAD|PYTORCH_JIT"
    r"|COVERAGE_(CORE|PROCESS_START)|UV_(COMPILE_BYTECODE|LINK_MODE)|HF_HUB_OFFLINE"
    r"|MPLBACKEND|MPLCONFIGDIR|SETUPTOOLS_USE_DISTUTILS"
)
CONTAINER_FILES = {
    "/.dockerenv": "Docker",
    "/run/.containerenv": "Podman",
    "/.singularity.d": "Apptainer",
}


def describe_environment(
    report: Report, variables: Mapping[str, str], has_our_files: bool = True
) -> Environment:
    """Never raises: a fact that cannot be had is left out."""
    environment = Environment(python=report.python.version)

    def describe() -> None:
        with _leaving_out("machine"):
            _describe_machine(environment, variables)
        if not has_our_files:
            environment.system = environment.libc = None
            environment.container = "other than importdiag's"
            return
        with _leaving_out("installation"):
            _describe_installation(environment, report)

    if not with_patience(describe):
        log.info("gave up reading the environment's files after %d s", PATIENCE_S)
    return environment


@contextmanager
def _leaving_out(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.info("some facts about the %s are left out: %r", subject, error)


def _describe_machine(environment: Environment, variables: Mapping[str, str]) -> None:
    environment.variables = {
        name: variables[name] for name in sorted(variables) if ALLOWED_VARIABLES.fullmatch(name)
    }
    release = re.search(r'^PRETTY_NAME="?([^"\n]+)', read_text("/etc/os-release"), re.M)
    environment.system = release[1] if release else platform.system()
    environment.kernel = f"{platform.system()} {platform.release()} {platform.machine()}"
    with suppress(AttributeError, OSError, ValueError):
        environment.libc = os.confstr("CS_GNU_LIBC_VERSION")
    if not environment.libc and "ld-musl" in read_text("/proc/self/maps"):
        environment.libc = "musl"
    environment.container = container_name(variables) or "none detected"
    environment.cpus, environment.cpu_quota = cpu_count(), cpu_quota()


def container_name(variables: Mapping[str, str]) -> str | None:
    if "KUBERNETES_SERVICE_HOST" in variables:
        return "Kubernetes"
    for path, name in CONTAINER_FILES.items():
        if os.path.exists(path):
            return name
    manager = re.search("kubepods|docker|containerd|lxc", read_text("/proc/1/cgroup"))
    return manager[0] if manager else None


def _describe_installation(environment: Environment, report: Report) -> None:
    main, mounts = report.main, read_mounts()
    folders = {entry or ".": absolute_path(entry, main.folder) for entry in main.search_path}
    environment.filesystems = {
        entry: mount.type for entry, path in folders.items() if (mount := mount_of(path, mounts))
    }
    environment.bytecode = _bytecode_state(report, environment.variables)
    prefix = environment_of(report.python.path) if report.python.path else None
    if prefix:
        environment.installation = _installation(prefix)
    origins = {
        package_of(row.name): row.origin or ""
        for process in report.processes
        for row in process.imports
        if "." not in row.name
        and row.name not in sys.stdlib_module_names
        and (row.origin or not row.error)
    }
    if "torch" in origins:
        environment.torch = torch_build(origins["torch"])
    environment.distributions = imported_distributions(origins, folders.values(), prefix)


def _installation(prefix: str) -> str:
    if configuration := read_text(f"{prefix}/pyvenv.cfg"):
        maker = re.search(r"^(uv|virtualenv) *=", configuration, re.M)
        shared = re.search(r"^include-system-site-packages *= *true", configuration, re.M)
        details = [maker[1] if maker else "venv", *(["with system packages"] if shared else [])]
        return f"virtual environment ({', '.join(details)})"
    return "conda environment" if os.path.isdir(f"{prefix}/conda-meta") else "no environment"


def _bytecode_state(report: Report, variables: Mapping[str, str]) -> str | None:
    if not report.main.instrumented or report.window:
        return None
    imports = report.main.imports
    compiled = sum(any(cell.cause == "compile" for cell in row.ledger) for row in imports)
    state = f"{counted(compiled, 'module')} compiled from source" if compiled else "all cached"
    return state + (", writing is off" if variables.get("PYTHONDONTWRITEBYTECODE") else "")
