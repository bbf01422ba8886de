"""Makes a report of an `-X importtime` log, with no more than the log supports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from importdiag.analysis.rules import heavy_import, site_hook
from importdiag.model.imports import chain_to, package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.report import (
    Collectors,
    Finding,
    Import,
    LedgerRow,
    Process,
    Report,
    RoleKind,
    Status,
)
from importdiag.model.units import counted, duration
from importdiag.readers.logged_tree import Forest, forests_of
from importdiag.readers.logs import ImporttimeLog

# Each of a row's two figures is rounded to a microsecond.
ROUNDING_US = 2
LIMITS = (
    "An importtime log says which imports were slow, but not why, and leaves out everything "
    "between them. For the causes, run the same target under importdiag."
)


def report_of_importtime(log: ImporttimeLog) -> Report:
    forests = list(forests_of(log.processes))
    processes = [_process(forest, number) for number, forest in enumerate(forests)]
    main = processes[0]
    status: Status = "failed" if log.error else "ok"
    is_cut_off = log.ends_inside_a_row or any(forest.unfinished for forest in forests)
    if is_cut_off or forests[0].lacks_start or _missing_us(forests[0]):
        status = "incomplete"
    return Report(
        status,
        main.wall_ms,
        main.ledger,
        main.findings,
        processes,
        notes=[*dict.fromkeys(_notes(log, forests)), f"{_slowest_import(main)} {LIMITS}"],
        error=log.error,
        collectors=Collectors(importtime=True),
        importtime_log=[str(node.row) for node in forests[0].nodes],
    )


def _slowest_import(process: Process) -> str:
    row = max(process.imports, key=lambda each: each.total_ms)
    return f"The slowest import is {row.name}, at {duration(row.total_ms)}."


def _listed_and_outermost_us(forest: Forest) -> tuple[int, int]:
    outermost = [node for node in forest.nodes if not node.row.depth] + forest.unfinished
    listed = sum(node.row.self_us for node in forest.nodes)
    if forest.is_reordered and len(outermost) == len(forest.nodes):  # No indentation is left.
        return listed, max(node.row.cumulative_us for node in outermost)
    return listed, sum(node.row.cumulative_us for node in outermost)


def _missing_us(forest: Forest) -> int:
    """How much of the outermost imports no row accounts for. Threads spoil this sum, and show
    themselves by a negative self time."""
    listed, outermost = _listed_and_outermost_us(forest)
    has_threads = any(node.row.self_us < 0 for node in forest.nodes)
    is_rounding = abs(outermost - listed) <= ROUNDING_US * len(forest.nodes)
    is_damaged = forest.failed or forest.lacks_start
    return outermost - listed if is_damaged and not (has_threads or is_rounding) else 0


def _process(forest: Forest, number: int) -> Process:
    listed, outermost = _listed_and_outermost_us(forest)
    longest = max(node.row.cumulative_us for node in forest.nodes)
    wall_ms = (max(listed, outermost, longest) if forest.failed else outermost) / 1000
    imports = forest.imports()
    # Where a parent is lost, what the program itself asked for cannot be told from the rest.
    outermost_names = {node.row.name for node in forest.nodes if not node.row.depth}
    findings = [*_heavy_imports(imports, outermost_names), *_site_hooks(imports)]
    shown = (finding for finding in findings if is_worth_showing(finding.ms, wall_ms))
    return Process(
        pid=None,
        role=(forest.label or f"process {number + 1}") if number else "main",
        wall_ms=wall_ms,
        imports=imports,
        ledger=[LedgerRow("system", "unattributed", wall_ms)],
        findings=sorted(shown, key=lambda finding: -finding.ms),
        # The first process was not judged by the rules for a run; the others need only be listed.
        instrumented=number > 0,
        role_kind=RoleKind.OTHER if number else RoleKind.MAIN,
    )


def _heavy_imports(imports: Sequence[Import], outermost: set[str]) -> Iterator[Finding]:
    """Each dependency, from the import by which control left the program's own packages."""
    own = {package_of(row.name) for row in imports if row.name in outermost and not row.at_start_up}
    entry_of: list[int | None] = []
    entries: dict[str, list[int]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    for index, row in enumerate(imports):
        entry = None if row.parent_index is None else entry_of[row.parent_index]
        leaves = row.parent and package_of(row.parent) in own and package_of(row.name) not in own
        if entry is None and leaves and not row.at_start_up:
            entry = index
            entries[package_of(row.name)].append(index)
        entry_of.append(entry)
        if entry is not None:
            sizes[package_of(imports[entry].name)] += 1
    for package, indexes in entries.items():
        importer = imports[indexes[0]].parent or "__main__"
        title, advice = heavy_import.wording(importer, package, sizes[package])
        yield Finding(
            "heavy-import",
            "system",
            round(sum(imports[index].total_ms for index in indexes), 3),
            title,
            module=importer,
            subject=package,
            count=sizes[package],
            advice=advice,
            import_chain=chain_to(imports, indexes[0]),
        )


def _site_hooks(imports: Sequence[Import]) -> Iterator[Finding]:
    for row in imports:
        if row.parent == "site" and row.name in ("sitecustomize", "usercustomize"):
            title, advice = site_hook.wording(row.name)
            yield Finding(
                "site-hook",
                "system",
                row.total_ms,
                title,
                module=row.name,
                subject=row.name,
                advice=advice,
            )


def _notes(log: ImporttimeLog, forests: Sequence[Forest]) -> Iterator[str]:
    if (count := max(len(forests), log.headers)) > 1:
        mixed = " Some wrote at once, and could not be told apart." * (count > len(forests))
        yield f"The log holds {count} processes. The first is taken as the main one.{mixed}"
    for forest in forests:
        if forest.is_reordered and forest is forests[0]:
            yield (
                "The rows are sorted, filtered, interleaved or have lost their indentation, so "
                "there is no tree: each import stands alone, with its own times."
            )
        elif forest.failed:
            yield (
                "In places the times do not add up: rows are missing, or threads or processes "
                "wrote at once. Imports there have no parent."
            )
        if forest.lacks_start:
            yield "The start of the log is missing, so the first imports lack some children."
        if forest is forests[0] and (missing := _missing_us(forest)) > 0:
            yield f"No row accounts for {duration(missing / 1000)} of the imports."
        if forest.unfinished:
            yield (
                f"The log is cut off inside an import, after {forest.nodes[-1].row.name}. The "
                "imports still running have no row, so their names and own times are missing."
            )
        if forest.was_interrupted:
            yield "Nothing marks where a child's rows end, so its last may be its parent's."
    if log.ends_inside_a_row:
        yield "The log is cut off in the middle of a row."
    if unreadable := log.unreadable_rows - log.ends_inside_a_row:
        yield f"{counted(unreadable, 'row')} could not be read."
    if log.cached_rows:
        yield f"Left out {counted(log.cached_rows, 'cached row')}, which took no time."
