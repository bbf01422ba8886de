"""The report as Markdown for an issue or a pull request: verdict first, details folded."""

from __future__ import annotations

import heapq
import html
from collections.abc import Iterator

from importdiag.model.report import Finding, Report
from importdiag.model.shell import command_line
from importdiag.model.units import counted, duration, duration_within, share, shortened
from importdiag.output import experiments, sections
from importdiag.output.breakdown import aside_rows, opened_row, share_of_start, way_to_opened
from importdiag.output.focus import focused_view, on_the_launcher
from importdiag.output.import_tree import tree_rows
from importdiag.output.markdown_text import block, code, prose, table_row
from importdiag.output.memory import is_large, memory_sentence
from importdiag.output.next_steps import kit_step
from importdiag.output.text import (
    STATUS_WORDS,
    error_line,
    headline_of,
    in_thread,
    ms_by_side,
    place,
    printable,
    trail,
)
from importdiag.output.verdict import (
    WHAT_YOU_CAN_DO,
    advice_to_users,
    explained_findings,
    storage_sentences,
    timing_of,
)

# GitHub takes 65,536 characters, and the reporter has something to say too.
LONGEST = 30_000
MOST_FINDINGS, MOST_NOTES, MOST_IMPORTS = 8, 10, 25
# In characters. The leading change outlasts the others and the tables' rows.
LONGEST_PASTE, LONGEST_COMMAND, PASTE_FOR_EACH_ROW = 20_000, 2_000, 100
LEAST_SHARE_IN_TREE, DEEPEST = 0.01, 20


def render(report: Report) -> str:
    """Tables lose rows, and then findings their details, until the whole fits."""
    for most_rows in (80, 30, 10, 3, 1):
        text = "\n".join(_lines(report, most_rows))
        if len(text) <= LONGEST:
            return text
    return text[: text.rindex("\n\n", 0, LONGEST)] + "\n\nThe rest is left out.\n"


def _lines(report: Report, most_rows: int) -> Iterator[str]:
    status = f", {STATUS_WORDS[report.status]}" if report.status != "ok" else ""
    whole, report = report, focused_view(report)
    name = headline_of(report) if report is whole else report.main.role
    yield f"### {code(name)}: {timing_of(report)}{status}\n"
    if report is not whole:
        yield f"{code(headline_of(whole))} {prose(on_the_launcher(whole))}.\n"
    if ends := _ends_of(whole):
        yield f"Measured with {' and '.join(ends)}.\n"
    if error := error_line(report):
        yield f"**Error:** {prose(error)}\n"
    if report.experiments:
        yield from _experiments(report, most_rows)
    yield from _rows(report, most_rows)
    shown = explained_findings(report, min(MOST_FINDINGS, most_rows))
    to_users = advice_to_users(report)
    if shown or to_users:
        yield f"#### {WHAT_YOU_CAN_DO}\n"
    for number, finding in enumerate(shown, 1):
        yield from _finding(number, finding, report)
    if to_users:
        yield f"{prose(to_users)}\n"
    if rest := len(report.findings) - len(shown):
        yield f"And {counted(rest, 'other finding')}.\n"
    if not report.findings:
        yield f"{sections.verdict_without_findings(report)}\n"
    if is_large(report.main):
        yield f"{prose(memory_sentence(report.main))}\n"
    yield from (f"{prose(sentence)}\n" for sentence in storage_sentences(report))
    if step := kit_step(whole):
        yield f"{step.purpose}:\n\n{block(step.command, LONGEST_COMMAND)}"
    for note in report.notes[:MOST_NOTES]:
        yield f"> Note: {prose(note)}\n"

    ledger = sections.ledger_table(report)
    sides = (
        f"{side} {share(ms, report.wall_ms)}" for side, ms in ms_by_side(report.ledger).items()
    )
    ledger.caption = f"By side: {', '.join(sides).replace('<', 'under ')}."
    tree = _top_of_tree(report, min(most_rows, MOST_IMPORTS))
    tables = [
        tree, sections.package_table(report), *sections.job_tables(report),
        *sections.process_tables(report), *sections.other_processes_tables(report),
        *sections.run_tables(report), ledger,
    ]  # fmt: skip
    for table in sorted([sections.line_table(report), *tables], key=lambda it: not it.is_essential):
        if table.rows:
            yield from _table(table, most_rows)


def _rows(report: Report, most_rows: int) -> Iterator[str]:
    process, table = report.main, sections.breakdown_table(report.main)
    if not table.rows:
        return
    yield from _table(table, max(most_rows, len(table.rows)) if most_rows > 1 else 1)
    if opened := opened_row(process):
        yield f"{share_of_start(opened, process)} is beneath {code(way_to_opened(opened))}.\n"
    for lead, rows in (("Aside", aside_rows(process)), ("Included above", process.included)):
        if named := [f"{row.name} {duration(row.ms)}" for row in rows[:MOST_NOTES]]:
            yield f"{lead}: {prose(', '.join(named))}.\n"


def _ends_of(report: Report) -> list[str]:
    options = {
        "--until": report.until_text,
        "--until-port": report.until_port,
        "--until-ok": report.until_ok,
    }
    return [
        code(command_line([name, str(value)], report.shell))
        for name, value in options.items()
        if value
    ]


def _top_of_tree(report: Report, most_rows: int) -> sections.Table:
    imports = report.main.imports
    costliest = heapq.nlargest(most_rows, (row.total_ms for row in imports))
    least_ms = max([*costliest[-1:], LEAST_SHARE_IN_TREE * report.wall_ms])
    rows = [
        [duration(row.total_ms), duration(row.self_ms), "│ " * min(depth, DEEPEST) + row.name]
        for row, depth, _ in tree_rows(imports, least_ms)
    ]
    return sections.Table("Top of the import tree", [">Total", ">Self", "`Import"], rows)


def _experiments(report: Report, most_rows: int) -> Iterator[str]:
    lead = experiments.leading(report.experiments)
    yield f"#### {prose(experiments.result_sentence(lead))}\n"
    if lead:
        remarks = [experiments.doubt_about(lead), experiments.condition_of(lead)]
        remarks += experiments.remarks_on(lead, report.experiments, report.shell)
        yield from (f"{prose(remark)}\n" for remark in remarks if remark)
    for each in experiments.lead_first(report.experiments, lead)[:most_rows]:
        yield f"**{each.verdict}:** {prose(each.change)}\n"
        facts = [*experiments.figures_of(each), each.error or ""]
        if each is not lead:
            facts += [experiments.condition_of(each), *experiments.workloads_of(each, report.shell)]
        facts = list(filter(None, [*facts, *experiments.warnings_of(each)]))
        if said := [prose(fact) for fact in facts[: 2 + most_rows]]:
            yield "".join(f"- {fact}\n" for fact in said)
        if each.apply and each is lead:
            yield block(each.apply, LONGEST_PASTE)
        elif each.apply:
            text = block(each.apply, most_rows * PASTE_FOR_EACH_ROW)
            yield f"<details><summary>To apply it</summary>\n\n{text}\n</details>\n"
    if experiments.has_rival_patches(report.experiments):
        yield f"{experiments.RIVAL_PATCHES}\n"
    if (rest := len(report.experiments) - most_rows) > 0:
        yield f"And {counted(rest, 'other experiment')}.\n"


def _finding(number: int, finding: Finding, report: Report) -> Iterator[str]:
    figures = duration_within(finding.shown_ms, report.wall_ms)
    yield f"{number}. **{figures}** {prose(finding.title)} ({code(finding.kind)})"
    for label, steps in (("Where", trail(finding)), ("Imports", sections.import_chain(finding))):
        if steps:
            kept = steps if len(steps) <= 8 else [*steps[:3], "…", *steps[-4:]]
            yield f"   - {label}: {code(' → '.join(shortened(step, 80) for step in kept))}"
    if in_thread(finding.thread):
        yield f"   - Thread: {code(finding.thread or '')}"
    if evidence := sections.evidence_of(finding, report.main)[:4]:
        yield f"   - Evidence: {'; '.join(prose(each).removesuffix('.') for each in evidence)}"
    if finding.advice:
        where = f" at {code(place(finding.fix_file, finding.fix_line))}" if finding.fix_file else ""
        advice = finding.advice.removesuffix(finding.command or "")
        yield f"   - **Fix{where}:** {prose(advice)}"
    yield f"\n{block(finding.command, LONGEST_COMMAND, '     ')}" if finding.command else ""


def _cell(column: str, text: str) -> str:
    if column.startswith("`"):
        return "<br>".join(map(code, text.split("\n")[:16]))
    return prose(text.replace("<1%", "under 1%"))


def _table(table: sections.Table, most_rows: int) -> Iterator[str]:
    if table.is_essential:
        yield f"#### {prose(table.title)}\n"
    else:
        title = html.escape(shortened(printable(table.title), 200))
        yield f"<details><summary>{title}</summary>\n"
    if table.caption:
        yield f"{prose(table.caption)}\n"
    yield table_row(*(column.lstrip(">`") for column in table.columns))
    yield f"|{'|'.join('--:' if column[0] == '>' else '---' for column in table.columns)}|"
    for row in table.rows[:most_rows]:
        yield table_row(*map(_cell, table.columns, row))
    if len(table.rows) > most_rows:
        yield f"\nAnd {len(table.rows) - most_rows:,} more."
    yield "" if table.is_essential else "\n</details>\n"
