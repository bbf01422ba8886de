"""What is said of memory, and when it is large enough to be said."""

from __future__ import annotations

from importdiag.model.imports import mb_by_package, programs_mb
from importdiag.model.report import Process
from importdiag.model.units import NOTABLE_MB, megabytes

# About four times a bare interpreter's, and twice numpy's.
LARGE_MB = 50
# Two runs of one target differ by well under this.
NOTABLE_SAVING_MB = 2
MOST_PACKAGES = 3


def is_large(process: Process) -> bool:
    return max(programs_mb(process.imports) or 0, process.private_mb or 0) >= LARGE_MB


def known_mb(mb: float | None) -> str:
    return "" if mb is None else megabytes(mb)


def memory_sentence(process: Process, most_packages: int = MOST_PACKAGES) -> str:
    """Empty if nothing is known."""
    parts = []
    if (added := programs_mb(process.imports)) is not None:
        largest = list(mb_by_package(process.imports).items())[:most_packages]
        named = ", ".join(f"{name} {megabytes(mb)}" for name, mb in largest if mb >= NOTABLE_MB)
        parts.append(f"imports add {megabytes(added)}" + (f" ({named})" if named else ""))
    if process.private_mb is not None:
        parts.append(f"the process has {megabytes(process.private_mb)} private")
    return f"Memory: {'; '.join(parts)}." if parts else ""
