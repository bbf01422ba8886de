"""A change that `whatif` can try."""

from __future__ import annotations

from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from importdiag.fixes.survey import Binding
from importdiag.model.dataclass import dataclass


class Obstacle(Exception):
    """Why we cannot make an edit, though a person might."""


class Needed(Obstacle):
    """Why putting an import off would save nothing."""


class Edit(NamedTuple):
    """Replaces a stretch of a file's text. The new text has Unix line ends."""

    file: str
    start: int
    end: int
    text: str


@dataclass
class Change:
    """The default is the target as it is."""

    title: str = ""
    # A guess from the diagnosis. It decides what is tried first, and bounds what is not tried.
    expected_ms: float = 0.0
    warnings: list[str] = field(default_factory=list)
    # Why it is not timed, and whether that is because it cannot save anything.
    obstacle: str | None = None
    is_futile: bool = False
    # What a person must check first, as a sentence. Such a change is timed, and not in the patch.
    condition: str | None = None

    python: str | None = None
    statement: str | None = None
    # None removes a variable.
    environment: dict[str, str | None] = field(default_factory=dict)
    # For those that are lists: the item that it adds, after its separator. Two changes may add.
    additions: dict[str, str] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    # The imports that the edits put off, and the modules that must then stay unloaded.
    bindings: list[Binding] = field(default_factory=list)
    deferred: list[str] = field(default_factory=list)
    # Those of the imports whose guard is to call find_spec.
    asking: list[Binding] = field(default_factory=list)
    # Some of the edits do nothing before Python 3.15.
    needs_lazy_imports: bool = False
    # By module and name, the attributes that the edits make lazy.
    served: list[tuple[str, str]] = field(default_factory=list)
    # The shell commands that compile the modules beforehand.
    compiled: list[str] = field(default_factory=list)
    dropped_entries: list[str] = field(default_factory=list)
    skipped_hooks: list[str] = field(default_factory=list)
    # Installed files and folders that the target must not find, and the commands that remove them.
    hidden: list[str] = field(default_factory=list)
    uninstalling: list[str] = field(default_factory=list)
    # Patterns for the lines of output that merely list a plugin which it takes away.
    listings: list[str] = field(default_factory=list)
    # A new environment may have no bytecode yet, which its first real run would write.
    warms_up: bool = False

    @property
    def alters_anything(self) -> bool:
        in_files = self.edits or self.compiled or self.skipped_hooks or self.hidden
        in_command = self.python or self.statement
        return bool(in_files or in_command or self.environment or self.dropped_entries)

    @property
    def takes_a_package_away(self) -> bool:
        return bool(self.hidden or self.additions)

    @property
    def has_own_cache(self) -> bool:
        return self.warms_up or bool(self.compiled)
