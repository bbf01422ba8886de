"""The log that `-v` asks for. Each module logs under its own name, at the level INFO."""

from __future__ import annotations

import logging
from collections.abc import Callable

from importdiag.output.ci_commands import inert_text
from importdiag.output.text import printable

PACKAGE = logging.getLogger("importdiag")


class _Formatter(logging.Formatter):
    def __init__(self, mask: Callable[[str], str] = str) -> None:
        super().__init__()
        self._mask = mask

    def formatMessage(self, record: logging.LogRecord) -> str:
        # A message may hold a path or a name that the target chose.
        return f"importdiag: {record.relativeCreated:5.0f} ms  {printable(record.message)}"

    def format(self, record: logging.LogRecord) -> str:
        return inert_text(self._mask(super().format(record)))


def log_to_standard_error() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    PACKAGE.handlers = [handler]
    PACKAGE.setLevel(logging.INFO)


def mask_with(mask: Callable[[str], str]) -> None:
    for handler in PACKAGE.handlers:
        handler.setFormatter(_Formatter(mask))


def is_logging() -> bool:
    return PACKAGE.isEnabledFor(logging.INFO)
