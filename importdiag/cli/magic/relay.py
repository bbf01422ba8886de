"""Shows what a process writes to its pipes on IPython's streams, as it comes."""

from __future__ import annotations

import codecs
import locale
import threading
import time
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import IO, TextIO

LOOK_UP_S = 0.05
# How long the last output may take to arrive. A daemon of the target's may hold a pipe for ever.
DRAIN_S = 0.5
# Beyond this many unshown chunks the target has to wait, so that it cannot fill the memory.
MOST_CHUNKS = 16


class Relay:
    """Threads read the pipes, and the cell's thread writes, as a kernel goes by the thread to
    choose the cell that output belongs to."""

    def __init__(self, destinations: dict[IO[bytes], TextIO]) -> None:
        self._chunks: Queue[tuple[TextIO, str]] = Queue(MOST_CHUNKS)
        self._is_over = False
        self._readers = [
            threading.Thread(target=self._read, args=pair, daemon=True)
            for pair in destinations.items()
        ]
        for reader in self._readers:
            reader.start()

    def _read(self, pipe: IO[bytes], destination: TextIO) -> None:
        decoder = codecs.getincrementaldecoder(locale.getpreferredencoding(False))("replace")
        with pipe:
            while chunk := pipe.read(1 << 16):
                self._hand_over(destination, decoder.decode(chunk))
        self._hand_over(destination, decoder.decode(b"", final=True))

    def _hand_over(self, destination: TextIO, text: str) -> None:
        """What a daemon writes after the run is read and dropped, so that its writes succeed."""
        while text and not self._is_over:
            with suppress(Full):
                return self._chunks.put((destination, text), timeout=LOOK_UP_S)

    def show_next(self) -> None:
        with suppress(Empty):
            destination, text = self._chunks.get(timeout=LOOK_UP_S)
            destination.write(text)
            destination.flush()

    def drain(self) -> None:
        deadline = time.monotonic() + DRAIN_S
        while time.monotonic() < deadline and any(reader.is_alive() for reader in self._readers):
            self.show_next()
        self._is_over = True
        while not self._chunks.empty():
            self.show_next()
