"""Tells when a server is ready, for `--until` and `--until-port`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

from importdiag.capture.watch.family import UNREADABLE
from importdiag.model.target import Settings


class Readiness:
    def __init__(self, settings: Settings) -> None:
        self.text, self.port = os.fsencode(settings.until_text or ""), settings.until_port
        self.is_awaited = bool(self.text or self.port)
        # When the text was printed or the port was found open, whichever came first.
        self.ready_at: int | None = None

    def text_watcher(self) -> Callable[[bytes], None]:
        """Takes one stream's output, in chunks that may end in the middle of the text."""
        recent = b""

        def watch(chunk: bytes) -> None:
            nonlocal recent
            if self.text and self.ready_at is None:
                recent = recent[-len(self.text) :] + chunk
                if self.text in recent:
                    self.ready_at = time.perf_counter_ns()

        return watch

    def check_port(self, processes: Iterable[psutil.Process]) -> None:
        now = time.perf_counter_ns()
        if self.port and self.ready_at is None and _is_listening(processes, self.port):
            self.ready_at = now


def _is_listening(processes: Iterable[psutil.Process], port: int) -> bool:
    """Looks at the target's own sockets. Connecting would show in its log, and would be answered
    by any other program that has the port."""
    for process in processes:
        with suppress(*UNREADABLE):
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN and connection.laddr[1:] == (port,):
                    return True
    return False
