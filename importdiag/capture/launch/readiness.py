"""Tells when a server is ready, for `--until`, `--until-port` and `--until-ok`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import psutil

from importdiag.capture.launch.signals import CaughtSignals
from importdiag.capture.watch.family import UNREADABLE
from importdiag.model.target import Settings

if TYPE_CHECKING:
    from importdiag.capture.launch.client import Client


# Reading the socket tables is slow on a busy host, so it gets at most this share of our time.
PORT_CHECK_SHARE = 0.1


class Readiness:
    def __init__(self, settings: Settings) -> None:
        self.text, self.port = os.fsencode(settings.until_text or ""), settings.until_port
        self.is_awaited = settings.has_until
        # When the text was printed, the port was found open or the command succeeded.
        self.ready_at: int | None = None
        self._ports: set[int] = set()
        self._next_check = 0
        self.client: Client | None = None
        if settings.until_ok:
            from importdiag.capture.launch import client

            self.client = client.Client(settings, self._note_answer)

    @contextmanager
    def asking(self, caught: CaughtSignals) -> Iterator[Readiness]:
        """Enter it just before the target is launched."""
        if self.client:
            self.client.start(caught.tells_to_stop)
        try:
            yield self
        finally:
            if self.client:
                self.client.stop()

    def _note_answer(self, time: int) -> None:
        self.ready_at = time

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

    def check_ports(self, processes: Iterable[psutil.Process], least_pause: int = 0) -> None:
        """It does nothing if it is called too soon again. The pause is in nanoseconds."""
        now = time.perf_counter_ns()
        if (self.port or self.client) and self.ready_at is None and now >= self._next_check:
            ports = _listening_ports(processes)
            affordable = int((time.perf_counter_ns() - now) / PORT_CHECK_SHARE)
            self._next_check = now + max(least_pause, affordable)
            if self.port in ports:
                self.ready_at = now
            if self.client and ports - self._ports:
                self.client.try_now()
            self._ports = ports


def _listening_ports(processes: Iterable[psutil.Process]) -> set[int]:
    """Looks at the target's own sockets. Connecting would show in its log, and would be answered
    by any other program that has the port."""
    ports: set[int] = set()
    for process in processes:
        with suppress(*UNREADABLE):
            sockets = process.net_connections("tcp")
            ports.update(it.laddr[1] for it in sockets if it.status == psutil.CONN_LISTEN)
    return ports
