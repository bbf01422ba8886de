"""The findings on the terminal: some explained, and the rest in brief."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from rich.text import Text

from importdiag.model.kinds import kind_named
from importdiag.model.paths import basename
from importdiag.model.report import Finding, Report
from importdiag.model.shell import Shell
from importdiag.model.units import duration_within, share, shortened
from importdiag.output.focus import whole_of
from importdiag.output.terminal.screen import (
    SIDE_STYLES,
    arrows,
    command_rows,
    fitted,
    line,
    wrapped,
)
from importdiag.output.text import NOTHING_STANDS_OUT, in_thread, place, trail
from importdiag.output.verdict import explained_findings

INDENT = "   "


def findings_rows(report: Report, width: int, most: int | None) -> list[Text]:
    """With no limit, the evidence is given too."""
    if not report.findings:
        is_judged = report.status == "ok" and report.main.instrumented
        return [line((NOTHING_STANDS_OUT, "green")), Text()] if is_judged else []
    rows, explained = [], explained_findings(report.findings, most)
    for number, finding in enumerate(explained, 1):
        rows += finding_lines(
            str(number), finding, whole_of(finding, report), report.shell, width, most is None
        )
    if rest := [it for it in report.findings if not any(it is other for other in explained)]:
        rows.append(line(INDENT, (_in_brief(rest, report.wall_ms, width - len(INDENT)), "dim")))
    return [*rows, Text()]


def _in_brief(findings: Sequence[Finding], wall_ms: float, width: int) -> str:
    by_kind: dict[str, float] = defaultdict(float)
    for finding in findings:
        by_kind[finding.kind] += finding.ms
    ranked = sorted(by_kind.items(), key=lambda item: -item[1])
    kinds = [f"{kind} {duration_within(ms, wall_ms)}" for kind, ms in ranked]
    for named in range(len(kinds), 0, -1):
        text = "Also: " + ", ".join([*kinds[:named], *["…"] * (named < len(kinds))])
        if len(text) <= width:
            break
    return text


def finding_lines(
    label: str, finding: Finding, wall_ms: float, shell: Shell, width: int, with_evidence: bool
) -> list[Text]:
    figures = f"{duration_within(finding.ms, wall_ms):>7} {share(finding.ms, wall_ms):>4}  "
    lead = line(f"{label:<2}", (figures, f"bold {SIDE_STYLES[finding.side]}"))
    room = width - len(lead) - len(finding.kind) - 2
    first, *rest = wrapped(finding.title, room, style="bold") or [Text()]
    lines = [
        line(
            lead, fitted(first, room) if len(first) <= room else first, "  ", (finding.kind, "dim")
        ),
        *wrapped(" ".join(row.plain for row in rest), width, " " * len(lead), "bold"),
    ]
    thread = shortened(in_thread(finding.thread), width // 2)
    if steps := trail(finding):
        lead = line(INDENT, (f"{thread}: " if thread else "", "magenta"))
        lines.append(line(lead, (_way(finding, steps, width - len(lead)), "cyan")))
    # What a child spent its time on is the real answer to why its parent waited.
    is_essential = finding.child_kind is not None or kind_named(finding.kind).shows_evidence
    for evidence in finding.evidence[: None if with_evidence else int(is_essential)]:
        lines += wrapped(evidence, width, INDENT, "dim")
    if with_evidence and len(finding.import_chain) > 1:
        chain = arrows([step.module for step in finding.import_chain], width - len(INDENT) - 9)
        lines.append(line(INDENT, (f"Imports: {chain}", "dim")))
    if not finding.command:
        return [*lines, *wrapped(finding.advice, width, INDENT)]
    advice = wrapped(finding.advice.removesuffix(finding.command), width, INDENT)
    return [*lines, *advice, *command_rows(finding.command, shell, width, INDENT)]


def _way(finding: Finding, steps: list[str], width: int) -> str:
    """Where it is too long, other lines lose their folders, and then steps are left out."""
    change = place(finding.fix_file, finding.fix_line) or place(finding.file, finding.line)
    others = [place(frame.file, frame.line) for frame in finding.way]
    short = {other: basename(other) for other in others if other != change}
    if len(" → ".join(steps)) > width and len(set(short.values())) == len(short):
        # Every package has an __init__.py, so that name alone says nothing.
        short = {long: name for long, name in short.items() if not name.startswith("__init__.")}
        steps, others = ([short.get(it, it) for it in texts] for texts in (steps, others))
    return arrows(steps, width, [change, *others, *filter(None, [finding.call])])
