"""Calls a listener from a thread of its own, so that a slow one does not delay the watching."""

from __future__ import annotations

import threading
from queue import SimpleQueue

from importdiag.model.progress import Listener, Progress


class Notifier:
    def __init__(self, listener: Listener) -> None:
        # What the listener raised. It is not called again after that.
        self.error: BaseException | None = None
        self._listener = listener
        self._queue: SimpleQueue[Progress | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def tell(self, progress: Progress) -> None:
        if not self.error:
            self._queue.put(progress)

    def close(self) -> None:
        """Returns once the listener has heard everything."""
        self._queue.put(None)
        self._thread.join()

    def _deliver(self) -> None:
        try:
            for progress in iter(self._queue.get, None):
                self._listener(progress)
        except BaseException as error:
            self.error = error
