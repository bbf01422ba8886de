"""What a start asks of its file systems, and what a kit served."""

from __future__ import annotations

from importdiag.model.dataclass import dataclass

# A kit is worth making again once it lacks this many modules, and this share of those it serves.
MANY_MISSED, MANY_MISSED_SHARE = 20, 0.1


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
    # False without the native hooks, beyond their caps, or if the sizes could not all be read.
    complete: bool = True
    # The network mount that has most of those files, if one does.
    network_mount: str | None = None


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

    @property
    def needs_making(self) -> bool:
        missed = self.stale + self.absent
        return bool(self.off) or missed >= max(MANY_MISSED, MANY_MISSED_SHARE * self.packed)
