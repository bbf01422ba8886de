"""The commands that follow from a report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import absolute_path, is_console_script, is_standard
from importdiag.model.report import Process, Report
from importdiag.model.shell import command_line
from importdiag.model.target import Target, ignores_python_path
from importdiag.output.text import short_path
from importdiag.output.verdict import advises_a_kit, is_cached_from_a_network

KIT_FOLDER = "kit"


class Step(NamedTuple):
    purpose: str
    subcommand: str
    command: str


def next_steps(report: Report) -> list[Step]:
    if report.experiments or not report.target or (report.window and report.window.has_ended):
        return []
    fixes = "a fix" if report.candidates == 1 else f"{report.candidates} fixes"
    purposes = {
        "whatif": f"Try {fixes}" if report.candidates else _may_help(report) and "See what helps",
        "bundle": any(finding.distribution for finding in report.findings) and "For maintainers",
    }
    others = [_step(report, purpose, name) for name, purpose in purposes.items() if purpose]
    return [*filter(None, [kit_step(report)]), *others]


def kit_step(report: Report) -> Step | None:
    if report.experiments or not report.target or report.status != "ok":
        return None
    if ignores_python_path(report.target.command):
        return None
    if kit := report.kit:
        # One that could not be used here may be right for another Python.
        folder = short_path(kit.folder) if kit.folder and not kit.off else KIT_FOLDER
        return _step(report, "Make it again", "kit", "-o", folder) if kit.needs_making else None
    is_wanted = advises_a_kit(report) or is_cached_from_a_network(report)
    return _step(report, "Make a kit", "kit", "-o", KIT_FOLDER) if is_wanted else None


def _step(report: Report, purpose: str, name: str, *options: str) -> Step:
    words = ["importdiag", name, *options, *_arguments(report)]
    return Step(purpose, name, command_line(words, report.shell))


def _may_help(report: Report) -> bool:
    """Whether `whatif` has something to look into, though it may then find nothing to time."""
    if report.status != "ok" or report.window or not report.findings:
        return False
    has_collections = any(finding.kind in ("gc", "shutdown") for finding in report.findings)
    return has_collections or _has_an_import_to_try(report.focused)


def _has_an_import_to_try(process: Process) -> bool:
    """A slow one, apart from those that the report says cannot wait and all beneath them."""
    needed = {
        (absolute_path(finding.fix_file, process.folder), finding.fix_line)
        for finding in process.findings
        if finding.cannot_wait and finding.fix_file
    }
    ruled_out: set[int | None] = set()
    for index, row in enumerate(process.imports):
        file = row.file or "<unknown>"
        place = absolute_path(file, process.folder), row.line
        if row.at_start_up or row.parent_index in ruled_out or place in needed:
            ruled_out.add(index)
        elif is_worth_showing(row.total_ms, process.wall_ms) and not row.error:
            is_fixed = file.startswith("<") or is_standard(file) or is_console_script(file)
            if row.function in (None, "__getattr__") and not is_fixed:
                return True
    return False


def _arguments(report: Report) -> Iterator[str]:
    """Those that say what to run, and for how long."""
    target = report.target or Target()
    if target.pid:
        yield from ("--pid", str(target.pid))
    elif report.python_option:
        yield from ("--python", short_path(report.python_option))
    if text := report.until_text:
        yield from [f"--until={text}"] if text.startswith("-") else ["--until", text]
    if report.until_port:
        yield from ("--until-port", str(report.until_port))
    if report.until_ok:
        yield from ("--until-ok", report.until_ok)
    yield from ["--", *target.command] if target.command else target.modules
    yield from () if target.code is None else ("-c", target.code)
