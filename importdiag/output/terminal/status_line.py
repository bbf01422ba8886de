"""One line at the bottom of the terminal that says what the target is doing."""

from __future__ import annotations

import os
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


def write_quietly(data: bytes) -> None:
    with suppress(OSError):
        os.write(STANDARD_ERROR, data)
