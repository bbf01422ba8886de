"""The commands that follow from a report."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from importdiag.model.report import Report
from importdiag.model.shell import command_line
from importdiag.model.target import Target
from importdiag.output.text import short_path


class Step(NamedTuple):
    purpose: str
    subcommand: str
    command: str


def next_steps(report: Report) -> list[Step]:
    if report.experiments or not report.target or (report.window and report.window.has_ended):
        return []
    fixes = "a fix" if report.candidates == 1 else f"up to {report.candidates} fixes"
    purposes = {
        "whatif": report.candidates and f"Try {fixes}",
        "bundle": any(finding.distribution for finding in report.findings) and "For maintainers",
    }
    return [
        Step(purpose, name, command_line(["importdiag", name, *_arguments(report)], report.shell))
        for name, purpose in purposes.items()
        if purpose
    ]


def _arguments(report: Report) -> Iterator[str]:
    """Those that say what to run, and for how long."""
    target, python = report.target or Target(), report.python.path
    if target.pid:
        yield from ("--pid", str(target.pid))
    elif python and not (target.command or _is_default(python)):
        yield from ("--python", short_path(python))
    if text := report.until_text:
        yield from [f"--until={text}"] if text.startswith("-") else ["--until", text]
    if report.until_port:
        yield from ("--until-port", str(report.until_port))
    yield from ["--", *target.command] if target.command else target.modules
    yield from () if target.code is None else ("-c", target.code)


def _is_default(python: str) -> bool:
    activated = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return python.startswith(activated + os.sep) if activated else python == sys.executable
