"""What `kit` tells, on the screen and as JSON."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from importdiag.kit.folder import FORMAT
from importdiag.kit.lazy.deferrals import HeavyImport
from importdiag.model.dataclass import dataclass
from importdiag.model.report import Status
from importdiag.model.storage import Storage

Verdict = Literal["helps", "no-effect", "hurts", "inconclusive"]


@dataclass
class Proof:
    """From interleaved pairs of runs. The times are medians."""

    verdict: Verdict
    before_ms: float
    after_ms: float
    # After over before in a typical pair, and its 95% interval where there were pairs enough.
    ratio: float
    low: float | None
    high: float | None
    pairs: int
    # Whether the files were evicted from memory before each run.
    is_cold: bool


@dataclass
class KitResult:
    kit: int = FORMAT
    status: Status = "ok"
    # None if no kit was made.
    folder: str | None = None
    error: str | None = None
    python: str | None = None
    # Of a start without the kit.
    storage: Storage | None = None
    modules: int = 0
    pack_mb: float = 0.0
    files_read_ahead: int = 0
    read_ahead_mb: float = 0.0
    # The modules that were left out, as they may hold a secret.
    private: list[str] = field(default_factory=list)
    # None without --lazy.
    deferred: list[HeavyImport] | None = None
    kept: list[HeavyImport] = field(default_factory=list)
    modules_deferred: int = 0
    proof: Proof | None = None
    notes: list[str] = field(default_factory=list)
