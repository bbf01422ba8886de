"""The lock file: what each budget's target does, for each Python version and platform."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import field
from typing import Any

from importdiag.check.budget import unknown
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import InputError, NewerFormat
from importdiag.model.json_forms.codec import ShapeError, decode, fields_of

FORMAT = 1
HEADER = "# What each import-time budget's target does. Written by `importdiag check --update`."
# Each list, and what its items are called.
SECTIONS = {
    "packages": ("package", "packages"),
    "libraries": ("native library", "native libraries"),
    "children": ("child process", "child processes"),
    "connections": ("connection", "connections"),
    "walks": ("folder walked", "folders walked"),
}


@dataclass
class LockEntry:
    budget: str
    python: str
    platform: str
    # Without the hooks, libraries and the calls that native code makes were not seen.
    native_hooks: bool = True
    packages: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    connections: list[str] = field(default_factory=list)
    walks: list[str] = field(default_factory=list)
    # Loaded before the target began. Another installation may leave these to the target.
    preloaded: list[str] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.budget, self.python, self.platform


@dataclass
class _Document:
    locked: list[LockEntry] = field(default_factory=list)


def to_toml(entries: Iterable[LockEntry]) -> str:
    """Sorted, with one item a line, so that a change is one line in a review. Of two entries for
    the same budget, Python and platform, the later counts."""
    lines = [HEADER, f"format = {FORMAT}"]
    for _, entry in sorted({entry.key: entry for entry in entries}.items()):
        lines += ["", "[[locked]]"]
        for name, value in fields_of(entry).items():
            if value and isinstance(value, list):
                lines += [
                    f"{name} = [",
                    *(f"    {toml_value(item)}," for item in sorted(value)),
                    "]",
                ]
            else:
                lines.append(f"{name} = {toml_value(value)}")
    return "\n".join(lines) + "\n"


def storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def toml_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def from_document(document: dict[str, Any]) -> list[LockEntry]:
    version = document.get("format")
    if type(version) is not int or version < 1:
        raise InputError("not an importdiag lock file: it has no 'format' number")
    if version > FORMAT:
        raise NewerFormat(
            f"it has format {version}, and this importdiag reads {FORMAT}: upgrade it"
        )
    try:
        entries = decode(_Document, document).locked
    except ShapeError as error:
        raise InputError(str(error)) from None
    known = [(document, ("format", "locked"))] + [
        (table, tuple(fields_of(entry)))
        for table, entry in zip(document.get("locked", ()), entries, strict=True)
    ]
    for table, keys in known:
        if strange := table.keys() - keys:
            raise InputError(unknown("key", min(strange), keys))
    if len({entry.key for entry in entries}) < len(entries):
        raise InputError("a budget is locked twice for one Python and platform")
    return entries
