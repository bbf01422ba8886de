"""A change that `whatif` can try, and the imports that a run of it made."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Edit:
    """Replaces `removed` lines of a file, from `line` on."""

    file: str
    line: int
    removed: int
    added: tuple[str, ...]


@dataclass
class Change:
    """The default is the target as it is."""

    title: str = ""
    # A guess from the diagnosis, which only decides what is tried first.
    expected_ms: float = 0.0
    warnings: list[str] = field(default_factory=list)
    # Why it is not timed, and whether that is because it cannot save anything.
    obstacle: str | None = None
    is_futile: bool = False

    python: str | None = None
    statement: str | None = None
    # None removes a variable.
    environment: dict[str, str | None] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    # The modules that the edits should keep from being imported.
    deferred: list[str] = field(default_factory=list)
    # By module and name, the attributes that the edits make lazy.
    served: list[tuple[str, str]] = field(default_factory=list)
    compiled: list[str] = field(default_factory=list)
    dropped_entries: list[str] = field(default_factory=list)
    skipped_hooks: list[str] = field(default_factory=list)
    # A new environment may have no bytecode yet, which its first real run would write.
    warms_up: bool = False

    @property
    def has_own_cache(self) -> bool:
        return self.warms_up or bool(self.compiled)


@dataclass(frozen=True)
class Request:
    """One import that ran, whether or not its module was already loaded."""

    # The module that was being imported at the time.
    owner: str
    file: str
    line: int
    is_in_body: bool
    module: str
    names: tuple[str, ...]
