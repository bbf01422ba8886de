"""The findings that an importtime log supports. No time is in two of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import field

from importdiag.analysis.advice.deferring import IF_SAFE
from importdiag.analysis.labels import heavy_import, site_hook
from importdiag.analysis.timeline.slices import MAJORITY
from importdiag.model.dataclass import dataclass
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.report import Finding, Import
from importdiag.readers.logged_imports import LoggedImports
from importdiag.readers.logged_rows import Rows

SITE_HOOKS = ("sitecustomize", "usercustomize")
# Self time includes finding and reading the module. On Windows or from a cold disk, that alone
# takes 60 ms for modules such as _hashlib, so a module stands out only well above it.
MUCH_SELF_MS = 100
# Less is enough where it is most of the log, and no other finding has it.
DOMINANT_SELF_MS = 50
# Threads can make any number of imports each seem to take a large share.
MOST_FINDINGS = 40

# With the position of the import that its chain leads to, if it has a chain.
Placed = tuple[Finding, int | None]


@dataclass
class _Dependency:
    # The imports by which control left the program's own packages for it.
    entries: list[int] = field(default_factory=list)
    modules: int = 0
    # The self times, beneath those imports, that are findings of their own.
    explained_ms: list[float] = field(default_factory=list)


def findings_of(logged: LoggedImports, rows: Rows, wall_ms: float) -> list[Placed]:
    """Costliest first."""
    imports, entries = logged.imports, _entries(logged, rows)
    hooks = [
        (_site_hook(row), None)
        for row in imports
        if _is_site_hook(row) and is_worth_showing(row.total_ms, wall_ms)
    ]
    slow = _slow_modules(logged, rows, entries, wall_ms)
    dependencies: dict[str, _Dependency] = defaultdict(_Dependency)
    for index, entry in enumerate(entries):
        if entry is not None:
            dependency = dependencies[package_of(imports[entry].name)]
            dependency.entries += [index] if index == entry else []
            dependency.modules += logged.row_counts[index]
            dependency.explained_ms += [slow[index]] if index in slow else []
    found: list[Placed] = [
        *_heavy_imports(imports, dependencies, wall_ms),
        *hooks,
        *((_self_time(imports, index, ms, entries[index]), index) for index, ms in slow.items()),
    ]
    return sorted(found, key=lambda placed: -placed[0].ms)[:MOST_FINDINGS]


def _entries(logged: LoggedImports, rows: Rows) -> list[int | None]:
    """For each import, the one by which control left the program's own packages on the way."""
    # Where a parent is lost, what the program itself asked for cannot be told from the rest.
    pairs = zip(logged.imports, logged.numbers, strict=True)
    outermost = {row.name for row, number in pairs if not rows.depth[number]}
    asked_for = (row for row in logged.imports if row.name in outermost and not row.at_start_up)
    own = {package_of(row.name) for row in asked_for}
    entries: list[int | None] = []
    for index, row in enumerate(logged.imports):
        entry = None if row.parent_index is None else entries[row.parent_index]
        leaves = row.parent and package_of(row.parent) in own and package_of(row.name) not in own
        entries.append(index if entry is None and leaves and not row.at_start_up else entry)
    return entries


def _slow_modules(
    logged: LoggedImports, rows: Rows, entries: Sequence[int | None], wall_ms: float
) -> dict[int, float]:
    """Self times by position. Of the rows of one module, only the slowest counts."""
    in_hooks: set[int | None] = set()
    by_name: dict[str, tuple[int, float]] = {}
    for index, row in enumerate(logged.imports):
        if _is_site_hook(row) or row.parent_index in in_hooks:
            in_hooks.add(index)
            continue
        ms = min(rows.self_us[logged.numbers[index]] / 1000, row.total_ms, wall_ms)
        is_dominant = entries[index] is None and ms > max(DOMINANT_SELF_MS, MAJORITY * wall_ms)
        stands_out = (is_dominant or ms >= MUCH_SELF_MS) and is_worth_showing(ms, wall_ms)
        if stands_out and ms > by_name.get(row.name, (0, 0))[1]:
            by_name[row.name] = index, ms
    return dict(sorted(by_name.values(), key=lambda pair: -pair[1])[:MOST_FINDINGS])


def _heavy_imports(
    imports: Sequence[Import], dependencies: dict[str, _Dependency], wall_ms: float
) -> Iterator[Placed]:
    for package, dependency in dependencies.items():
        whole = sum(imports[index].total_ms for index in dependency.entries)
        ms = round(whole - sum(dependency.explained_ms), 3)
        is_explained = max(dependency.explained_ms, default=0) > MAJORITY * whole
        if is_explained or not is_worth_showing(ms, wall_ms):
            continue
        importer = imports[dependency.entries[0]].parent or "__main__"
        in_all_ms = whole if whole > heavy_import.NOTABLY_MORE * ms else None
        title, advice = heavy_import.wording(importer, package, dependency.modules, in_all_ms)
        finding = Finding(
            "heavy-import",
            "system",
            ms,
            title,
            module=importer,
            subject=package,
            count=dependency.modules,
            advice=advice,
        )
        yield finding, dependency.entries[0]


def _self_time(imports: Sequence[Import], index: int, ms: float, entry: int | None) -> Finding:
    row = imports[index]
    advice = "Do its slow work on first use."
    if row.at_start_up:
        advice = "Every start of this interpreter pays for it, so look at its .pth files."
    elif entry is not None:
        importer, package = imports[entry].parent, package_of(imports[entry].name)
        advice = (
            f"If not every run needs {package}, make {importer} import it only where it is used. "
            + IF_SAFE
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
    )


def _is_site_hook(row: Import) -> bool:
    return row.parent == "site" and row.name in SITE_HOOKS


def _site_hook(row: Import) -> Finding:
    title, advice = site_hook.wording(row.name)
    return Finding(
        "site-hook", "system", row.total_ms, title, module=row.name, subject=row.name, advice=advice
    )
