"""What watching a process from outside comes to, on any platform."""

from __future__ import annotations

from typing import Protocol

from importdiag.model.recording import ThreadState


class Watcher(Protocol):
    @property
    def sees_calls(self) -> bool:
        """Whether it can tell what a blocked thread waits for."""

    @property
    def last_blocked(self) -> int:
        """When the main thread was last found waiting."""

    def poll(self) -> None:
        """Adds to the polls in the process's recording."""

    def poll_every_thread(self) -> None:
        """Also those that are not due."""

    def poll_at_exit(self, end: int) -> None: ...

    def is_still_in_its_call(self) -> bool:
        """Whether the main thread is known not to have moved since the last poll."""

    def thread_states(self) -> list[ThreadState]:
        """The main thread comes first. Empty if threads cannot be seen from outside."""
