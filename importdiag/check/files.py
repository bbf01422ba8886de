"""Reads the budgets in pyproject.toml and the lock file, and takes turns to edit them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from importdiag.check import lock
from importdiag.check.budget import Budget, budget_from, unknown
from importdiag.model.errors import InputError, NewerFormat, UsageError
from importdiag.output.files import is_special
from importdiag.readers.input_files import encoding_of

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LOCK_NAME = "importdiag.lock"
TABLE = "[[tool.importdiag.budgets]]"
# An edit takes milliseconds.
PATIENCE_S = 30


def nearest_configuration(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        if (folder / "pyproject.toml").is_file():
            return folder / "pyproject.toml"
        if (folder / ".git").exists():
            break
    return None


def find_configuration(start: Path) -> Path:
    if path := nearest_configuration(start):
        return path
    raise InputError(
        f"no budgets: there is no pyproject.toml with a {TABLE} table here. "
        "Add one with: importdiag check --init mypkg"
    )


def read_budgets(path: Path) -> list[Budget]:
    """Raises InputError."""
    if not (budgets := budgets_in(path)):
        raise InputError(f"{path}: no budgets: add a {TABLE} table, as check --init TARGET does")
    return budgets


def budgets_in(path: Path, data: bytes | None = None) -> list[Budget]:
    """`data` stands in for the file's content."""
    try:
        tools = read_toml(path, data).get("tool")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    section = tools.get("importdiag", {}) if isinstance(tools, dict) else {}
    if not isinstance(section, dict):
        raise InputError(f"{path}: write each budget as a {TABLE} table")
    for key in section.keys() - {"budgets"}:
        raise InputError(f"{path}: tool.importdiag: {unknown('key', key, ['budgets'])}")
    tables = section.get("budgets", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: write each budget as a {TABLE} table, with double brackets")
    budgets: dict[str, Budget] = {}
    for number, table in enumerate(tables, 1):
        try:
            budget = budget_from(table)
        except UsageError as error:
            label = repr(table["name"]) if isinstance(table.get("name"), str) else number
            raise InputError(f"{path}: budget {label}: {error}") from None
        if budgets.setdefault(budget.name, budget) is not budget:
            raise InputError(f"{path}: two budgets have the name {budget.name!r}")
    return list(budgets.values())


def read_lock(path: Path) -> list[lock.LockEntry] | None:
    """None if there is no such file, or nothing in it. Raises InputError."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    if path.is_dir():
        raise InputError(f"{path}: a folder, not a lock file")
    try:
        return lock.from_document(read_toml(path))
    except NewerFormat as error:
        raise InputError(f"{path}: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}; mend it, or delete it and run check --update") from None


@contextmanager
def editing(path: Path) -> Iterator[None]:
    """Read the file again inside this, as it may have changed while the targets ran."""
    import filelock

    if is_special(str(path)):
        yield
        return
    # This kind of lock also holds between hosts, and leaves no file in the project.
    folder, name = os.path.split(os.path.realpath(path))
    turn = filelock.SoftFileLock(os.path.join(folder, f".{name}.editing"))
    try:
        turn.acquire(PATIENCE_S)
    except filelock.Timeout:
        raise UsageError(
            f"cannot write {path}: if no other check is running, remove {turn.lock_file}"
        ) from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield
    finally:
        turn.release()


def read_toml(path: Path, data: bytes | None = None) -> dict[str, Any]:
    if path.is_char_device() and not str(path).startswith("/dev/std"):
        raise InputError("a device, not a file")
    try:
        data = path.read_bytes() if data is None else data
        return tomllib.loads(data.decode(encoding_of(data)))
    except OSError as error:
        raise InputError(error.strerror) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8, which TOML requires") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None
