"""The report for a terminal: one screen, verdict first."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

from rich.text import Text

from importdiag.model.paths import basename, dirname
from importdiag.model.report import Process, Report
from importdiag.model.shell import command_line
from importdiag.model.units import counted, duration, share, shortened
from importdiag.output.focus import focused_view, on_the_launcher
from importdiag.output.memory import is_large, memory_sentence
from importdiag.output.sections import tells_causes
from importdiag.output.terminal.details import (
    job_lines,
    pointer_lines,
    process_lines,
    syscall_lines,
)
from importdiag.output.terminal.findings import advice_lines, finding_lines
from importdiag.output.terminal.own_lines import own_line_rows
from importdiag.output.terminal.rows import breakdown_lines
from importdiag.output.terminal.screen import (
    SIDE_STYLES,
    cut_from_left,
    fitted,
    line,
    wrapped,
)
from importdiag.output.terminal.tables import table_lines
from importdiag.output.terminal.threads import stack_lines, wait_lines
from importdiag.output.terminal.unused import unused_lines
from importdiag.output.text import (
    STATUS_WORDS,
    error_line,
    headline_of,
    is_target_missing,
    ms_by_side,
    place,
    short_path,
)
from importdiag.output.verdict import (
    call_of,
    notable_lines,
    opens_with_lines,
    storage_sentences,
    timing_of,
)

SCREEN_HEIGHT = 29  # The prompt takes the last line of 30.
# From roomy to tight: how many rows have details, how many findings are explained, how many more
# get a line, and how many commands are offered.
LAYOUTS = [
    (8, 4, 2, 2), (8, 3, 2, 2), (5, 3, 2, 2), (5, 2, 2, 2), (4, 2, 2, 1), (3, 2, 1, 1),
    (2, 2, 1, 1), (3, 1, 2, 1), (2, 1, 2, 1), (1, 1, 1, 1), (0, 1, 1, 1), (0, 1, 0, 1),
]  # fmt: skip
# A stranger's report may have millions, and a row of the screen takes a kilobyte.
MOST_NOTES = 1000
# Of a launcher's command, where its line is too long.
SHORTEST_NAME = 16
# Shares of the run.
SYSTEM_NAMED_FROM, UNATTRIBUTED_NAMED_FROM, SLOW_LINE_FROM = 0.05, 0.03, 0.1
MOST_SLOW_LINES = 3
BLANK = Text()


def report_lines(
    report: Report, width: int, everything: bool = False, experiments: Sequence[Text] = ()
) -> list[Text]:
    """Explains as many findings as fit the screen, and at least one. Stacks of a hang, traced
    calls, unused imports, experiments and the ranks of a job come on top of that."""
    if is_target_missing(report) and not everything:
        return [line((error_line(report) or "", "red"))]
    whole, report = report, focused_view(report)
    name = _name_of(report) if report is whole else report.main.role
    launcher = [] if report is whole else [_launcher(whole, width)]
    opening = [*launcher, *_headline(report, name, width), BLANK]
    first_run = list(_first_run(report, width))
    closing = [
        *_memory(report.main, width, everything),
        *(row for text in storage_sentences(report, everything) for row in wrapped(text, width)),
        *process_lines(report, width, None if everything else 3),
        *_notes(report.notes, width),
        *_footer(report, width, everything),
    ]
    waits = list(wait_lines(report.main, width, everything))
    room = SCREEN_HEIGHT - len(opening + first_run + closing)
    # The next steps take a pass over all the imports, and most layouts offer the same.
    pointers_for = cache(partial(pointer_lines, whole, width))
    for detailed, explained, brief, commands in [(None, None, 0, 3)] if everything else LAYOUTS:
        rows = breakdown_lines(report.main, width, detailed)
        advice = advice_lines(report, width, explained, brief)
        rows += [*_unattributed(report), *_slow_lines(report.main, rows + advice, width)]
        verdict = [*rows, *[BLANK] * bool(rows), *waits, *advice]
        pointers = pointers_for(commands)
        if len(verdict + pointers) <= room:
            break
    views = [*own_line_rows(report.main, width), *table_lines(report, width)] if everything else []
    extras = [
        *(() if experiments else unused_lines(whole, width, everything)),
        *stack_lines(report.main, width, everything),
        *syscall_lines(report, width, everything),
        *experiments,
    ]
    return [
        *job_lines(report.job, width),
        *opening,
        *verdict,
        *extras,
        *first_run,
        *views,
        *closing,
        *pointers,
    ]


def _memory(process: Process, width: int, everything: bool) -> list[Text]:
    if everything:
        return wrapped(memory_sentence(process, most_packages=10), width)
    if not is_large(process):
        return []
    sentences = [memory_sentence(process, most) for most in (3, 2, 1)]
    return wrapped(next((it for it in sentences if len(it) <= width), sentences[-1]), width)


def _notes(notes: Sequence[str], width: int) -> Iterator[Text]:
    for note in notes[:MOST_NOTES]:
        yield from wrapped(f"Note: {note}", width, style="yellow")
    if len(notes) > MOST_NOTES:
        yield line((f"And {counted(len(notes) - MOST_NOTES, 'more note')}.", "yellow"))


def _unattributed(report: Report) -> list[Text]:
    """Time that is not explained must never hide in the rows."""
    ms = sum(row.ms for row in report.ledger if row.cause == "unattributed")
    text = f"{duration(ms)} ({share(ms, report.wall_ms)}) is unattributed."
    is_notable = ms > UNATTRIBUTED_NAMED_FROM * report.wall_ms and tells_causes(report)
    return [line(text)] if is_notable else []


def _slow_lines(process: Process, shown: Sequence[Text], width: int) -> Iterator[Text]:
    """The reader's own, where no row and no way has named them."""
    rows = notable_lines(process)[:MOST_SLOW_LINES] if opens_with_lines(process) else []
    text = " ".join(each.plain for each in shown) + " "
    for row in rows:
        where = place(row.file, row.line)
        is_named = re.search(re.escape(where) + r"\D", text)
        if row.ms >= SLOW_LINE_FROM * process.wall_ms and not is_named:
            lead = f"Your {'slowest ' * (row is rows[0])}line: {duration(row.ms)}, "
            where = cut_from_left(where, width - len(lead) - 2)
            yield fitted(line(lead, (f"{where} {call_of(row)}", "cyan")), width)


def _launcher(report: Report, width: int) -> Text:
    words = on_the_launcher(report)
    if len(words) + SHORTEST_NAME > width:
        words = on_the_launcher(report, with_place=False)
    name = str(report.target) if report.window else _name_of(report)
    name = shortened(name, max(SHORTEST_NAME, width - len(words) - 1))
    return fitted(line((f"{name} {words}", "dim")), width)


def _headline(report: Report, name: str, width: int) -> Iterator[Text]:
    sides = ms_by_side(report.ledger)
    figures = line("  ", (timing_of(report), "bold"))
    if report.status != "ok":
        figures = line(figures, "  ", (STATUS_WORDS[report.status], "bold red"))
    shares = line()
    for side, ms in sides.items():
        # A log tells nothing of the sides.
        if sides["python"] + sides["native"] and (
            side != "system" or ms > SYSTEM_NAMED_FROM * report.wall_ms
        ):
            label = f"{'Python' if side == 'python' else side} {share(ms, report.wall_ms)}"
            shares = line(shares, "  ", (label, SIDE_STYLES[side]))
    name = shortened(name, width - len(figures))
    first, second = line((name, "bold"), figures), line()
    if len(first + shares) <= width:
        first += shares
    elif shares:
        second = line(shares[2:], "  ")

    python = " ".join(filter(None, [_interpreter(report.python.path), report.python.version]))
    is_beside = not second and len(first) + 2 + len(python) <= width
    yield line(fitted(first, width - len(python)), (python, "dim")) if is_beside else first
    if not is_beside:
        yield line(second, (cut_from_left(python, width - len(second)), "dim"))
    if len(report.runs) > 1:
        later = [run.wall_ms for run in report.runs[1:]]
        yield line(
            f"The median of {len(report.runs)} runs. First: {duration(report.runs[0].wall_ms)}. "
            f"The rest: {duration(min(later))} to {duration(max(later))}."
        )
    if error := error_line(report):
        yield from wrapped(shortened(error, 600), width, style="red")


def _name_of(report: Report) -> str:
    """The interpreter's path stands beside it, so a command needs only its program's name."""
    program, *arguments = report.target.command if report.target and report.target.command else [""]
    is_beside_python = dirname(program) == dirname(report.python.path or "")
    if program and is_beside_python:
        return command_line([basename(program), *arguments], report.shell)
    return headline_of(report)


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


def _first_run(report: Report, width: int) -> Iterator[Text]:
    if not (first := report.first_run):
        return
    usual = {(finding.kind, finding.module): finding.ms for finding in report.findings}
    grown = sorted(
        first.findings, key=lambda each: usual.get((each.kind, each.module), 0) - each.ms
    )
    yield line((f"The first run took {duration(first.wall_ms)}{':' if grown else '.'}", "bold"))
    for finding in grown[:1]:
        yield from finding_lines("", finding, first.wall_ms, report.shell, width)
    yield BLANK


def _footer(report: Report, width: int, everything: bool) -> Sequence[Text]:
    if not report.main.imports:
        return []
    facts = [counted(len(report.main.imports), "import") + " seen" * bool(report.window)]
    if report.observer_ms is not None:
        facts.append(f"observing cost about {duration(report.observer_ms)}")
    more = "" if everything else " More: --all, --tree, --why MODULE"
    more += ", --process ROLE" if more and report.processes[1:] else ""
    return wrapped(f"{', '.join(facts)}.{more}", width, style="dim")
