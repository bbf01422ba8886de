"""What a reader is told first: their own lines, and the findings that they can act on."""

from __future__ import annotations

from collections.abc import Sequence

from importdiag.model.imports import package_of
from importdiag.model.kinds import kind_named
from importdiag.model.report import Finding, LedgerRow, Line, Process, Report
from importdiag.model.units import NOTABLE_MB, counted, duration, megabytes, whole_duration
from importdiag.output.memory import LARGE_MB
from importdiag.output.text import place

LINE_SHOWN_FROM_MS, LINE_SHOWN_FROM_SHARE = 10, 0.02
# A line is described by its imports, or by a cause, from this share of its time; by two from that.
TELLING_SHARE, SECOND_CAUSE_SHARE = 0.4, 0.25
MOST_PACKAGES = 3
WHAT_A_LINE_DOES = {
    "constructor": "initialises a library",
    "link": "links libraries",
    "filesystem": "works on files",
    "subprocess": "waits for a child",
    "network": "waits for the network",
    "wait": "waits",
    "compile": "compiles source",
    "gc": "collects garbage",
    "scheduler": "waits for a CPU",
}


def reading_order(findings: Sequence[Finding]) -> list[Finding]:
    """What the reader can change comes first, and the exit last; within each, the costliest."""

    def rank(finding: Finding) -> int:
        kind = kind_named(finding.kind)
        if kind.scope == "stuck":
            return 0
        if finding.at_exit:
            return 3
        # Any program could tune its collector, so that is no news to lead with.
        is_general = kind.is_fixed_by == "tuning" and not finding.fix_line
        has_no_change = is_general or kind.is_passing or finding.cannot_wait
        return 1 if finding.fix_in in ("project", "environment") and not has_no_change else 2

    return sorted(findings, key=rank)


def explained_findings(findings: Sequence[Finding], most: int | None) -> list[Finding]:
    """A second finding that asks for the same change gives way to one that asks for another."""
    ordered = reading_order(findings)
    if most is None:
        return ordered
    by_change: dict[object, Finding] = {}
    for position, finding in enumerate(ordered):
        change = (
            (finding.fix_file, finding.fix_line, finding.advice) if finding.fix_line else position
        )
        by_change.setdefault(change, finding)
    # The costliest cause of the start is never folded away, whoever has to fix it. Nor is one of
    # the exit that outweighs all the rest.
    whole_ms = sum(finding.ms for finding in findings)
    at_start = (finding for finding in by_change.values() if not finding.at_exit)
    essential = [
        *sorted(at_start, key=lambda finding: finding.ms)[-1:],
        *(it for it in by_change.values() if it.at_exit and it.ms > whole_ms / 2),
    ]
    others = [it for it in by_change.values() if it not in essential]
    chosen = [*essential, *others[: max(0, most - len(essential))], *list(by_change.values())[:1]]
    return [finding for finding in by_change.values() if finding in chosen]


def top_finding(process: Process) -> Finding | None:
    """What describes a process in a list: where it is stuck, or else its costliest finding."""
    stuck = (it for it in process.findings if kind_named(it.kind).scope == "stuck")
    return next(stuck, process.findings[0] if process.findings else None)


def exit_ms(process: Process) -> float:
    if process.start_up_ms is None or process.program_ms is None:
        return 0
    return max(0, round(process.wall_ms - process.start_up_ms - process.program_ms, 1))


def timing_of(report: Report) -> str:
    """A target that was stopped, or whose exit is lost in rounding, has one figure."""
    if report.window:
        return f"watched for {duration(report.wall_ms)}"
    leaving = exit_ms(report.main)
    if leaving < 1:
        return whole_duration(report.wall_ms)
    return f"{duration(report.wall_ms - leaving)} to start, {duration(leaving)} to exit"


def notable_lines(process: Process) -> list[Line]:
    """A statement of one line has all the time, which says nothing. A quick line is notable
    if it brings in much memory."""
    if process.own and process.own.basis == "statement" and len(process.lines) < 2:
        return []
    least = max(LINE_SHOWN_FROM_MS, LINE_SHOWN_FROM_SHARE * process.wall_ms)
    return [row for row in process.lines if row.ms >= least or (row.memory_mb or 0) >= LARGE_MB]


def opens_with_lines(process: Process) -> bool:
    """Whoever measures an installed package may not be its author."""
    return process.own is not None and process.own.basis != "packages"


def lines_lead(process: Process) -> bool:
    """Of a target that was stopped, the first thing to know is where."""
    return opens_with_lines(process) and not process.threads


def whose_fix(finding: Finding, process: Process) -> str:
    """Empty if it is not known, as in a report of an older release."""
    if finding.fix_in == "dependency":
        name = " ".join(filter(None, [finding.distribution, finding.version]))
        return f"in a dependency, {name}" if name else "in a dependency"
    if finding.fix_in == "project":
        if process.own and finding.fix_file and not opens_with_lines(process):
            return f"in {', '.join(process.own.names)}"
        return "in your code"
    return "in the environment" if finding.fix_in else ""


def place_of_fix(finding: Finding) -> tuple[str, bool]:
    """The line to change and True, or else the line that leads to the work and False."""
    change, own = (
        place(finding.fix_file, finding.fix_line),
        place(finding.own_file, finding.own_line),
    )
    # Native code has no lines, so the nearest one may be the caller's.
    if change and not (finding.fix_in == "dependency" and change == own):
        return change, True
    return own or (place(finding.file, finding.line) if finding.line else ""), False


def lines_heading(process: Process) -> str:
    if process.own and not opens_with_lines(process):
        return f"Slowest lines of {', '.join(process.own.names)}"
    return "Your slowest lines"


def call_of(row: Line) -> str:
    if row.call is None:
        return f"in {row.function}" if row.function and row.function.isidentifier() else ""
    return f"import {row.call}" if row.is_import else row.call


def mostly_imports(row: Line) -> bool:
    return bool(row.imports) and sum(each.ms for each in row.imports) >= TELLING_SHARE * row.ms


def _doing(cell: LedgerRow) -> str:
    default = "runs native code" if cell.side == "native" else "computes"
    return WHAT_A_LINE_DOES.get(cell.cause, default)


def what_it_does(row: Line, most_packages: int = MOST_PACKAGES) -> str:
    """With no packages to name, it counts the modules."""
    doing, mb = _where_its_time_goes(row, most_packages), row.memory_mb or 0
    return f"{doing}, adds {megabytes(mb)}" if mb >= NOTABLE_MB else doing


def _where_its_time_goes(row: Line, most_packages: int) -> str:
    top = max(row.ledger, key=lambda cell: cell.ms, default=None)
    cause = WHAT_A_LINE_DOES.get(top.cause) if top and top.ms >= TELLING_SHARE * row.ms else None
    if not mostly_imports(row):
        large = (cell for cell in row.ledger if cell.ms >= SECOND_CAUSE_SHARE * row.ms)
        causes = (_doing(cell) for cell in sorted(large, key=lambda cell: -cell.ms))
        return " and ".join(list(dict.fromkeys(causes))[:2]) or "does several things"
    first, *others = row.imports
    if not others and first.name == package_of(row.call or ""):
        return ", ".join(filter(None, [f"loads {counted(first.modules, 'module')}", cause]))
    if not most_packages:
        return f"loads {counted(sum(package.modules for package in row.imports), 'module')}"
    named = [f"{package.name} {duration(package.ms)}" for package in row.imports[:most_packages]]
    more = len(row.imports) - len(named)
    return f"imports {', '.join(named)}" + (f" and {more:,} more" if more else "")
