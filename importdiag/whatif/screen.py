"""The experiments of `whatif`, for a terminal."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rich.text import Text

from importdiag.model.report import Experiment, Report
from importdiag.model.shell import Shell
from importdiag.output.experiments import (
    NO_PATCH,
    PATCHED_FILE,
    apply_command,
    condition_of,
    doubt_about,
    figures_of,
    is_worth_applying,
    leading,
    remarks_on,
    result_sentence,
    warnings_of,
    workloads_of,
)
from importdiag.output.terminal.report import report_lines
from importdiag.output.terminal.screen import line, wrapped
from importdiag.output.text import headline_of

INDENT = "   "
APPLY_ROWS, MOST_UNTIMED = 30, 3
VERDICT_STYLES = {"helps": "bold green", "hurts": "bold red", "breaks": "bold red"}
OF_ITS_PARTS = "It has the conditions of its parts."
UNPASTABLE = re.compile("[\t\r\ufeff\ufffd]| \n")


def whatif_lines(report: Report, width: int, everything: bool) -> list[Text]:
    """With nothing tried, the diagnosis is all that there is to show."""
    if not report.experiments:
        return report_lines(report, width, everything)
    lines = [
        line((headline_of(report), "bold"), "  ", (f"Python {report.python.version}", "dim")),
        *experiment_lines(report, width, everything),
    ]
    notes = [note for note in report.notes if not note.startswith(NO_PATCH)]
    for note in notes:
        lines += wrapped(f"Note: {note}", width, style="yellow")
    return lines if notes else lines[:-1]


def experiment_lines(report: Report, width: int, everything: bool = False) -> list[Text]:
    """Ends in a blank line, unless there are no experiments."""
    if not report.experiments:
        return []
    lead = leading(report.experiments)
    lines = [*_result(report, lead, width, everything), line()]
    folded = [] if everything else [it for it in report.experiments if it.at_most_ms][MOST_UNTIMED:]
    for experiment in (each for each in report.experiments if each not in folded):
        is_written = experiment.patch and experiment.patch.written_to
        is_shown_above = experiment is lead and not (everything and is_written)
        lines += _experiment(experiment, width, everything, is_shown_above, report.shell)
        lines.append(line())
    if folded:
        titles = "; ".join(each.change for each in folded[:MOST_UNTIMED])
        titles += f"; and {len(rest)} more" if (rest := folded[MOST_UNTIMED:]) else ""
        lines += [
            *wrapped(f"Not timed either (--all says why): {titles}.", width, style="dim"),
            line(),
        ]
    return lines


def _result(
    report: Report, lead: Experiment | None, width: int, everything: bool
) -> Iterator[Text]:
    yield from wrapped(result_sentence(lead), width, style="bold")
    yield from wrapped(doubt_about(lead) if lead else "", width)
    for note in (note for note in report.notes if note.startswith(NO_PATCH)):
        yield from wrapped(note, width, style="yellow")
    if not lead:
        return
    yield from wrapped(condition_of(lead), width, style="yellow")
    patch = lead.patch
    if patch and patch.written_to:
        yield line((apply_command(patch, patch.written_to, report.shell), "cyan"))
    elif patch and not (everything or _fits(lead.apply)):
        yield from wrapped("To apply it, run whatif again with --patch FILE, then:", width)
        yield line((apply_command(patch, "FILE", report.shell), "cyan"))
    else:
        yield from _to_paste(lead.apply, width, everything)
    for remark in remarks_on(lead, report.experiments, report.shell):
        yield from wrapped(remark, width)


def _experiment(
    experiment: Experiment, width: int, everything: bool, is_shown_above: bool, shell: Shell
) -> Iterator[Text]:
    label = f"{experiment.verdict:<14}"
    first, *rest = wrapped(experiment.change, width - len(label), style="bold") or [line()]
    yield line((label, VERDICT_STYLES.get(experiment.verdict, "yellow")), first)
    yield from (line(" " * len(label), row) for row in rest)
    for figures in figures_of(experiment):
        yield from wrapped(figures, width, INDENT)
    if not is_shown_above:
        for workload in workloads_of(experiment, shell):
            yield from wrapped(workload, width, INDENT)
    is_detailed = everything or is_shown_above or experiment.verdict == "helps"
    if is_detailed and not is_shown_above and (condition := condition_of(experiment)):
        is_repeated = experiment.combined and not everything
        yield from wrapped(OF_ITS_PARTS if is_repeated else condition, width, INDENT, "yellow")
    if experiment.error:
        yield from wrapped(experiment.error, width, INDENT, "red")
    for warning in warnings_of(experiment) if is_detailed or not experiment.pairs else ():
        yield from wrapped(warning, width, INDENT, "dim")
    if experiment.apply and (everything or is_worth_applying(experiment)) and not is_shown_above:
        yield from _to_paste(experiment.apply, width, everything, INDENT)


def _fits(text: str) -> bool:
    return text.count("\n") < APPLY_ROWS and not UNPASTABLE.search(text)


def _to_paste(text: str, width: int, everything: bool, indent: str = "") -> Iterator[Text]:
    rows = text.split("\n")
    if UNPASTABLE.search(text):
        remark = "A terminal would change the text to paste: take it from --json, or use --patch."
        yield from wrapped(remark, width, indent)
    elif not (everything or _fits(text)):
        files = PATCHED_FILE.findall(text)
        where = f", for {', '.join(files)}" if files else ""
        yield from wrapped(
            f"--all and --json have the {len(rows)} lines to paste{where}.", width, indent
        )
    else:
        # Neither indented nor wrapped, so that it can be pasted.
        yield from (line((row, "cyan")) for row in rows)
