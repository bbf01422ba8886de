"""What IPython's process and the worker tell each other, as pickles in a private folder."""

from __future__ import annotations

import argparse
from dataclasses import field

from importdiag.model.dataclass import dataclass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importdiag.model.report import Report

REQUEST_FILE, REPLY_FILE = "request.pickle", "reply.pickle"


@dataclass
class Request:
    options: argparse.Namespace
    in_notebook: bool


@dataclass
class Reply:
    # For a notebook: the report in each MIME type. On a terminal the worker prints the screen.
    display: dict[str, str] = field(default_factory=dict)
    # Only if -o asked for it.
    report: Report | None = None
    error: str | None = None
