"""The findings that an importtime log supports. No time is in two of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from importdiag.analysis.advice.deferring import IF_SAFE, on_first_use
from importdiag.analysis.labels import site_hook
from importdiag.analysis.timeline.slices import MAJORITY, grouped, total_ms
from importdiag.analysis.tree.dependencies import dependencies_of
from importdiag.analysis.tree.owners import Owners
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.report import Finding, Import, Process
from importdiag.model.units import counted
from importdiag.readers.reported_tree import ReportedTree

SITE_HOOKS = ("sitecustomize", "usercustomize")
# Self time includes finding and reading the module. On Windows or from a cold disk, that alone
# takes 60 ms for modules such as _hashlib, so a module stands out only well above it.
MUCH_SELF_MS = 100
# Less is enough where it is most of the log, and no other finding has it.
DOMINANT_SELF_MS = 50
# Threads can make any number of imports each seem to take a large share.
MOST_FINDINGS = 40


def logged_findings(
    process: Process, reported: ReportedTree, self_ms: Sequence[float]
) -> list[Finding]:
    """Costliest first. `self_ms` leaves out the children that are not listed."""
    found = sorted(_findings(process, reported, self_ms), key=lambda finding: -finding.ms)
    return found[:MOST_FINDINGS]


def _findings(
    process: Process, reported: ReportedTree, self_ms: Sequence[float]
) -> Iterator[Finding]:
    tree, imports, wall_ms = reported.tree, process.imports, process.wall_ms
    part_of, first = dependencies_of(tree, Owners(tree), reported.targets)
    in_hooks: set[int | None] = set()
    for index, row in enumerate(imports):
        is_hook = row.parent == "site" and row.name in SITE_HOOKS
        in_hooks.update([index] * (is_hook or row.parent_index in in_hooks))
        if is_hook and is_worth_showing(row.total_ms, wall_ms):
            yield _site_hook(row, index)
    work = (
        it for it in reported.slices() if it.owner and reported.positions[it.owner] not in in_hooks
    )
    by_dependency = grouped(
        work, lambda it: (it.stage == "program" and part_of[tree.imports[it.owner]],)
    )
    for (dependency,), pieces in by_dependency.items():
        entry = first[dependency].span if dependency else None
        entry_row = imports[reported.positions[entry]] if entry else None
        # Of the rows of one module, only the slowest counts.
        slow: dict[str, Finding] = {}
        for span, its in grouped(pieces, lambda piece: piece.owner).items():
            index = reported.positions[span]
            ms = min(self_ms[index], round(total_ms(its), 3))
            is_dominant = not entry and ms > max(DOMINANT_SELF_MS, MAJORITY * wall_ms)
            if (is_dominant or ms >= MUCH_SELF_MS) and is_worth_showing(ms, wall_ms):
                slow.setdefault(span.name, _self_time(imports[index], index, ms, entry_row))
        yield from slow.values()
        whole_ms, explained = total_ms(pieces), [finding.ms for finding in slow.values()]
        ms = round(whole_ms - sum(explained), 3)
        is_explained = max(explained, default=0) > MAJORITY * whole_ms
        if (
            dependency
            and entry
            and entry_row
            and is_worth_showing(ms, wall_ms)
            and not is_explained
        ):
            importer, package = entry_row.parent or "__main__", dependency.name
            modules = tree.count_modules(pieces)
            yield Finding(
                "heavy-import",
                "system",
                ms,
                f"{importer} imports {package} ({counted(modules, 'module')})",
                module=importer,
                subject=package,
                count=modules,
                advice=on_first_use(package),
                import_index=reported.positions[entry],
                total_ms=round(whole_ms, 3),
            )


def _self_time(row: Import, index: int, ms: float, entry: Import | None) -> Finding:
    advice = "It does this work as it loads, and could do it on first use."
    if row.at_start_up:
        advice = "Every start of this interpreter pays for it, so look at its .pth files."
    elif entry:
        advice = (
            f"If not every run needs {package_of(entry.name)}, make {entry.parent} import it only "
            f"where it is used. {IF_SAFE}"
        )
    # A name from a stranger's log must not become a part of a command.
    is_module = all(part.isidentifier() for part in row.name.split("."))
    command = f"importdiag run {row.name}" if is_module else None
    if row.at_start_up:
        command = "importdiag -c pass"
    return Finding(
        "python-hotspot",
        "system",
        ms,
        f"{row.name} is slow in itself, apart from what it imports",
        module=row.name,
        subject=row.name,
        count=1,
        advice=f"{advice} To see the cause, run: {command}" if command else advice,
        evidence=["The log cannot say whether it computed, waited or loaded a library."],
        command=command,
        import_index=index,
    )


def _site_hook(row: Import, index: int) -> Finding:
    title, advice = site_hook.wording(row.name)
    finding = Finding("site-hook", "system", row.total_ms, title, row.name, subject=row.name)
    finding.advice, finding.import_index = advice, index
    return finding
