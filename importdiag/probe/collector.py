"""Times garbage collections in a process without native hooks."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .journal import add, cpu_clock, journal, pending, wall_clock

# To bound the journal of a long run, ever longer collections are left out.
COLLECTIONS_PER_STEP, THRESHOLD_STEP_NS = 20_000, 250_000
WRITTEN_AT_ONCE_NS, MOST_PENDING = 500_000, 32


class CollectionTimer:
    """The collector's callback in a process without native hooks."""

    # Before 3.10, a sub-interpreter still collects after it has dropped its built-in names.
    errors = (NameError, TypeError)

    def __init__(self) -> None:
        self.start = self.cpu = self.recorded = self.threshold = 0

    def __call__(self, phase: str, details: "dict[str, int]") -> None:
        if phase == "start":
            self.start, self.cpu = wall_clock(), cpu_clock()
            return
        try:  # noqa: SIM105 (contextlib is not loaded)
            self.record(details["generation"])
        except self.errors:
            pass

    def record(self, generation: int) -> None:
        duration = wall_clock() - self.start
        if self.start and duration >= self.threshold:
            add("gc", self.start, self.cpu, generation)
            self.recorded += 1
            if self.recorded % COLLECTIONS_PER_STEP == 0:
                self.threshold = 4 * self.threshold + THRESHOLD_STEP_NS
                add("gap", "collections")
            if duration > WRITTEN_AT_ONCE_NS or len(pending) > MOST_PENDING:
                journal.flush()
