"""A row of `-X importtime`."""

from __future__ import annotations

from typing import NamedTuple

HEADER = "import time: self [us] | cumulative | imported package"


class ImporttimeRow(NamedTuple):
    name: str
    depth: int
    self_us: int
    cumulative_us: int

    def __str__(self) -> str:
        """As the interpreter prints it."""
        indent = "  " * self.depth
        return f"import time: {self.self_us:9} | {self.cumulative_us:10} | {indent}{self.name}"
