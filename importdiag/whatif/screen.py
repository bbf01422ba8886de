"""The experiments of `whatif`, for a terminal."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from rich.text import Text

from importdiag.model.report import Experiment, Report
from importdiag.model.units import counted, duration, share
from importdiag.output.terminal.report import report_lines
from importdiag.output.terminal.screen import line, wrapped
from importdiag.output.text import headline_of, short_path

INDENT = "   "
APPLY_ROWS = 30
VERDICT_STYLES = {"helps": "bold green", "hurts": "bold red", "breaks": "bold red"}
SOURCE_FILE = re.compile(r"(?<!\S)/\S+\.py\b")


def whatif_lines(report: Report, width: int, everything: bool) -> list[Text]:
    """With nothing tried, the diagnosis is all that there is to show."""
    if not report.experiments:
        return report_lines(report, width, everything)
    lines = [
        line((headline_of(report), "bold"), "  ", (f"Python {report.python.version}", "dim")),
        *experiment_lines(report, width, everything),
    ]
    for note in report.notes:
        lines += wrapped(f"Note: {note}", width, style="yellow")
    return lines if report.notes else lines[:-1]


def experiment_lines(report: Report, width: int, everything: bool = False) -> list[Text]:
    """Ends in a blank line, unless there are no experiments."""
    if not report.experiments:
        return []
    lines = [*wrapped(_verdict(report), width, style="bold"), line()]
    for experiment in report.experiments:
        lines += [*_experiment(experiment, width, everything), line()]
    return lines


def _verdict(report: Report) -> str:
    helping = [each for each in report.experiments if each.verdict == "helps"]
    if not helping:
        return "No change was shown to help."
    best = max(helping, key=lambda each: each.saved_ms or 0)
    saving = duration(best.saved_ms or 0)
    whole = (
        f"{duration(best.baseline_ms or 0)} ({share(best.saved_ms or 0, best.baseline_ms or 0)})"
    )
    if best.combined:
        return f"Together, the changes that help save {saving} of {whole}."
    return f"The best change saves {saving} of {whole}."


def _experiment(experiment: Experiment, width: int, everything: bool) -> Iterator[Text]:
    label = f"{experiment.verdict:<14}"
    first, *rest = wrapped(experiment.change, width - len(label), style="bold") or [line()]
    yield line((label, VERDICT_STYLES.get(experiment.verdict, "yellow")), first)
    yield from (line(" " * len(label), row) for row in rest)
    if experiment.saved_ms is not None and experiment.pairs:
        yield from wrapped(_figures(experiment, experiment.saved_ms), width, INDENT)
    if experiment.error:
        yield from wrapped(experiment.error, width, INDENT, "red")
    is_detailed = everything or experiment.verdict == "helps"
    for warning in experiment.warnings if is_detailed or not experiment.pairs else ():
        shown = SOURCE_FILE.sub(lambda match: short_path(os.path.normpath(match[0])), warning)
        yield from wrapped(shown, width, INDENT, "dim")
    # The combination's text repeats that of its parts.
    if experiment.apply and (everything or (is_detailed and not experiment.combined)):
        rows = experiment.apply.split("\n")
        if "\t" in experiment.apply:
            yield from wrapped("The text to paste has tabs: take it from --json.", width, INDENT)
        elif len(rows) > APPLY_ROWS and not everything:
            files = [short_path(row[4:].strip('"')) for row in rows if row.startswith("+++ ")]
            where = f", for {', '.join(files)}" if files else ""
            text = f"--all and --json have the {len(rows)} lines to paste{where}."
            yield from wrapped(text, width, INDENT)
        else:
            # Neither indented nor wrapped, so that it can be pasted.
            yield from (line((row, "cyan")) for row in rows)


def _figures(experiment: Experiment, saved_ms: float) -> str:
    low, high, sign = experiment.low_ms, experiment.high_ms, -1 if saved_ms < 0 else 1
    text = f"{'Costs' if sign < 0 else 'Saves'} {duration(abs(saved_ms))}"
    if low is not None and high is not None:
        text += " ({} to {})".format(*map(duration, sorted([sign * low, sign * high])))
    if experiment.baseline_ms:
        whole = experiment.baseline_ms
        text += f", {share(abs(saved_ms), whole)} of {duration(whole)}"
    return f"{text}, in {counted(experiment.pairs, 'pair')} of runs."
