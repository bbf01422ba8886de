"""One line at the bottom of the terminal that says what the target is doing."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress

from importdiag.model.progress import Progress
from importdiag.model.units import duration, shortened
from importdiag.output.ci_commands import inert_text
from importdiag.output.log import is_logging
from importdiag.output.text import printable

ERASE = b"\r\x1b[K"
STANDARD_ERROR = 2
REDRAW_S = 0.1


def can_show_status() -> bool:
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb") == "dumb"
    # The log's lines would land in the middle of it.
    return os.isatty(STANDARD_ERROR) and not (is_plain or is_logging())


class Doing:
    """What the target is at, in words. Of several processes, the one that last began an import."""

    def __init__(self) -> None:
        self._begin("")

    def _begin(self, run: str) -> None:
        self._run, self._start = run, time.monotonic()
        self._importing: dict[int | None, list[str]] = {}
        self._stalls: dict[int | None, str] = {}

    def on_progress(self, progress: Progress) -> None:
        """The drawing thread reads these too, so they are replaced and never changed."""
        pid, open_imports = progress.pid, self._importing.get(progress.pid, [])
        if progress.kind == "run":
            self._begin(progress.name)
        elif progress.kind in ("import", "imported"):
            names = [name for name in open_imports if name != progress.name]
            names += [progress.name] if progress.kind == "import" else []
            others = {other: its for other, its in self._importing.items() if other != pid}
            self._importing = others | ({pid: names} if names else {})
        elif progress.kind in ("stall", "resume"):
            self._stalls = self._stalls | {pid: progress.name}

    def text(self, columns: int) -> bytes:
        pid, names = next(reversed(self._importing.items()), (None, []))
        stalls = self._stalls
        stall = stalls.get(pid) if names else next(iter(stalls.values()), None)
        importing = "".join(f"importing {name}" for name in names[-1:])
        doing = ", ".join(filter(None, [self._run, importing, stall])) or "running"
        text = f"{duration(1000 * (time.monotonic() - self._start))}  {doing}"
        return (
            b"\x1b[2m" + shortened(inert_text(printable(text)), columns - 2).encode() + b"\x1b[0m"
        )


class StatusLine:
    """The target's own output passes through `echo`, so that the two never share a line."""

    def __init__(self) -> None:
        self.doing = Doing()
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_drawing, daemon=True)
        self._is_drawn = self._is_mid_line = False

    def __enter__(self) -> StatusLine:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._erase()
        if self._is_mid_line:
            write_quietly(b"\n")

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
            write_quietly(ERASE)

    def _keep_drawing(self) -> None:
        while not self._stopped.wait(REDRAW_S):
            with self._lock, suppress(OSError):
                if not self._is_mid_line:
                    columns = os.get_terminal_size(STANDARD_ERROR).columns or 80
                    write_quietly(ERASE + self.doing.text(columns))
                    self._is_drawn = True


def write_quietly(data: bytes) -> None:
    with suppress(OSError):
        os.write(STANDARD_ERROR, data)
