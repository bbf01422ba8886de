"""A running thread changes its frames while they are read. A generator that yields just then cuts
the reading short, and in a walk that happens to every second one."""

from __future__ import annotations

from collections.abc import Callable

from importdiag.model.stack import THREAD_RUNNERS, Stack

MOST_READINGS = 8
# After this many looks with no whole reading, the thread is taken to have no usual outermost frame.
# A greenlet has none, and nor has a native thread that calls Python.
MOST_MISSES = 3
RUNS_A_MODULE = "_run_module_as_main"


class Tearing:
    """Serves one thread."""

    def __init__(self) -> None:
        self._outermost: tuple[str, str] | None = None
        self._misses = 0

    def untorn(
        self, stack: Stack, read_again: Callable[[], Stack], is_blocked: bool = False
    ) -> Stack | None:
        """A blocked thread is read only once in each call, but may wake just then."""
        readings = []
        for _ in range(MOST_READINGS):
            if not any("?" in (it.file, it.function) or not it.function for it in stack.python):
                if self._is_whole(stack):
                    self._misses = 0
                    return stack
                readings.append(stack)
            stack = read_again()
        self._misses += 1
        is_usual = is_blocked or self._misses > MOST_MISSES
        return max(readings, key=lambda it: len(it.python), default=None) if is_usual else None

    def _is_whole(self, stack: Stack) -> bool:
        """It ends where a thread begins, and where the last such reading did."""
        last = stack.python[-1] if stack.python else None
        if not last or not (
            last.is_body or last.function == RUNS_A_MODULE or last.file.endswith(THREAD_RUNNERS)
        ):
            return False
        before, self._outermost = self._outermost, (last.file, last.function)
        return before == self._outermost
