"""Times garbage collections in a process without native hooks.

The callback is made of built-in functions alone. If it were Python code, a signal that came during
a collection would be handled inside it, and the collector would drop the handler's exception.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .boot import builtin
    from .journal import add, add_for_thread, before_writing, cpu_clock, thread_id, wall_clock

# To bound the journal of a long run, ever longer collections are left out.
COLLECTIONS_PER_STEP, THRESHOLD_STEP_NS = 20_000, 250_000
MOST_UNRECORDED = 4000


class CollectionTimer:
    def __init__(self) -> None:
        self.collector = builtin("gc")
        self.ended = builtin("_collections").deque(maxlen=MOST_UNRECORDED)
        self.recorded = self.threshold = 0
        self.totals = self.collector.get_stats()
        self.callback = self.make_callback()

    def make_callback(self) -> "Any":
        """The collector calls it with a phase and details. That becomes `getattr(phases, phase,
        details)`, and reading either attribute takes one step of an iterator."""
        bound: Any = type(self.record)
        wall, cpu, zero = iter(wall_clock, None), iter(cpu_clock, None), iter(int, None)
        began = {0: (0, 0)}
        starts = map(began.__setitem__, zero, zip(wall, cpu))
        others = iter(thread_id, None), map(began.get, zero), iter(self.collector.get_stats, None)
        stops = map(self.ended.append, zip(wall, cpu, *others))
        steps = {"start": property(bound(next, starts)), "stop": property(bound(next, stops))}
        return bound(getattr, type("Phases", (), steps)())

    def start(self) -> None:
        self.collector.callbacks.append(self.callback)
        before_writing.append(self.record)

    def stop(self) -> None:
        if self.callback in self.collector.callbacks:
            self.collector.callbacks.remove(self.callback)

    def record(self) -> None:
        if len(self.ended) == MOST_UNRECORDED:
            add("gap", "collections")
        while self.ended:
            try:
                end, cpu, thread, (start, start_cpu), totals = self.ended.popleft()
            except IndexError:
                return  # Another thread took the last one.
            generation = 2 if totals[2] != self.totals[2] else int(totals[1] != self.totals[1])
            self.totals = totals
            if end - start >= self.threshold:
                add_for_thread("gc", end, cpu, thread, start, start_cpu, generation)
                self.recorded += 1
                if self.recorded % COLLECTIONS_PER_STEP == 0:
                    self.threshold = 4 * self.threshold + THRESHOLD_STEP_NS
                    add("gap", "collections")
