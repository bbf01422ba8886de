"""What the reader can do, on the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from importdiag.model.kinds import kind_named
from importdiag.model.report import Finding, Report
from importdiag.model.shell import Shell
from importdiag.model.units import duration_within, shortened
from importdiag.output.breakdown import finding_of
from importdiag.output.terminal.screen import (
    SIDE_STYLES,
    arrow_lines,
    arrows,
    command_rows,
    cut_from_left,
    fitted,
    line,
    wrapped,
)
from importdiag.output.text import NOTHING_STANDS_OUT, in_thread, place, trail
from importdiag.output.verdict import WHAT_YOU_CAN_DO, advice_to_users, explained_findings

INDENT = "   "


def advice_lines(report: Report, width: int, most: int | None, brief: int = 0) -> list[Text]:
    """So many are explained, and `brief` more get a line. With no limit, every finding is there
    with its evidence."""
    process, findings = report.main, explained_findings(report, most and len(report.findings))
    # Advice that is not about a line cannot do without its words.
    others = [it for it in findings[most:] if it.fix_line and not it.spread_over]
    findings = [*findings[:most], *others[:brief]]
    causes = [finding_of(row, process) for row in process.breakdown if row.is_cause or row.aside]
    told = {(finding.kind, finding.title) for finding in causes if finding}
    lines, advised = list[Text](), set[str]()
    for number, finding in enumerate(findings, 1):
        is_told = (finding.kind, finding.title) in told
        if most and number > most:
            lines.append(_in_brief(str(number), finding, report.wall_ms, width))
            continue
        if finding.advice in advised and not finding.command:
            finding = replace(finding, advice="The same.")
        advised.add(finding.advice)
        lines += finding_lines(
            str(number), finding, report.wall_ms, report.shell, width, most is None, is_told
        )
    lines += wrapped(advice_to_users(report), width)
    if lines:
        return [line((WHAT_YOU_CAN_DO, "bold")), *lines, Text()]
    is_judged = report.status == "ok" and process.instrumented and not report.findings
    return [line((NOTHING_STANDS_OUT, "green")), Text()] if is_judged else []


def finding_lines(
    label: str,
    finding: Finding,
    wall_ms: float,
    shell: Shell,
    width: int,
    with_evidence: bool = False,
    is_told: bool = False,
) -> list[Text]:
    """`is_told` means that its row has given its title and its way."""
    lead = _lead(label, finding, wall_ms)
    advice = finding.advice.removesuffix(finding.command or "")
    if is_told:
        where = place(finding.fix_file, finding.fix_line)
        advice = (
            f"{where}: {advice}"
            if where and where not in advice and not finding.spread_over
            else advice
        )
        first, *rest = wrapped(advice, width - len(lead)) or [Text()]
        if len(lead) + len(first) > width:
            first, rest = Text(), [first, *rest]
        lines = [line(lead, first), *wrapped(_joined(rest), width, INDENT)]
    else:
        lines = [
            *title_lines(lead, finding, width),
            *way_lines(finding, width, INDENT),
            *evidence_lines(finding, width, INDENT, with_evidence),
            *wrapped(advice, width, INDENT),
        ]
    return lines + (command_rows(finding.command, shell, width, INDENT) if finding.command else [])


def _lead(label: str, finding: Finding, wall_ms: float) -> Text:
    time = duration_within(finding.shown_ms, wall_ms)
    return line(f"{label:<2} ", (f"{time}  ", f"bold {SIDE_STYLES[finding.side]}"))


def _in_brief(label: str, finding: Finding, wall_ms: float, width: int) -> Text:
    """The line to change says most, if there is one."""
    lead, where = _lead(label, finding, wall_ms), place(finding.fix_file, finding.fix_line)
    if not finding.call:
        return fitted(line(lead, finding.title), width)
    # A dependency's line is named for its import, whatever call leads there.
    is_a_call = finding.mechanism and finding.fix_in != "dependency"
    verb = "imports" if finding.total_ms and not is_a_call else "calls"
    room = width - len(lead) - len(where) - len(verb) - 2
    return fitted(
        line(lead, (where, "cyan"), f" {verb} ", cut_from_left(finding.call, room)), width
    )


def _joined(rows: Sequence[Text]) -> str:
    return " ".join(row.plain for row in rows)


def title_lines(lead: Text, finding: Finding, width: int) -> list[Text]:
    """The kind stands at the end of the last line, if there is room."""
    room = width - len(lead)
    *rows, last = wrapped(finding.title, room, style="bold") or [Text()]
    if len(last) + 2 + len(finding.kind) <= room:
        last = line(fitted(last, room - len(finding.kind)), (finding.kind, "dim"))
    leads = [lead, *[line(" " * len(lead))] * len(rows)]
    return [line(before, row) for before, row in zip(leads, [*rows, last], strict=True)]


def way_lines(finding: Finding, width: int, indent: str, most: int = 2) -> list[Text]:
    if not (steps := trail(finding)):
        return []
    thread = shortened(in_thread(finding.thread), width // 2)
    lead = line(indent, (f"{thread}: " if thread else "", "magenta"))
    places = [place(finding.fix_file, finding.fix_line), place(finding.own_file, finding.own_line)]
    kept = [
        step
        for where in filter(None, places)
        for step in steps
        if f"{step} ".startswith(f"{where} ")
    ]
    if thread and most > 1 and len(lead) > width - len(lead):
        # Beside so long a name, no step would fit.
        first, rest = "", arrow_lines(steps, width - len(indent), most - 1, kept)
    else:
        first, *rest = arrow_lines(steps, width - len(lead), most, kept)
    return [line(lead, (first, "cyan")), *(line(indent, (text, "cyan")) for text in rest)]


def evidence_lines(finding: Finding, width: int, indent: str, everything: bool) -> list[Text]:
    # What a child spent its time on is the real answer to why its parent waited.
    is_essential = finding.child_kind is not None or kind_named(finding.kind).shows_evidence
    shown = finding.evidence[: None if everything else max(finding.essential, is_essential)]
    lines = [
        text
        for evidence in shown
        for text in wrapped(evidence, width, indent, "" if finding.essential else "dim")
    ]
    if everything and len(finding.import_chain) > 1:
        chain = arrows([step.module for step in finding.import_chain], width - len(indent) - 9)
        lines.append(line(indent, (f"Imports: {chain}", "dim")))
    return lines
