"""Chooses the interpreter for a `MODULE` or `-c` target."""

from __future__ import annotations

import importlib.util
import logging
import os
import re
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder

from importdiag.model.errors import UsageError
from importdiag.model.imports import package_of
from importdiag.model.target import Target

log = logging.getLogger(__name__)

IMPORT_STATEMENT = re.compile(r"(?:^|[;\n])\s*(?:from|import)\s+(\w+)")


def choose_interpreter(target: Target, given: str | None, folder: str | None = None) -> str:
    """Symbolic links are kept: resolving one would leave its virtual environment."""
    if given is not None:
        return checked_interpreter(given)
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if activated := os.environ.get(variable) and _python_in(os.environ[variable]):
            log.info("the interpreter is that of $%s", variable)
            return activated
    names = target.modules or IMPORT_STATEMENT.findall(target.code or "")
    if all(_own_interpreter_finds(package_of(name), folder) for name in names):
        log.info("the interpreter is importdiag's own, which finds the target's modules")
        return sys.executable
    # On Windows, python3 is usually a link to the Microsoft Store.
    name = "python" if sys.platform == "win32" else "python3"
    log.info("the interpreter is %s on PATH, as importdiag's own lacks the target's modules", name)
    return shutil.which(name) or sys.executable


def _python_in(environment: str) -> str | None:
    for relative in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"):
        if found := shutil.which(os.path.join(environment, relative)):
            return os.path.abspath(found)
    return None


def checked_interpreter(given: str, option: str = "--python") -> str:
    path = os.path.expanduser(given)
    if found := shutil.which(path) or (os.path.isdir(path) and _python_in(path)):
        if not _is_supported_python(found):
            raise UsageError(f"{option} {given}: not CPython 3.8 or later")
        return os.path.abspath(found)
    if os.path.isdir(path):
        raise UsageError(f"{option} {given}: a folder with no interpreter in it")
    problem = "not executable" if os.path.exists(path) else "no such interpreter"
    raise UsageError(f"{option} {given}: {problem}")


def _is_supported_python(path: str) -> bool:
    """Goes by the name where it can: running the interpreter would warm the page cache."""
    if named := re.fullmatch(r"python(\d)\.(\d+)t?", os.path.basename(os.path.realpath(path))):
        return (int(named[1]), int(named[2])) >= (3, 8)
    question = "import sys; print(sys.version_info >= (3, 8) and sys.implementation.name)"
    try:
        answer = subprocess.run(
            [path, "-S", "-c", question], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return answer.stdout.strip() == b"cpython"


def _own_interpreter_finds(package: str, folder: str | None) -> bool:
    """Finding a top-level name runs none of its code. The target has the current folder and
    PYTHONPATH on its search path, and our own process may not."""
    listed = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    try:
        start = folder or os.getcwd()
        here = PathFinder.find_spec(package, [os.path.join(start, it) for it in ("", *listed)])
        return bool(here or importlib.util.find_spec(package))
    except (ImportError, ValueError, OSError):
        return False
