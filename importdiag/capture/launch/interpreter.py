"""Chooses the environment and the interpreter that a target runs in."""

from __future__ import annotations

import importlib.util
import logging
import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from importdiag.capture.launch.workspace import plain_environment
from importdiag.model.errors import UsageError
from importdiag.model.imports import package_of
from importdiag.model.paths import folders_above, is_python_program
from importdiag.model.target import Settings, Target

log = logging.getLogger(__name__)

IMPORT_STATEMENT = re.compile(r"(?:^|[;\n])\s*(?:from|import)\s+(\w+)")
# On Windows, python3 is usually a link to the Microsoft Store.
PYTHON_ON_PATH = "python" if sys.platform == "win32" else "python3"
# uv and pipx leave these in an environment that is for one tool alone.
MARKS_OF_A_TOOL = ("uv-receipt.toml", "pipx_metadata.json")


def choose_interpreter(target: Target, given: str | None, folder: str | None = None) -> str:
    """Symbolic links are kept: resolving one would leave its virtual environment."""
    names = target.modules or IMPORT_STATEMENT.findall(target.code or "")
    return environments_interpreter(given, folder) or interpreter_that_finds(names, folder)


def environments_interpreter(given: str | None, folder: str | None = None) -> str | None:
    """The order is uv's. Many shells activate conda's base by themselves, so it comes last."""
    if given is not None:
        return checked_interpreter(given)
    is_base = os.environ.get("CONDA_DEFAULT_ENV") in ("base", "root")
    conda = _activated("CONDA_PREFIX")
    return _activated("VIRTUAL_ENV") or (None if is_base else conda) or _of_project(folder) or conda


def interpreter_that_finds(modules: Iterable[str], folder: str | None = None) -> str:
    """For where there is no environment."""
    if all(_own_interpreter_finds(package_of(name), folder) for name in modules):
        log.info("the interpreter is importdiag's own, which finds the target's modules")
        return sys.executable
    log.info("the interpreter is the one on PATH, as importdiag's own lacks the target's modules")
    return shutil.which(PYTHON_ON_PATH) or sys.executable


def with_environment_first(target: Target, settings: Settings) -> Settings:
    """A command, and what it starts, is looked up in the environment as if that were activated."""
    if not target.command:
        return settings
    program = target.command[0]
    is_whole = os.path.isabs(program) or (is_python_program(program) and os.path.dirname(program))
    return settings if is_whole and settings.python is None else activating(settings)


def activating(settings: Settings) -> Settings:
    python = environments_interpreter(settings.python, settings.folder)
    path = os.get_exec_path(plain_environment(settings.environment))
    if not python or path[:1] == [os.path.dirname(python)]:
        return settings
    return replace(settings, environment={**settings.environment, "PATH": path_with(python, path)})


def path_with(python: str, path: Iterable[str]) -> str:
    programs = os.path.dirname(python)
    # conda on Windows keeps Python at the top, and its programs below.
    scripts = filter(os.path.isdir, [os.path.join(programs, "Scripts")])
    return os.pathsep.join([programs, *scripts, *path])


def site_packages_in(prefix: str) -> list[str]:
    patterns = ("lib/python*/site-packages", "Lib/site-packages")
    return [str(folder) for pattern in patterns for folder in Path(prefix).glob(pattern)]


def _activated(variable: str) -> str | None:
    return _python_in(prefix) if (prefix := os.environ.get(variable)) else None


def _of_project(folder: str | None) -> str | None:
    """The nearest one, in this folder or above it."""
    try:
        start = os.path.abspath(folder or os.curdir)
    except OSError:  # The current folder has been removed.
        return None
    for parent in folders_above(start):
        is_a_root = os.path.isfile(os.path.join(parent, "pyproject.toml"))
        moved = is_a_root and os.environ.get("UV_PROJECT_ENVIRONMENT")
        prefix = os.path.join(parent, moved or ".venv")
        if is_python_environment(prefix) and not _is_a_strangers(prefix):
            log.info("the project's environment is %s", prefix)
            if python := _python_in(prefix):
                return python
            raise UsageError(f"{prefix} has no working interpreter: make it anew, or give --python")
    return None


def is_python_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, it)) for it in ("pyvenv.cfg", "conda-meta"))


def _is_a_strangers(prefix: str) -> bool:
    """Anyone can put a program in a folder such as /tmp."""
    if sys.platform == "win32":
        return False
    is_public = os.stat(os.path.dirname(prefix)).st_mode & stat.S_IWOTH
    return bool(is_public) and os.lstat(prefix).st_uid not in (0, os.getuid())


def _python_in(environment: str) -> str | None:
    for relative in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"):
        if found := shutil.which(os.path.join(environment, relative)):
            return os.path.abspath(found)
    return None


def checked_interpreter(given: str, option: str = "--python") -> str:
    path, named = os.path.expanduser(given), f"{option} {given}".lstrip()
    if found := (os.path.isdir(path) and _python_in(path)) or shutil.which(path):
        if not _is_supported_python(found):
            raise UsageError(f"{named}: not CPython 3.8 or later")
        return os.path.abspath(found)
    if os.path.isdir(path):
        raise UsageError(f"{named}: a folder with no interpreter in it")
    problem = "not executable" if os.path.exists(path) else "no such interpreter"
    raise UsageError(f"{named}: {problem}")


@cache
def _is_supported_python(path: str) -> bool:
    """Goes by the name where it can: running the interpreter would warm the page cache."""
    if named := re.fullmatch(r"python(\d)\.(\d+)t?", os.path.basename(os.path.realpath(path))):
        return (int(named[1]), int(named[2])) >= (3, 8)
    question = "import sys; print(sys.version_info >= (3, 8) and sys.implementation.name)"
    return ask(path, question).strip() == "cpython"


def ask(python: str, question: str) -> str:
    """What that code prints. No site hook runs, and nothing from the current folder."""
    try:
        command = [python, "-I", "-S", "-c", question]
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(answer.stdout)


def _own_interpreter_finds(package: str, folder: str | None) -> bool:
    """Finding a top-level name runs none of its code. The target has the current folder and
    PYTHONPATH on its search path, and our own process may not."""
    listed = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    try:
        start = folder or os.getcwd()
        if PathFinder.find_spec(package, [os.path.join(start, it) for it in ("", *listed)]):
            return not _is_only_for_importdiag()
        return bool(importlib.util.find_spec(package))
    except (ImportError, ValueError, OSError):
        return False


def _is_only_for_importdiag() -> bool:
    """Our environment then has nothing that the user's own code needs."""
    return any(os.path.exists(os.path.join(sys.prefix, mark)) for mark in MARKS_OF_A_TOOL)
