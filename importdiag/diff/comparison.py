"""What changed between two reports. Field names are those of `diff --json`."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from importdiag.model.dataclass import dataclass
from importdiag.model.report import Finding, ImportStep

SCHEMA = 1


@dataclass
class TimeChange:
    name: str
    # None on the side that does not have it.
    old_ms: float | None
    new_ms: float | None
    change_ms: float
    is_noise: bool
    # Of a row: the line that it starts from now.
    file: str | None = None
    line: int | None = None


@dataclass
class VersionChange:
    """A distribution's, or Python's own."""

    name: str
    # None on the side that did not import it.
    old: str | None
    new: str | None
    # Of its own modules. None for Python, and where that is noise.
    change_ms: float | None = None


@dataclass
class Interleaving:
    """Runs that were made in turn. The bounds are on the total's change, at 95%."""

    count: int
    low_ms: float | None = None
    high_ms: float | None = None


@dataclass
class MemoryChange:
    name: str
    old_mb: float
    new_mb: float


@dataclass
class ImportedModules:
    """The modules that only one report has, and that one line pulled in."""

    name: str
    modules: list[str]
    ms: float
    import_chain: list[ImportStep]


@dataclass
class Difference:
    name: str
    old: str | None
    new: str | None


@dataclass
class Comparison:
    verdict: Literal["slower", "faster", "noise"]
    total: TimeChange
    # A change counts from this share of the smaller time, and from `noise_ms`.
    noise_share: float
    noise_ms: float
    # How much longer the typical module took in the new report: the machine's part in the change.
    drift: float
    causes: list[TimeChange]
    packages: list[TimeChange]
    modules: list[TimeChange]
    libraries: list[TimeChange]
    new_imports: list[ImportedModules]
    removed_imports: list[ImportedModules]
    new_findings: list[Finding]
    removed_findings: list[Finding]
    environment: list[Difference]
    notes: list[str]
    # Those of "old" and "new" whose run did not finish, so that its times are partial.
    unfinished: list[str] = field(default_factory=list)
    schema: int = SCHEMA
    # What the imports add, the private memory, and then each package's, if they clearly changed.
    memory: list[MemoryChange] = field(default_factory=list)
    # The rows of the breakdown that both reports have.
    rows: list[TimeChange] = field(default_factory=list)
    versions: list[VersionChange] = field(default_factory=list)
    # Only for two environments.
    pairs: Interleaving | None = None
    was_interrupted: bool = False
