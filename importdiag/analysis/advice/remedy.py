"""What one source of advice offers for a label."""

from __future__ import annotations

from dataclasses import field

from importdiag.analysis.tree.nodes import Node
from importdiag.model.dataclass import dataclass
from importdiag.model.report import FixIn


@dataclass
class Remedy:
    text: str
    # The line to change, if it is not the one that asks for the work.
    line: Node | None = None
    # Another line that the text names.
    named: Node | None = None
    fix_in: FixIn | None = None
    # A file of the dependency that has to change, where the line that imports it cannot.
    dependency: str | None = None
    switches: dict[str, str] = field(default_factory=dict)
    # The data files that the text names.
    files: list[str] = field(default_factory=list)
    # What it is about and the time of that, where those are not the label's.
    title: str | None = None
    ms: float | None = None
    # True if it only says why nothing simple helps.
    cannot_wait: bool = False
