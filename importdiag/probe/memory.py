"""Records the size of the resident set, where /proc gives it.

With the native hooks, their own `note_memory` takes over.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .journal import add, journal, pass_on_unless_ours, system

FIGURES_IN_STATM = 7


class MemoryGauge:
    """It keeps its file open, as opening it costs several times what a reading does."""

    def __init__(self) -> None:
        self.descriptor, self.latest = -1, b""
        self.works = hasattr(system, "pread")
        # Kept, because targets replace functions of `os`.
        self.read: Any = getattr(system, "pread", None)
        self.open, self.was_forked = system.open, False

    def figures(self, descriptor: int) -> "list[bytes]":
        """The target may have closed ours, and opened a file of its own on it. Reading that at an
        offset does it no harm."""
        try:
            figures: list[bytes] = self.read(descriptor, 128, 0).split()
        except OSError as error:
            pass_on_unless_ours(error)
            return []
        return figures if len(figures) == FIGURES_IN_STATM else []

    def reopen(self) -> "list[bytes]":
        try:
            low = self.open("/proc/self/statm", system.O_RDONLY)
        except OSError:
            self.works = False
            return []
        self.descriptor = journal.out_of_the_way(low)
        figures = self.figures(self.descriptor)
        if self.descriptor == low:  # The target may need that one.
            journal.close_file(low)
            self.descriptor = -1
        self.works = bool(figures) and figures[1] != b"0"
        return figures if self.works else []

    def note(self) -> None:
        """Adds a record if the size has changed. The caller's own record then writes it."""
        figures = self.works and (self.figures(self.descriptor) or self.reopen())
        if figures and figures[1] != self.latest:
            self.latest = figures[1]
            add("memory", int(figures[1]), int(figures[2]))

    def adopt_descriptor(self) -> None:
        """For a sub-interpreter, which would otherwise leave one more open."""
        candidates = journal.PREFERRED_DESCRIPTORS if self.works else ()
        self.descriptor = next(filter(self.figures, candidates), -1)

    def after_fork(self) -> None:
        """The file that is open tells of the parent."""
        if self.works and self.figures(self.descriptor):
            system.close(self.descriptor)
        self.descriptor, self.latest, self.was_forked = -1, b"", True

    def unshared_kilobytes(self) -> int:
        """Of a fork, whose writes make private copies that the resident set does not show."""
        if not (self.was_forked and self.works):
            return 0
        try:
            descriptor = self.open("/proc/self/smaps_rollup", system.O_RDONLY)
            try:
                return int(self.read(descriptor, 4096, 0).split(b"Private_Dirty:")[1].split()[0])
            finally:
                system.close(descriptor)
        except (OSError, IndexError, ValueError):
            return 0


memory_gauge = MemoryGauge()
note_memory = memory_gauge.note
