"""What a path says by its text alone. No file is touched: it may be of another machine.

That machine may be of another kind too, so a path's own form decides how it is taken apart.
"""

from __future__ import annotations

import ntpath
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

PACKAGES = re.compile(r"(?s).*[/\\](?:site|dist)-packages(?:[/\\]|$)")
# `Lib` is its name on Windows and in CPython's source tree.
STANDARD_LIBRARY = re.compile(r"(?s).*(?:/lib(?:64)?/python3\.\d+t?|[/\\]Lib|\\DLLs)(?:[/\\]|$)")
# Before 3.11, Python on Windows spells it like a folder that many projects have.
OLD_WINDOWS_LIBRARY = re.compile(r"(?s).*\\lib\\(?=(\w+))")
# A framework build for macOS has a capital.
PYTHON_PROGRAM = re.compile(r"([Pp]ython|pypy)[\d.]*[a-z]{0,2}(\.exe|\.EXE)?")
LAUNCHER_FOLDERS = ("bin", "Scripts")
# On Windows, a console script is a program with a zip file at its end.
INSIDE_A_LAUNCHER = re.compile(r"(?i)(?<=\.exe)\\__main__\.py$")
WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\|[^/]*\\[^/\\]+$")


def is_windows_path(path: str) -> bool:
    return not path.startswith("/") and bool(WINDOWS_PATH.match(path))


def _rules_for(path: str) -> Any:
    return ntpath if is_windows_path(path) else posixpath


def basename(path: str) -> str:
    return str(_rules_for(path).basename(path))


def dirname(path: str) -> str:
    return str(_rules_for(path).dirname(path))


def with_folder(path: str) -> str:
    return f"{basename(dirname(path))}/{basename(path)}"


def normalised(path: str) -> str:
    return str(_rules_for(path).normpath(path))


def is_absolute(path: str) -> bool:
    return bool(_rules_for(path).isabs(path))


def with_slashes(path: str) -> str:
    return path.replace("\\", "/") if is_windows_path(path) else path


def common_folder(paths: Sequence[str]) -> str:
    return str(_rules_for(paths[0]).commonpath(paths))


def folders_above(path: str) -> Iterator[str]:
    """The path itself comes first."""
    yield (path := normalised(path))
    while path != (path := dirname(path)) and path:
        yield path


@lru_cache(maxsize=4096)
def absolute_path(path: str, folder: str | None) -> str:
    """As a process that works in that folder sees it."""
    rules = _rules_for(folder if folder and not is_absolute(path) else path)
    return str(rules.normpath(rules.join(folder or "", path)))


def below(path: str, folder: str) -> str | None:
    """The rest of the path: empty for that folder itself, and None outside it."""
    start, wanted = f"{path}/", f"{folder.rstrip('/')}/"
    if is_windows_path(folder):
        start, wanted = (
            it.replace("\\", "/").lower() for it in (start, folder.rstrip("\\/") + "/")
        )
    return path[len(wanted) :] if start.startswith(wanted) else None


def is_within(path: str, folder: str) -> bool:
    return below(path, folder) is not None


@lru_cache(maxsize=4096)
def below_site_packages(path: str) -> str | None:
    match = PACKAGES.match(path)
    return path[match.end() :] if match else None


@lru_cache(maxsize=4096)
def below_standard_library(path: str) -> str | None:
    """site-packages is in that folder, but is no part of the library."""
    if is_installed(path):
        return None
    match = STANDARD_LIBRARY.match(path)
    if not match and (old := OLD_WINDOWS_LIBRARY.match(path)) and old[1] in sys.stdlib_module_names:
        match = old
    return path[match.end() :] if match else None


def is_installed(path: str) -> bool:
    return below_site_packages(path) is not None


def is_standard(path: str) -> bool:
    return below_standard_library(path) is not None


def is_python_program(path: str) -> bool:
    return bool(PYTHON_PROGRAM.fullmatch(basename(path)))


def is_console_script(path: str) -> bool:
    return basename(dirname(INSIDE_A_LAUNCHER.sub("", path))) in LAUNCHER_FOLDERS


def environment_of(program: str) -> str:
    """The prefix of an interpreter or a console script. On Windows, Python may be at its top."""
    folder = dirname(INSIDE_A_LAUNCHER.sub("", program))
    return (
        folder if is_windows_path(program) and not is_console_script(program) else dirname(folder)
    )


def top_level_of(module: str, file: str) -> str:
    """The outermost package's folder, or the file of a module that is in no package."""
    for _ in range(module.count(".") + basename(file).startswith("__init__.")):
        file = dirname(file)
    return file


def search_entry_of(module: str, file: str) -> str:
    """The entry of sys.path that the module was found under."""
    return dirname(top_level_of(module, file)) or "."
