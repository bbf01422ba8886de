"""The log that `-v` asks for. Each module logs under its own name, at the level INFO."""

from __future__ import annotations

import logging

from importdiag.output.text import printable

PACKAGE = logging.getLogger("importdiag")


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # A message may hold a path or a name that the target chose.
        return f"importdiag: {record.relativeCreated:5.0f} ms  {printable(record.message)}"


def log_to_standard_error() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    PACKAGE.handlers = [handler]
    PACKAGE.setLevel(logging.INFO)


def is_logging() -> bool:
    return PACKAGE.isEnabledFor(logging.INFO)
