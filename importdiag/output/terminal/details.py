"""The parts of the terminal report that only some runs have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from importdiag.model.imports import summed_ms
from importdiag.model.paths import basename
from importdiag.model.report import Job, Report
from importdiag.model.shell import Shell
from importdiag.model.units import duration, duration_within
from importdiag.output.memory import is_large, known_mb
from importdiag.output.next_steps import Step, next_steps
from importdiag.output.terminal.screen import arrows, command_rows, fitted, line, wrapped
from importdiag.output.text import STATUS_WORDS, job_verdict, straggler_cause, trail
from importdiag.output.verdict import top_finding

FEW_GROUPS, FEW_STRAGGLERS = 3, 5
MOST_COMMAND_ROWS = 2
ROLE_WIDTH = 34


def process_lines(report: Report, width: int, most: int | None) -> Iterator[Text]:
    phases = [event for event in report.main.events if event.cause == "phase"]
    if phases:
        totals: Counter[str] = Counter()
        for event in phases:
            totals[event.name] += event.ms  # type: ignore[assignment]
        named = (f"{name} {duration(ms)}" for name, ms in totals.most_common(most and 2 * most))
        yield from wrapped(f"Phases: {', '.join(named)}", width)
    others = sorted(report.processes[1:], key=lambda process: -summed_ms(process.imports))
    shows_memory = any(map(is_large, others))
    lived = "watched" if report.window else "lived"
    role_width = ROLE_WIDTH - 2 * shows_memory

    def memory(text: str) -> str:
        return f"{text:>9}" if shows_memory else ""

    if others:
        hidden = f" ({most} of {len(others)})" if most and len(others) > most else ""
        heading = f"{'Other Python processes' + hidden:<{role_width}}{lived:>8}{'imports':>9}"
        yield line((f"{heading}{memory('private')}  top finding", "bold"))
    for process in sorted(others[:most], key=lambda process: process.start_ms):
        top = top_finding(process)
        verdict = f"{top.kind} {duration(top.ms)}" if top else ""
        imports = duration(summed_ms(process.imports)) if process.imports else "?"
        figures = f"{duration(process.wall_ms):>8}{imports:>9}"
        figures += f"{memory(known_mb(process.private_mb) or '?')}  {verdict}"
        row = line(
            fitted(line(process.role), role_width),
            figures if process.instrumented or process.imports or top else "not instrumented",
        )
        yield fitted(row, width)
    if phases or others:
        yield Text()


def syscall_lines(report: Report, width: int, everything: bool) -> Iterator[Text]:
    if (syscalls := report.syscalls) is None:
        return
    for heading, groups in (("module", syscalls.by_module), ("library", syscalls.by_library)):
        if groups:
            title = "System calls" if syscalls.source == "log" else f"System calls by {heading}"
            yield line((f"{title:<30}{'calls':>9}{'failed':>8}{'time':>9}  slowest kind", "bold"))
        for group in groups[: 12 if everything else FEW_GROUPS]:
            top = group.by_call[0].name if group.by_call else ""
            time = duration_within(group.ms, report.wall_ms)
            figures = f"{group.calls:>9,}{group.failures:>8,}{time:>9}  {top}"
            yield fitted(line(fitted(line(basename(group.name)), 30), figures), width)
            for call in group.slowest if everything else ():
                yield fitted(line((f"   {duration(call.ms):>7}  {call.text}", "dim")), width)
    yield Text()


def job_lines(job: Job | None, width: int) -> Iterator[Text]:
    if job is None or not job.ranks:
        return
    from statistics import median_low

    yield line((job_verdict(job), "bold"))
    for label, times in (
        ("Whole run", [rank.wall_ms for rank in job.ranks]),
        ("Imports", [rank.import_ms for rank in job.ranks]),
    ):
        fastest, middle, slowest = map(duration, (min(times), median_low(times), max(times)))
        yield line(f"{label:<10} fastest {fastest}, median {middle}, slowest {slowest}")
    for straggler in job.stragglers[:FEW_STRAGGLERS]:
        rank, finding = straggler.rank, straggler.finding
        how = STATUS_WORDS.get(rank.status) or f"{duration(straggler.excess_ms)} behind"
        why = straggler_cause(straggler)
        yield from wrapped(f"{rank.name} on {rank.host}, {how}: {why}", width, style="red")
        if finding and (steps := trail(finding)):
            yield line("   ", (arrows(steps, width - 3), "cyan"))
    if rest := job.stragglers[FEW_STRAGGLERS:]:
        by_host = Counter(straggler.rank.host for straggler in rest).most_common(5)
        yield from wrapped(
            f"{len(rest)} more: {', '.join(f'{n} on {h}' for h, n in by_host)}", width
        )
    yield Text()
    yield line((f"The report of {job.chosen or 'the slowest'}:", "dim"))


def pointer_lines(report: Report, width: int, most: int | None = None) -> list[Text]:
    """The last lines of a report."""
    rows: list[Text] = []
    for step in next_steps(report)[:most]:
        rows += _pointer(step, report.shell, width, may_run_on=not rows)
    return rows


def _pointer(step: Step, shell: Shell, width: int, may_run_on: bool) -> list[Text]:
    lead, command = f"{step.purpose}: ", step.command
    rows = command_rows(command, shell, width, "   ")
    if command.isprintable() and len(lead + command) <= width:
        return [line(lead, (command, "bold"))]
    fits = len(rows) <= MOST_COMMAND_ROWS and all(len(row) <= width for row in rows)
    if command.isprintable() and fits and may_run_on:
        return [line(lead.rstrip()), *rows]
    return [line(lead, "give the same arguments to ", (f"importdiag {step.subcommand}", "bold"))]
