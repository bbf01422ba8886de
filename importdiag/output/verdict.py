"""What a reader is told: the findings that they can act on, and what their own lines do."""

from __future__ import annotations

import math
from collections.abc import Sequence

from importdiag.model.imports import package_of
from importdiag.model.kinds import kind_named
from importdiag.model.paths import is_installed
from importdiag.model.report import Finding, LedgerRow, Line, Mechanism, Process, Report, Wait
from importdiag.model.storage import KitUse
from importdiag.model.units import NOTABLE_MB, counted, duration, megabytes, roughly, whole_duration
from importdiag.output.breakdown import start_ms
from importdiag.output.memory import LARGE_MB
from importdiag.output.text import place

WHAT_YOU_CAN_DO, WHO_WAITS = "What you can do", "Who waits for whom"
# How much a finding's time is worth to the reader, where its change is not theirs to make.
IF_ANOTHERS, IF_GENERAL, IF_NO_CHANGE = 0.7, 0.4, 0.1
# One with no change to make is explained from this share of the start.
NO_CHANGE_FROM = 0.25
USERS_FROM_MS = 100
# Sampled work is on the first screen from this share of the start, or from that time.
FAINT_BELOW, SURE_FROM_MS = 0.1, 150
LINE_SHOWN_FROM_MS, LINE_SHOWN_FROM_SHARE = 10, 0.02
# A line is described by its imports, or by a cause, from this share of its time; by two from that.
TELLING_SHARE, SECOND_CAUSE_SHARE = 0.4, 0.25
MOST_PACKAGES = 3
# At a millisecond each, these are worth a kit.
MANY_REQUESTS = 500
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
    """The most valuable first: by time, less for what only others can change."""

    def value(finding: Finding) -> float:
        kind = kind_named(finding.kind)
        if kind.scope == "stuck":
            return math.inf
        # Any program could tune its collector, so that is no news to lead with.
        is_general = kind.is_fixed_by == "tuning" and not finding.fix_line
        is_the_readers = finding.fix_in in ("project", "environment") and not is_general
        weight = 1 if is_the_readers else IF_GENERAL if is_general else IF_ANOTHERS
        return finding.shown_ms * (IF_NO_CHANGE if finding.cannot_wait else weight)

    return sorted(findings, key=lambda finding: -value(finding))


def explained_findings(report: Report, most: int | None) -> list[Finding]:
    """One that names no change is left out, unless it is large. So is a second that asks for the
    same change."""
    ordered = reading_order(report.findings)
    if most is None:
        return ordered
    # Small costs on the way to a hang would only distract from it.
    is_stuck = any(it.waits and it.ms > start_ms(report.main) / 2 for it in ordered[:1])
    by_change: dict[object, Finding] = {}
    for position, finding in enumerate(ordered):
        is_small = finding.shown_ms < NO_CHANGE_FROM * start_ms(report.main)
        is_anothers = finding.mechanism in (Mechanism.BUSY_MACHINE, Mechanism.NO_TASK)
        if finding.advice and not (
            is_anothers
            or is_faint(finding, report.main)
            or ((finding.cannot_wait or is_stuck) and is_small)
        ):
            change = finding.fix_file, finding.fix_line, finding.advice
            by_change.setdefault(change if finding.fix_line else position, finding)
    return list(by_change.values())[:most]


def is_faint(finding: Finding, process: Process) -> bool:
    """Work that was found by a few samples comes and goes from run to run."""
    is_sampled = finding.kind in ("python-hotspot", "native-call") and not finding.total_ms
    return is_sampled and finding.ms < min(FAINT_BELOW * start_ms(process), SURE_FROM_MS)


def advice_to_users(report: Report) -> str:
    """For an installed package that was measured alone, whose reader may not be its author."""
    process, modules = report.main, report.target.modules if report.target else []
    origins = [row.origin or "" for row in process.imports if row.name in modules]
    is_installed_package = bool(origins) and all(map(is_installed, origins))
    if not is_installed_package or report.status != "ok" or start_ms(process) < USERS_FROM_MS:
        return ""
    name, its = (package_of(modules[0]), "it") if len(modules) == 1 else ("them", "each")
    saved = duration(start_ms(process))
    return f"If you only use {name}, import {its} where it is needed: other runs skip {saved}."


def advises_a_kit(report: Report) -> bool:
    first = report.first_run.findings if report.first_run else []
    findings = (finding for process in report.processes for finding in process.findings)
    return any(finding.kit_helps for finding in (*findings, *first))


def is_cached_from_a_network(report: Report) -> bool:
    """This start did not wait for its files, but one on another machine will."""
    storage = report.storage
    is_remote = storage and storage.network_mount and storage.requests >= MANY_REQUESTS
    return bool(is_remote) and not (report.kit or advises_a_kit(report))


def storage_sentences(report: Report, everything: bool = False) -> list[str]:
    """A warm start from a local disk has none, unless everything is asked for."""
    sentences = [_kit_sentence(report.kit)] if report.kit else []
    if (storage := report.storage) and (everything or is_cached_from_a_network(report)):
        where = f" of the network mount {storage.network_mount}" if storage.network_mount else ""
        sentences.append(
            f"Storage: a cold start makes {'about' if storage.complete else 'at least'} "
            f"{counted(roughly(storage.requests), 'request')}{where}, and reads "
            f"{megabytes(storage.read_mb)} from {counted(storage.files, 'file')}."
        )
    return sentences


def _kit_sentence(kit: KitUse) -> str:
    if kit.off and not kit.packed:
        return f"Kit: not used, as {kit.off}."
    counts = f"{counted(kit.packed, 'module')} from the pack, {kit.stale:,} stale"
    counts += f", {kit.absent:,} not in it" * bool(kit.absent)
    return f"Kit: {counts}." + f" It then gave up, as {kit.off}." * bool(kit.off)


def top_finding(process: Process) -> Finding | None:
    """What describes a process in a list: where it is stuck, or else its costliest finding."""
    stuck = (it for it in process.findings if kind_named(it.kind).scope == "stuck")
    return next(stuck, process.findings[0] if process.findings else None)


def waits_of(process: Process) -> list[Wait]:
    """A chain of one says no more than its finding, unless it is a deadlock."""
    waits = next((finding.waits for finding in process.findings if finding.waits), [])
    return waits if waits[1:] or any(wait.is_in_cycle for wait in waits) else []


def place_of_wait(wait: Wait) -> str:
    steps = [place(wait.own_file, wait.own_line), place(wait.file, wait.line), wait.native]
    return " → ".join(filter(None, steps))


def exit_ms(process: Process) -> float:
    if process.start_up_ms is None or process.program_ms is None:
        return 0
    return max(0, round(process.wall_ms - process.start_up_ms - process.program_ms, 1))


def timing_of(report: Report) -> str:
    """A target that was stopped, or whose exit is lost in rounding, has one figure."""
    if report.window:
        return f"watched for {duration(report.wall_ms)}"
    leaving = exit_ms(report.main)
    if report.until_ok and report.status == "ok" and report.exit_code is None:
        return f"{whole_duration(report.wall_ms)} to its first answer"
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
