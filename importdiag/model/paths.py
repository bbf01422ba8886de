"""What a path says by its text alone. No file is touched: it may be of another machine."""

from __future__ import annotations

import os
import re
from functools import lru_cache

PACKAGES = re.compile(r"(?s).*[/\\](?:site|dist)-packages(?:[/\\]|$)")
# `Lib` is its name on Windows and in CPython's source tree.
STANDARD_LIBRARY = re.compile(r"(?s).*(?:/lib(?:64)?/python3\.\d+t?|[/\\]Lib)(?:[/\\]|$)")
PYTHON_PROGRAM = re.compile(r"(python|pypy)[\d.]*[a-z]{0,2}(\.exe)?")
LAUNCHER_FOLDERS = ("bin", "Scripts")


def absolute_path(path: str, folder: str | None) -> str:
    """As a process that works in that folder sees it."""
    return os.path.normpath(os.path.join(folder or "", path))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


@lru_cache(maxsize=4096)
def below_site_packages(path: str) -> str | None:
    """The rest of the path: empty for that folder itself, and None outside it."""
    match = PACKAGES.match(path)
    return path[match.end() :] if match else None


@lru_cache(maxsize=4096)
def below_standard_library(path: str) -> str | None:
    """Likewise. site-packages is in that folder, but is no part of the library."""
    match = None if is_installed(path) else STANDARD_LIBRARY.match(path)
    return path[match.end() :] if match else None


def is_installed(path: str) -> bool:
    return below_site_packages(path) is not None


def is_standard(path: str) -> bool:
    return below_standard_library(path) is not None


def is_python_program(path: str) -> bool:
    return bool(PYTHON_PROGRAM.fullmatch(os.path.basename(path)))


def is_console_script(path: str) -> bool:
    return os.path.basename(os.path.dirname(path)) in LAUNCHER_FOLDERS


def top_level_of(module: str, file: str) -> str:
    """The outermost package's folder, or the file of a module that is in no package."""
    for _ in range(module.count(".") + os.path.basename(file).startswith("__init__.")):
        file = os.path.dirname(file)
    return file


def search_entry_of(module: str, file: str) -> str:
    """The entry of sys.path that the module was found under."""
    return os.path.dirname(top_level_of(module, file)) or "."
