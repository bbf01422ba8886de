"""The report for a terminal: one screen, verdict first."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.text import Text

from importdiag.model.imports import self_ms_by_package
from importdiag.model.report import Finding, Process, Report
from importdiag.model.units import counted, duration, share, shortened
from importdiag.output.terminal.details import (
    job_lines,
    pointer_lines,
    process_lines,
    stack_lines,
    syscall_lines,
)
from importdiag.output.terminal.screen import (
    SIDE_BLOCKS,
    SIDE_STYLES,
    arrows,
    fitted,
    line,
    wrapped,
)
from importdiag.output.text import (
    NOTHING_STANDS_OUT,
    STATUS_WORDS,
    error_line,
    headline_of,
    ms_by_cause,
    ms_by_side,
    short_path,
    trail,
)

SCREEN_HEIGHT = 23  # The prompt takes the last line of 24.
# How many findings are explained, and how many rows the tables have, from roomy to tight.
LAYOUTS: list[tuple[int, int | None]] = [(5, 6), (4, 6), (3, 6), (3, 5), (2, 6), (2, 4), (1, 4)]
# Shares of the run.
SYSTEM_NAMED_FROM, UNATTRIBUTED_NAMED_FROM = 0.05, 0.03
INDENT = "   "
BLANK = Text()


def report_lines(
    report: Report, width: int, everything: bool = False, experiments: Sequence[Text] = ()
) -> list[Text]:
    """Explains as many findings as fit the screen, and at least one. Stacks of a hang, traced
    calls, experiments and the ranks of a job come on top of that."""
    opening = [*_headline(report, width), BLANK]
    first_run = list(_first_run(report, width))
    closing = [
        *process_lines(report, width, None if everything else 3),
        *(row for note in report.notes for row in wrapped(f"Note: {note}", width, style="yellow")),
        *_footer(report, width, everything),
        *pointer_lines(report, width),
    ]
    room = SCREEN_HEIGHT - len(opening + first_run + closing)
    for explained, rows in [(len(report.findings), None)] if everything else LAYOUTS:
        findings = _findings(report, explained, width, everything)
        tables = _tables(report, width, rows)
        if len(findings + tables) <= room:
            break
    extras = [
        *stack_lines(report.main, width, everything),
        *syscall_lines(report.syscalls, width, everything),
        *experiments,
    ]
    return [
        *job_lines(report.job, width),
        *opening,
        *findings,
        *extras,
        *first_run,
        *tables,
        *closing,
    ]


def _headline(report: Report, width: int) -> Iterator[Text]:
    sides = ms_by_side(report.ledger)
    figures = line("  ", (duration(report.wall_ms), "bold"))
    if report.status != "ok":
        figures = line(figures, "  ", (STATUS_WORDS[report.status], "bold red"))
    for side, ms in sides.items():
        # A log tells nothing of the sides.
        if sides["python"] + sides["native"] and (
            side != "system" or ms > SYSTEM_NAMED_FROM * report.wall_ms
        ):
            label = f"{'Python' if side == 'python' else side} {share(ms, report.wall_ms)}"
            figures = line(figures, "  ", (label, SIDE_STYLES[side]))
    name = shortened(headline_of(report), width - len(figures))
    first = line((name, "bold"), figures)

    python = " ".join(filter(None, [_interpreter(report.python.path), report.python.version]))
    is_beside = len(first) + 2 + len(python) <= width
    yield line(fitted(first, width - len(python)), (python, "dim")) if is_beside else first
    if not is_beside:
        yield line((arrows([python], width), "dim"))
    if len(report.runs) > 1:
        later = [run.wall_ms for run in report.runs[1:]]
        yield line(
            f"The median of {len(report.runs)} runs. First: {duration(report.runs[0].wall_ms)}. "
            f"The rest: {duration(min(later))} to {duration(max(later))}."
        )
    if error := error_line(report):
        yield from wrapped(shortened(error, 600), width, style="red")


def _interpreter(path: str | None) -> str | None:
    if not path:
        return None
    home = os.path.expanduser("~") + os.sep
    shown = short_path(path)
    return (
        "~" + os.sep + shown.removeprefix(home)
        if shown.startswith(home) and len(home) > 2
        else shown
    )


def _findings(report: Report, explained: int, width: int, with_evidence: bool) -> list[Text]:
    if not report.findings:
        is_judged = report.status == "ok" and report.main.instrumented
        return [line((NOTHING_STANDS_OUT, "green")), BLANK] if is_judged else []
    lines = []
    for number, finding in enumerate(report.findings[:explained], 1):
        lines += finding_lines(str(number), finding, report.wall_ms, width, with_evidence)
    if rest := report.findings[explained:]:
        lines.append(line(INDENT, (_in_brief(rest, width - len(INDENT)), "dim")))
    return [*lines, BLANK]


def _in_brief(findings: Sequence[Finding], width: int) -> str:
    by_kind: dict[str, float] = defaultdict(float)
    for finding in findings:
        by_kind[finding.kind] += finding.ms
    ranked = sorted(by_kind.items(), key=lambda item: -item[1])
    kinds = [f"{kind} {duration(ms)}" for kind, ms in ranked]
    for named in range(len(kinds), 0, -1):
        text = "Also: " + ", ".join([*kinds[:named], *["…"] * (named < len(kinds))])
        if len(text) <= width:
            break
    return text


def finding_lines(
    label: str, finding: Finding, wall_ms: float, width: int, with_evidence: bool
) -> list[Text]:
    figures = f"{duration(finding.ms):>7} {share(finding.ms, wall_ms):>4}  "
    lead = line(f"{label:<2}", (figures, f"bold {SIDE_STYLES[finding.side]}"))
    room = width - len(lead) - len(finding.kind) - 2
    first, *rest = wrapped(finding.title, room, style="bold") or [BLANK]
    lines = [
        line(
            lead, fitted(first, room) if len(first) <= room else first, "  ", (finding.kind, "dim")
        ),
        *wrapped(" ".join(row.plain for row in rest), width, " " * len(lead), "bold"),
    ]
    if steps := trail(finding):
        lines.append(line(INDENT, (arrows(steps, width - len(INDENT)), "cyan")))
    # What a child spent its time on is the real answer to why its parent waited.
    is_essential = finding.child_kind is not None
    for evidence in finding.evidence[: None if with_evidence else int(is_essential)]:
        lines += wrapped(evidence, width, INDENT, "dim")
    if with_evidence and len(finding.import_chain) > 1:
        chain = arrows([step.module for step in finding.import_chain], width - len(INDENT) - 9)
        lines.append(line(INDENT, (f"Imports: {chain}", "dim")))
    return [*lines, *wrapped(finding.advice, width, INDENT)]


def _first_run(report: Report, width: int) -> Iterator[Text]:
    if not (first := report.first_run):
        return
    usual = {(finding.kind, finding.module): finding.ms for finding in report.findings}
    grown = sorted(
        first.findings, key=lambda each: usual.get((each.kind, each.module), 0) - each.ms
    )
    yield line((f"The first run took {duration(first.wall_ms)}{':' if grown else '.'}", "bold"))
    for finding in grown[:1]:
        yield from finding_lines("", finding, first.wall_ms, width, with_evidence=False)
    yield BLANK


def _tables(report: Report, width: int, rows: int | None) -> list[Text]:
    left_width = width // 2 + 2
    left = list(_cause_bars(report, left_width, rows))
    right = list(_slowest(report.main, width - left_width - 3, rows))
    pairs = zip_longest(left, right, fillvalue=BLANK)
    return [*(line(fitted(first, left_width), "   ", second) for first, second in pairs), BLANK]


def _cause_bars(report: Report, width: int, rows: int | None) -> Iterator[Text]:
    legend = [
        (f" {SIDE_BLOCKS[side]} {name}", SIDE_STYLES[side])
        for side, name in (("python", "Python"), ("native", "native"))
    ]
    yield line(("Where the time went", "bold"), *legend)
    causes = ms_by_cause(report.ledger)
    shown = dict(list(causes.items())[: rows - 1] if rows and len(causes) > rows else causes)
    # Time that is not explained must never hide among the rest.
    if sum(causes.get("unattributed", {}).values()) > UNATTRIBUTED_NAMED_FROM * report.wall_ms:
        shown["unattributed"] = causes["unattributed"]
    if rest := [row for row in report.ledger if row.cause not in shown]:
        shown[f"{len(causes) - len(shown)} others"] = ms_by_side(rest)
    longest = max((sum(sides.values()) for sides in shown.values()), default=0) or 1
    for cause, sides in shown.items():
        total, room = sum(sides.values()), width - 26
        bars = [
            (SIDE_BLOCKS[side] * round(room * max(0, ms) / longest), SIDE_STYLES[side])
            for side, ms in sides.items()
        ]
        yield line(
            f"{cause[:12]:<12}{duration(total):>8} {share(total, report.wall_ms):>4} ", *bars
        )


def _slowest(process: Process, width: int, rows: int | None) -> Iterator[Text]:
    by_package = self_ms_by_package(process.imports)
    libraries = [
        (os.path.basename(library.path), library.link_ms + library.constructor_ms)
        for library in process.libraries
        if library.module
    ]
    libraries = libraries[: rows // 3 if rows else 10]
    packages = list(by_package.items())[: (rows - len(libraries) - bool(libraries)) if rows else 10]
    for heading, entries in (("Slowest packages", packages), ("Slowest libraries", libraries)):
        if entries:
            yield line((heading, "bold"))
        for name, ms in entries:
            yield line(fitted(line(name), width - 8), f"{duration(ms):>8}")


def _footer(report: Report, width: int, everything: bool) -> Sequence[Text]:
    if not report.main.imports:
        return []
    facts = [counted(len(report.main.imports), "import")]
    if report.observer_ms is not None:
        facts.append(f"observing cost about {duration(report.observer_ms)}")
    more = "" if everything else " More: --all, --tree, --why MODULE"
    return wrapped(f"{', '.join(facts)}.{more}", width, style="dim")
