"""Wording that several outputs share. Reports may come from strangers, so their text is data."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from importdiag.model.kinds import SHOWN_FROM
from importdiag.model.paths import basename, below, below_site_packages, below_standard_library
from importdiag.model.report import (
    MAIN_THREAD,
    Finding,
    Job,
    LedgerRow,
    Report,
    Step,
    Straggler,
    UnusedImport,
)
from importdiag.model.shell import command_line
from importdiag.model.units import counted

# Control characters, the marks that reorder text, and the stand-ins for undecodable bytes.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A block of text to paste keeps its tabs and line ends.
HIDDEN_IN_A_BLOCK = re.compile(f"(?![\t\n])({UNPRINTABLE.pattern})")
STATUS_WORDS = {
    "failed": "failed",
    "crashed": "crashed",
    "timeout": "timed out",
    "interrupted": "interrupted",
    "incomplete": "incomplete",
}
NOTHING_STANDS_OUT = f"Nothing stands out: no one cause is both {SHOWN_FROM} of the time."
PASTING_TABS = "If your shell swallows the tabs in this, save it in a file and run that with sh."
EVERY_IMPORT_USED = "This run used every import of your code."


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda match: " " if match[0] in "\n\t" else "?", text)


def short_path(path: str) -> str:
    """Relative to its package's folder or to the current one, where it is under either."""
    inside = below_site_packages(path) or below_standard_library(path)
    try:
        return inside or below(path, os.getcwd()) or path
    except OSError:
        return path


def place(file: str | None, line: int | None) -> str:
    return "" if not file else short_path(file) + (f":{line}" if line else "")


def steps_of(way: Sequence[Step]) -> list[str]:
    return [
        f"{place(it.file, it.line)} {(it.call or '') if it.line else '(many lines)'}".rstrip()
        for it in way
    ]


def trail(finding: Finding) -> list[str]:
    """The lines on the way to the work, and then its native calls."""
    # The first release kept the call of the line to change apart from the way.
    fix = place(finding.fix_file, finding.fix_line)
    way = [
        replace(step, call=step.call or finding.call)
        if place(step.file, step.line) == fix
        else step
        for step in finding.way
    ]
    if not way:
        return [*([place(finding.file, finding.line)] if finding.line else []), *finding.call_path]
    steps, last = steps_of(way), way[-1]
    if not (last.call or last.function.startswith("<")):
        steps[-1] += f" in {last.function}"
    return steps + [it for it in finding.native_path if it != (last.call or "").rpartition(".")[2]]


def in_thread(name: str | None) -> str:
    """Empty for the main thread."""
    if name is None or name == MAIN_THREAD:
        return ""
    return f"in {name}" if name.lower().startswith("thread") else f"in thread {name}"


def headline_of(report: Report) -> str:
    if report.window and report.main.command:
        program, *arguments = report.main.command
        return f"{report.target}: {command_line([basename(program), *arguments], report.shell)}"
    if report.target and report.target.command:
        return command_line(report.target.command, report.shell)
    return str(report.target).strip().replace("\n", " ↵ ") if report.target else "a saved log"


def error_line(report: Report) -> str | None:
    """Why the target did not succeed, in its own words where it had some."""
    error = report.error
    if error is None:
        is_plain_exit = report.status == "failed" and report.exit_code is not None
        return f"The target exited with code {report.exit_code}." if is_plain_exit else None
    if error.type == "ModuleNotFoundError" and report.python.path:
        error = replace(error, message=f"{error.message} in {short_path(report.python.path)}")
    where = [
        *([f"while importing {error.module}"] if error.module else []),
        *([f"at {place(error.file, error.line)}"] if error.file else []),
    ]
    text = ": ".join(filter(None, [error.type, error.message]))
    if where and not is_target_missing(report):
        text += f" ({', '.join(where)})"
    return f"{text}. {error.hint}" if error.hint else text


def is_target_missing(report: Report) -> bool:
    """Whether a module that the target names is missing, and there is no more to say."""
    error = report.error
    is_missing = error and error.type == "ModuleNotFoundError" and error.file in (None, "<string>")
    has_done_work = any(finding.fix_in != "environment" for finding in report.findings)
    return bool(is_missing and report.target and not has_done_work)


def unused_subject(row: UnusedImport) -> str:
    names = [name for name in row.names if name not in row.module.split(".")]
    return f"{row.module} ({', '.join(names)})" if names else row.module


def job_verdict(job: Job) -> str:
    hosts = counted(len({rank.host for rank in job.ranks}), "host")
    verdicts = [f"{job.missing:,} missing"] * bool(job.missing)
    if job.ranks[1:] and all(rank.status == "timeout" for rank in job.ranks):
        verdicts.append("all timed out")
    elif job.stragglers:
        verdicts.append(counted(len(job.stragglers), "straggler"))
    ranks = counted(len(job.ranks) + job.missing, "rank")
    ranks = f"{len(job.ranks):,} of {ranks}" if job.missing else ranks
    return f"{ranks} on {hosts}: {', '.join(verdicts) or 'no straggler'}"


def straggler_cause(straggler: Straggler) -> str:
    finding, cause = straggler.finding, straggler.cause
    slowness = f"{finding.title} ({finding.kind})" if finding else cause and f"more time in {cause}"
    return "; ".join(filter(None, [straggler.error, slowness])) or "see its own report"


def ms_by_side(ledger: Sequence[LedgerRow]) -> dict[str, float]:
    totals = {"python": 0.0, "native": 0.0, "system": 0.0}
    for row in ledger:
        totals[row.side] += row.ms
    return totals


def ms_by_cause(ledger: Sequence[LedgerRow]) -> dict[str, dict[str, float]]:
    """For each cause, costliest first, its time by side."""
    causes: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in ledger:
        causes[row.cause][row.side] += row.ms
    return dict(sorted(causes.items(), key=lambda item: -sum(item[1].values())))
