"""What about a machine and an installation can explain a slow start."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Environment:
    def facts(self) -> dict[str, str]:
        """Every fact under a readable name, for display and for comparison."""
        return {}
