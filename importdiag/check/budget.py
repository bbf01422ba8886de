"""A budget, and the checks on one as a user wrote it."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import field
from typing import Any, NoReturn

from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError
from importdiag.model.report import FINDING_KINDS
from importdiag.model.target import Target
from importdiag.model.units import shortened

TARGET_KEYS = ("module", "code", "command")
RULE_KEYS = (
    "max_ms", "max_modules", "max_memory_mb", "forbid", "forbid_findings", "max_regression",
)  # fmt: skip
KEYS = ("name", *TARGET_KEYS, "until_ok", *RULE_KEYS, "lock", "timeout")
DEFAULT_TIMEOUT_S = 600.0

PERCENTAGE = re.compile(r"\s*\+?(\d{1,9}(?:\.\d+)?)\s*%\s*")
MODULE_PATTERN = re.compile(r"(?:[\w*?-]|\[[^]]+\])+(?:\.(?:[\w*?-]|\[[^]]+\])+)*")


@dataclass(frozen=True)
class Budget:
    name: str
    target: Target
    max_ms: float | None = None
    max_modules: int | None = None
    forbid: list[str] = field(default_factory=list)
    forbid_findings: list[str] = field(default_factory=list)
    # A share: 0.1 is 10%.
    max_regression: float | None = None
    timeout: float = DEFAULT_TIMEOUT_S
    max_memory_mb: float | None = None
    # Whether it must keep to the lock. None if that depends on there being one.
    lock: bool | None = None
    until_ok: str | None = None

    @property
    def rules(self) -> list[str]:
        return [key for key in RULE_KEYS if getattr(self, key) not in (None, [])]


def unknown(what: str, word: str, valid: Collection[str]) -> str:
    """The complaint about a misspelt word, with the nearest valid one."""
    near = difflib.get_close_matches(word.lower(), valid, 1, cutoff=0.4)
    hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(valid)}"
    return f"unknown {what} {shortened(word, 60)!r}; {hint}"


def budget_from(table: Mapping[str, Any]) -> Budget:
    """Takes the keys of one [[tool.importdiag.budgets]] table. Raises UsageError."""
    for key in table:
        if key not in KEYS:
            raise UsageError(unknown("key", key, KEYS))
    target = _target(table)
    kinds = _words(table, "forbid_findings", '["network"]')
    for kind in kinds:
        if kind not in FINDING_KINDS:
            raise UsageError(f"forbid_findings: {unknown('kind', kind, FINDING_KINDS)}")
    patterns = _words(table, "forbid", '["torch"]')
    for pattern in patterns:
        # A path or a requirement would match nothing, and pass for ever.
        if not MODULE_PATTERN.fullmatch(pattern):
            raise UsageError(f"forbid: {pattern!r} is not a package's name, or a glob of one")
    most = table.get("max_modules")
    if most is not None and (type(most) is not int or most < 0):
        _reject("max_modules", "a whole number, such as 200", most)
    if type(lock := table.get("lock")) not in (bool, type(None)):
        _reject("lock", "true or false", lock)
    return Budget(
        name=_text(table, "name") or ", ".join(target.modules) or str(target),
        target=target,
        max_ms=_positive(table, "max_ms"),
        max_modules=most,
        max_memory_mb=_positive(table, "max_memory_mb"),
        forbid=patterns,
        forbid_findings=kinds,
        max_regression=_share(table, "max_regression"),
        timeout=_positive(table, "timeout") or DEFAULT_TIMEOUT_S,
        lock=lock,
        until_ok=_text(table, "until_ok"),
    )


def _target(table: Mapping[str, Any]) -> Target:
    if sum(key in table for key in TARGET_KEYS) != 1:
        raise UsageError("give exactly one of module, code and command")
    if isinstance(table.get("module"), str):
        modules = [table["module"]]
    else:
        modules = _words(table, "module", '["mypkg"], or one name')
    target = Target(modules, _text(table, "code"), _words(table, "command", '["mytool", "--help"]'))
    target.validate()
    return target


def _reject(key: str, wanted: str, value: object) -> NoReturn:
    # The message goes to a CI log, and a target's words may be secret.
    is_private = key in ("code", "command", "until_ok") and value
    shown = f"this {type(value).__name__}" if is_private else shortened(repr(value), 60)
    raise UsageError(f"{key} should be {wanted}, not {shown}")


def _text(table: Mapping[str, Any], key: str) -> str | None:
    value = table.get(key)
    if value is None or (isinstance(value, str) and value.strip() and "\0" not in value):
        return value
    _reject(key, "some text", value)


def _words(table: Mapping[str, Any], key: str, example: str) -> list[str]:
    value = table.get(key, [])
    if isinstance(value, list | tuple) and all(
        isinstance(word, str) and "\0" not in word for word in value
    ):
        return list(value)
    _reject(key, f"a list such as {example}", value)


def _positive(table: Mapping[str, Any], key: str) -> float | None:
    value = table.get(key)
    if value is None:
        return None
    if type(value) in (int, float) and 0 < value < 1e9 and math.isfinite(value):
        return float(value)
    _reject(key, "a positive number", value)


def _share(table: Mapping[str, Any], key: str) -> float | None:
    value = table.get(key)
    if value is None:
        return None
    # A bare number could mean a share, a percentage or milliseconds.
    if isinstance(value, str) and (match := PERCENTAGE.fullmatch(value)):
        return float(match[1]) / 100
    _reject(key, 'a percentage such as "10%"', value)
