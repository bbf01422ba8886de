"""One line at the bottom of the terminal that says what the target is doing."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress

from importdiag.model.progress import Progress
from importdiag.model.units import duration, shortened
from importdiag.output.log import is_logging
from importdiag.output.text import printable

ERASE = b"\r\x1b[K"
STANDARD_ERROR = 2
REDRAW_S = 0.1


def can_show_status() -> bool:
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb") == "dumb"
    # The log's lines would land in the middle of it.
    return os.isatty(STANDARD_ERROR) and not (is_plain or is_logging())


class StatusLine:
    """The target's own output passes through `echo`, so that the two never share a line."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_drawing, daemon=True)
        self._start = time.monotonic()
        self._run = self._stall = ""
        self._main: int | None = None
        self._importing: list[str] = []
        self._is_drawn = self._is_mid_line = False

    def __enter__(self) -> StatusLine:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._erase()
        if self._is_mid_line:
            _write(STANDARD_ERROR, b"\n")

    def on_progress(self, progress: Progress) -> None:
        if progress.kind == "run":
            self._run, self._stall, self._main, self._importing = progress.name, "", None, []
            self._start = time.monotonic()
            return
        self._main = self._main or progress.pid
        if progress.pid != self._main:
            return
        if progress.kind == "import":
            self._importing = [*self._importing, progress.name]
        elif progress.kind == "imported":
            self._importing = [name for name in self._importing if name != progress.name]
        elif progress.kind in ("stall", "resume"):
            self._stall = progress.name

    def echo(self, descriptor: int, data: bytes) -> None:
        with self._lock:
            self._erase()
            if os.isatty(descriptor):
                self._is_mid_line = not data.endswith(b"\n")
            while data:
                data = data[os.write(descriptor, data) :]

    def _erase(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            _write(STANDARD_ERROR, ERASE)

    def _keep_drawing(self) -> None:
        while not self._stopped.wait(REDRAW_S):
            importing = "".join(f"importing {name}" for name in self._importing[-1:])
            doing = ", ".join(filter(None, [self._run, importing, self._stall])) or "running"
            text = f"{duration(1000 * (time.monotonic() - self._start))}  {doing}"
            with self._lock, suppress(OSError):
                if not self._is_mid_line:
                    columns = os.get_terminal_size(STANDARD_ERROR).columns or 80
                    shown = shortened(printable(text), columns - 2).encode()
                    _write(STANDARD_ERROR, ERASE + b"\x1b[2m" + shown + b"\x1b[0m")
                    self._is_drawn = True


def _write(descriptor: int, data: bytes) -> None:
    with suppress(OSError):
        os.write(descriptor, data)
