"""Says what `whatif` or `kit` is doing: on one line of a terminal, or as a log."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

from importdiag.model.units import duration, shortened
from importdiag.output.ci_commands import inert_text
from importdiag.output.terminal.status_line import ERASE, STANDARD_ERROR, can_show_status
from importdiag.output.text import printable

LOG_EVERY_S = 10


class ExperimentProgress:
    def __init__(self, budget_s: float) -> None:
        self._budget = duration(1000 * budget_s)
        self._is_redrawn = can_show_status()
        self._logged = time.monotonic()

    def __enter__(self) -> ExperimentProgress:
        _write(
            f"The target will be run many times, for up to {self._budget}, with no input or "
            "output.\n"
            "Whatever it sends to a host, it sends every time. Ctrl-C reports what is known.\n"
        )
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_redrawn:
            _write(ERASE.decode())

    def update(self, doing: str, spent_s: float) -> None:
        now = time.monotonic()
        text = f"{spent_s:.0f} s of {self._budget}  {inert_text(printable(doing))}"
        if self._is_redrawn:
            with suppress(OSError):
                columns = os.get_terminal_size(STANDARD_ERROR).columns or 80
                _write(f"{ERASE.decode()}\x1b[2m{shortened(text, columns - 2)}\x1b[0m")
        elif now - self._logged >= LOG_EVERY_S:
            self._logged = now
            _write(f"{text}\n")


def _write(text: str) -> None:
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)
