"""The parts of a report that are tables, as plain text for HTML and Markdown to dress."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from itertools import compress

from importdiag.model.dataclass import dataclass
from importdiag.model.imports import mb_by_package, self_ms_by_package, summed_ms
from importdiag.model.paths import basename
from importdiag.model.report import Finding, Process, Report
from importdiag.model.units import counted, duration, duration_within, share
from importdiag.output.breakdown import (
    childrens_rows,
    contents_of,
    finding_of,
    listed_rows,
    place_of,
    share_of_start,
    way_of,
)
from importdiag.output.memory import known_mb
from importdiag.output.text import (
    NOTHING_STANDS_OUT,
    STATUS_WORDS,
    ms_by_cause,
    place,
    straggler_cause,
    trail,
    unused_subject,
)
from importdiag.output.verdict import (
    WHO_WAITS,
    call_of,
    lines_heading,
    notable_lines,
    place_of_wait,
    top_finding,
    waits_of,
    what_it_does,
)

MOST_ROWS, MOST_OWN_LINES, MOST_STACKS = 200, 10, 20
LEAST_NAMED_SHARE = 0.005


@dataclass
class Table:
    title: str
    # A column's name starts with `>` for figures, or with a backtick for paths and commands.
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    caption: str = ""
    # True for what is part of the verdict, and so is never folded away.
    is_essential: bool = False


def verdict_without_findings(report: Report) -> str:
    if report.status == "ok" and report.main.instrumented:
        return NOTHING_STANDS_OUT
    return "No cause could be named from what was recorded."


def import_chain(finding: Finding) -> list[str]:
    return [step.module for step in finding.import_chain] if len(finding.import_chain) > 1 else []


def evidence_of(finding: Finding, process: Process) -> list[str]:
    """Where the table of libraries has another figure for the same work, it says why."""
    if finding.kind != "native-constructor":
        return finding.evidence
    whole_ms = sum(it.constructor_ms for it in process.libraries if it.path == finding.library)
    whole, own = duration(whole_ms), duration(finding.ms)
    if whole_ms < finding.ms or whole == own:
        return finding.evidence
    both = (
        f"{own} is the constructors' own work. From start to end they took {whole}, which "
        "includes waits, such as for a CPU, and work that has another cause."
    )
    return [both, *finding.evidence]


def tells_causes(report: Report) -> bool:
    """Many logs do not. Of a run, even "unattributed" alone is worth saying."""
    is_log = report.target is None and not report.collectors.probe
    named = sum(row.ms for row in report.ledger if row.cause != "unattributed")
    # Any less would be shown as "unattributed 100%".
    return not is_log or named > LEAST_NAMED_SHARE * report.wall_ms


def breakdown_table(process: Process) -> Table:
    rows = [
        [
            duration(row.ms),
            share_of_start(row, process),
            row.name,
            place_of(row, process),
            finding.title if (finding := finding_of(row, process)) else contents_of(row),
            "\n".join(filter(None, [way_of(row), *childrens_rows(row)])),
        ]
        for row in listed_rows(process)[: MOST_OWN_LINES * 2]
    ]
    columns = [">Time", ">Share", "`Part", "`Line", "What it is", "`Way"]
    return _without_empty_columns(Table("What takes the time", columns, rows, is_essential=True))


def ledger_table(report: Report) -> Table:
    rows = [
        [cause, duration(ms := sum(sides.values())), share(ms, report.wall_ms), ", ".join(sides)]
        for cause, sides in ms_by_cause(report.ledger if tells_causes(report) else []).items()
    ]
    return Table("The time by cause", ["Cause", ">Time", ">Share", "Side"], rows)


def line_table(report: Report) -> Table:
    rows = [
        [
            duration(row.ms),
            share(row.ms, report.wall_ms),
            place(row.file, row.line),
            call_of(row),
            what_it_does(row),
        ]
        for row in notable_lines(report.main)[:MOST_OWN_LINES]
    ]
    columns = [">Time", ">Share", "`Line", "`Calls or imports", "What it does"]
    return Table(lines_heading(report.main), columns, rows)


def package_table(report: Report) -> Table:
    costliest = list(self_ms_by_package(report.main.imports).items())[:10]
    # Threads can import side by side.
    whole_ms = max([report.wall_ms, *(ms for _, ms in costliest)])
    sizes = mb_by_package(report.main.imports)
    rows = [
        [it, duration(ms), share(ms, whole_ms), known_mb(sizes.get(it))] for it, ms in costliest
    ]
    columns = ["`Package", ">Self time", ">Share", ">Memory"]
    return _without_empty_columns(Table("Slowest packages", columns, rows))


def job_tables(report: Report) -> list[Table]:
    return _with_rows(_job(report))


def process_tables(report: Report) -> list[Table]:
    """Those that describe the main process, or the one that stands in its place."""
    return _with_rows([
        _waits(report.main), _threads(report.main, report), *_first_run(report), _phases(report),
        _libraries(report), *_syscalls(report), _runs(report),
    ])  # fmt: skip


def other_processes_tables(report: Report) -> list[Table]:
    stacks = (_threads(process, report) for process in report.processes[1:MOST_STACKS])
    return _with_rows(
        [process_table("Other Python processes", report.processes[1:], report), *stacks]
    )


def run_tables(report: Report) -> list[Table]:
    """Those that are the same whichever process is described."""
    return _with_rows([_unused(report), _environment(report), _search_path(report)])


def _with_rows(candidates: Iterable[Table]) -> list[Table]:
    tables = [table for table in candidates if table.rows]
    for table in tables:
        if len(table.rows) > MOST_ROWS:
            table.caption += f" The first {MOST_ROWS} of {len(table.rows):,} rows."
            del table.rows[MOST_ROWS:]
    return [_without_empty_columns(table) for table in tables]


def _without_empty_columns(table: Table) -> Table:
    used = [any(cells) for cells in zip(*table.rows, strict=True)]
    table.columns = list(compress(table.columns, used))
    table.rows = [list(compress(row, used)) for row in table.rows]
    return table


def _job(report: Report) -> Iterator[Table]:
    if not (job := report.job):
        return
    stragglers = [
        [
            each.rank.name,
            each.rank.host or "",
            STATUS_WORDS.get(each.rank.status) or duration(each.excess_ms),
            straggler_cause(each),
            " → ".join(trail(each.finding)) if each.finding else "",
        ]
        for each in job.stragglers
    ]
    yield Table(
        "Stragglers", ["Rank", "Host", ">Behind by", "Cause", "`Where"], stragglers, "", True
    )
    ranks = [
        [each.name, each.host or "", each.status, duration(each.wall_ms), duration(each.import_ms)]
        for each in sorted(job.ranks, key=lambda rank: -rank.wall_ms)
    ]
    caption = f"{counted(len(ranks), 'rank')}. The rest of this report describes the slowest."
    yield Table("Ranks", ["Rank", "Host", "Status", ">Whole run", ">Imports"], ranks, caption)


def _unused(report: Report) -> Table:
    rows = report.unused or []
    columns = ["`Line", "`Module", ">Deferring saves", "Seems to be there for a side effect"]
    table = Table("Unused imports", columns, is_essential=not report.experiments)
    table.caption = f"Deferring them all would save about {duration(sum(it.ms for it in rows))}."
    table.rows = [
        [place(row.file, row.line), unused_subject(row), duration(row.ms), row.side_effect or ""]
        for row in rows
    ]
    return table


def _waits(process: Process) -> Table:
    rows = [
        [
            wait.name
            + " (may be the one)" * wait.is_candidate
            + " (in the cycle)" * wait.is_in_cycle,
            place_of_wait(wait),
            wait.holds or "",
            wait.state,
        ]
        for wait in waits_of(process)
    ]
    return Table(
        WHO_WAITS, ["Thread or process", "`Where", "Holds", "State"], rows, is_essential=True
    )


def _threads(process: Process, report: Report) -> Table:
    # A pool's idle threads all look the same.
    alike: dict[tuple[str, str], list[str]] = {}
    for thread in process.threads:
        python = (f"{each.function} ({place(each.file, each.line)})" for each in thread.python)
        stack = "\n".join([*thread.native[:20], *python][:50])
        name = "Main thread" if thread is process.threads[0] else f"{thread.id} ({thread.name})"
        alike.setdefault((thread.state, stack), []).append(name)
    rows = [
        [first + (f" and {len(twins)} like it" if twins else ""), state, stack]
        for (state, stack), (first, *twins) in alike.items()
    ]
    chain = " → ".join(row.name for row in process.imports if row.error == "unfinished")
    return Table(
        f"Threads of {process.role} when it was {'last seen' if report.window else 'stopped'}",
        ["Thread", "State", "`Stack, innermost first"],
        rows,
        f"It was importing {chain}." if chain else "",
        is_essential=process is report.main,
    )


def _first_run(report: Report) -> Iterator[Table]:
    if first := report.first_run:
        rows = [[duration(each.ms), each.kind, each.title, each.advice] for each in first.findings]
        rows = rows or [[duration(row.ms), row.cause, "", ""] for row in first.ledger]
        title = f"The first run took {duration(first.wall_ms)}"
        yield Table(title, [">Time", "Kind", "Finding", "Advice"], rows, "", True)


def _phases(report: Report) -> Table:
    totals: dict[str, float] = defaultdict(float)
    for event in report.main.events:
        if event.cause == "phase":
            totals[event.name] += event.ms
    return Table(
        "Phases", ["Phase", ">Time"], [[name, duration(ms)] for name, ms in totals.items()]
    )


def _libraries(report: Report) -> Table:
    costliest = sorted(report.main.libraries, key=lambda each: -each.link_ms - each.constructor_ms)
    rows = [
        [
            basename(each.path),
            duration(each.link_ms),
            duration(each.constructor_ms),
            each.module or "",
            each.constructors[0].symbol if each.constructors else "",
        ]
        for each in costliest[:10]
    ]
    columns = [
        "`Library", ">Link", ">Constructors, start to end", "`Loaded by", "`Slowest constructor",
    ]  # fmt: skip
    return Table("Slowest libraries", columns, rows)


def process_table(title: str, processes: Sequence[Process], report: Report) -> Table:
    rows = [
        [
            each.role,
            duration(each.wall_ms),
            f"{len(each.imports):,}" if each.instrumented else "not seen",
            duration(summed_ms(each.imports)) if each.imports else "",
            known_mb(each.private_mb),
            top.title if (top := top_finding(each)) else "",
        ]
        for each in processes
    ]
    lived = ">Watched" if report.window else ">Lived"
    columns = ["`Process", lived, ">Imports", ">Their time", ">Private memory", "Top finding"]
    return _without_empty_columns(Table(title, columns, rows))


def _syscalls(report: Report) -> Iterator[Table]:
    if not (syscalls := report.syscalls):
        return
    maker = "" if syscalls.source == "log" else " by module"
    for title, groups in ((maker, syscalls.by_module), (" by library", syscalls.by_library)):
        rows = [
            [
                basename(each.name),
                f"{each.calls:,}",
                f"{each.failures:,}",
                duration_within(each.ms, report.wall_ms),
                ", ".join(f"{call.name} ×{call.calls:,}" for call in each.by_call[:3]),
                "\n".join(f"{duration(call.ms)}: {call.text}" for call in each.slowest[:3]),
            ]
            for each in groups
        ]
        columns = ["`Name", ">Calls", ">Failed", ">Time", "Mostly", "`Slowest calls"]
        caption = "" if syscalls.complete else "The trace is partial, so these are lower bounds."
        yield Table(f"System calls{title}", columns, rows, caption)


def _runs(report: Report) -> Table:
    rows = [
        [str(number), duration(run.wall_ms), run.status + (", described here" * run.described)]
        for number, run in enumerate(report.runs, 1)
    ]
    return Table("Runs", [">Run", ">Time", "Status"], rows if len(rows) > 1 else [])


def _search_path(report: Report) -> Table:
    filesystems = report.environment.filesystems if report.environment else {}
    return Table("sys.path", ["`Entry", "Filesystem"], list(map(list, filesystems.items())))


def _environment(report: Report) -> Table:
    facts = {
        "Interpreter": report.python.path,
        **(report.environment.facts() if report.environment else {}),
        "importdiag": report.tool_version,
    }
    return Table("Environment", ["Fact", "`Value"], [[k, v] for k, v in facts.items() if v])
