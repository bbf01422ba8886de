"""What a start asks of its file systems, and what a kit served."""

from __future__ import annotations

from importdiag.model.dataclass import dataclass


@dataclass
class Storage:
    """An estimate for cold caches. It covers the environment, the project and network mounts."""

    # Look-ups, opens, listings and reads.
    requests: int
    # Those that are read.
    files: int
    read_mb: float
    # For the rest, such as a base interpreter and the system's libraries on a local disk.
    other_requests: int = 0
    # False if the run used more paths than are recorded, or their sizes could not all be read.
    complete: bool = True


@dataclass
class KitUse:
    """Source modules are counted once, however many processes import them."""

    # None if the kit gave up before it said where it is.
    folder: str | None
    packed: int = 0
    stale: int = 0
    absent: int = 0
    # Why it could not be used.
    off: str | None = None
