"""What `--lazy` puts into a kit, and what it tells the user."""

from __future__ import annotations

from dataclasses import field
from typing import NamedTuple

from importdiag.model.dataclass import dataclass


class EditedSource(NamedTuple):
    content: bytes
    # For each of its lines, the line of the real file that tracebacks are to show.
    lines: list[int]


@dataclass
class HeavyImport:
    """One import statement inside a dependency."""

    module: str
    file: str
    line: int
    # What it brought in, in the diagnosis.
    ms: float
    # Why it stays. None if it was deferred.
    reason: str | None = None


@dataclass
class Deferrals:
    # By the real file.
    edited: dict[str, EditedSource] = field(default_factory=dict)
    # The modules that the start no longer loads.
    avoided: set[str] = field(default_factory=set)
    # Costliest first.
    deferred: list[HeavyImport] = field(default_factory=list)
    kept: list[HeavyImport] = field(default_factory=list)
