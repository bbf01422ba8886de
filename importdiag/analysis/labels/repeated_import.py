"""Modules that worker processes import again."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from importdiag.analysis.module_names import standard_module
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.model.imports import chain_to, package_of, with_children
from importdiag.model.kinds import SHOWN_FROM_MS, is_worth_showing
from importdiag.model.report import Finding, Import, Process, RoleKind
from importdiag.model.units import NOTABLE_MB, counted, duration, megabytes

# A module is worth preloading if it costs some process this much, and this share of the costliest.
PRELOADED_FROM_MS, PRELOADED_FROM_SHARE = 10, 0.02
MOST_PRELOADED, MOST_LISTED = 12, 16


Start = Literal["forked", "spawned", "other"]


class _Repeat(NamedTuple):
    process: Process
    row: Import

    @property
    def ms_into_process(self) -> float:
        return (self.row.start_ms or 0) - self.process.start_ms


def find(processes: Sequence[Process]) -> Iterator[Finding]:
    """Processes that were started in one way have one fix, and so one finding. A second call of
    set_forkserver_preload would undo the first."""
    first: dict[str, tuple[Process, int]] = {}
    by_start: dict[Start, dict[str, list[_Repeat]]] = defaultdict(lambda: defaultdict(list))
    for process in processes:
        repeats = [] if process.role_kind in HELPER_KINDS else _outermost_repeats(process, first)
        names = {row.name for row in repeats}
        for row in repeats:
            # A forked worker has its parent's numpy, and imports only numpy.random.
            unit = package_of(row.name) if package_of(row.name) in names else row.name
            by_start[_start_of(process, processes[0])][unit].append(_Repeat(process, row))
        for index, row in enumerate(process.imports):
            if not row.at_start_up:
                first.setdefault(row.name, (process, index))

    for start, by_unit in by_start.items():
        # Every Python process needs some of the standard library, so its share must be real too.
        ranked = sorted(by_unit.items(), key=lambda item: -_summed(item[1]))
        units = {unit: group for unit, group in ranked if _most_in_one(group) >= SHOWN_FROM_MS}
        if units and is_worth_showing(_summed(next(iter(units.values()))), processes[0].wall_ms):
            yield _describe(start, units, *first[next(iter(units))], processes[0].wall_ms)


def _start_of(process: Process, main: Process) -> Start:
    if process.start_up_ms == 0 and "multiprocessing.forkserver" not in " ".join(process.command):
        return "forked"
    # A library that starts its workers by `python -m`, as joblib does, has no fork server.
    has_own_launcher = "-m" in process.command[:3] and process.command != main.command
    is_worker = process.role_kind in (RoleKind.WORKER, RoleKind.DATA_LOADER)
    return "spawned" if is_worker and not has_own_launcher else "other"


def _outermost_repeats(process: Process, first: dict[str, tuple[Process, int]]) -> list[Import]:
    rows: list[Import] = []
    covered: set[int | None] = set()
    for index, row in enumerate(process.imports):
        if row.parent_index in covered:
            covered.add(index)
        elif row.name in first and not (row.at_start_up or row.error):
            covered.add(index)
            rows += [] if _is_for_starting_it(row) else [row]
    return rows


def _is_for_starting_it(row: Import) -> bool:
    is_pythons_own = standard_module(row.origin or "") and standard_module(row.file or "")
    return bool(is_pythons_own) or package_of(row.name) == "multiprocessing"


def _summed(repeats: Sequence[_Repeat]) -> float:
    return sum(repeat.row.total_ms for repeat in repeats)


def _by_process(repeats: Sequence[_Repeat]) -> list[list[_Repeat]]:
    groups: dict[int, list[_Repeat]] = defaultdict(list)
    for repeat in repeats:
        groups[id(repeat.process)].append(repeat)
    return list(groups.values())


def _most_in_one(repeats: Sequence[_Repeat]) -> float:
    return max(map(_summed, _by_process(repeats)))


def _elapsed_ms(repeats: Sequence[_Repeat], wall_ms: float) -> float:
    """The time in which at least one process was at it."""
    elapsed = reached = 0.0
    for start, ms in sorted((row.start_ms or 0, row.total_ms) for _, row in repeats):
        elapsed += max(0, start + ms - max(start, reached))
        reached = max(reached, start + ms)
    return min(elapsed, wall_ms)


def _to_preload(repeats: Sequence[_Repeat]) -> list[str]:
    """In the order of their import, as one may need another to be there."""
    costs: dict[str, float] = {}
    for _, row in sorted(repeats, key=lambda repeat: repeat.ms_into_process):
        costs[row.name] = max(costs.get(row.name, 0), row.total_ms)
    least = max(PRELOADED_FROM_MS, PRELOADED_FROM_SHARE * max(costs.values()))
    first, *others = sorted(costs, key=lambda name: -costs[name])[:MOST_PRELOADED]
    worth_it = {first, *(name for name in others if costs[name] >= least)}
    return [name for name in costs if name in worth_it]


def _advice(start: Start, repeats: Sequence[_Repeat]) -> str:
    if all(repeat.process.role_kind == RoleKind.RANK for repeat in repeats):
        return "Each rank has to import it for itself, so only a quicker import helps."
    if start == "other":
        return "Each process pays it again. Keep them alive longer, or import it only where needed."
    names = _to_preload(repeats)
    if start == "forked":
        return f"A fork keeps its parent's modules. Import {', '.join(names)} before forking."
    preload = f"multiprocessing.set_forkserver_preload({json.dumps(names, ensure_ascii=False)})"
    if any(repeat.process.role_kind == RoleKind.DATA_LOADER for repeat in repeats):
        return (
            "Pass persistent_workers=True, and start the workers by fork, or by forkserver with "
            f"{preload}."
        )
    return f"Start the workers by forkserver, with {preload}, or import it on use."


def _private_mb(payers: Sequence[Sequence[_Repeat]]) -> float | None:
    """The libraries' code is left out, as the processes share it."""
    total = 0.0
    for repeats in payers:
        imports, repeated = repeats[0].process.imports, {id(row) for _, row in repeats}
        if all(row.private_mb is None for _, row in repeats):
            return None
        sizes = with_children(imports, (row.private_mb for row in imports))
        total += sum(mb for row, mb in zip(imports, sizes, strict=True) if id(row) in repeated)
    return round(total, 1)


def _runs_own_files(process: Process) -> bool:
    return process.own is not None and process.own.basis == "files"


def _describe(
    start: Start, units: dict[str, list[_Repeat]], first: Process, index: int, wall_ms: float
) -> Finding:
    subject, *others = units
    repeats = [repeat for group in units.values() for repeat in group]
    payers, again = _by_process(repeats), units[subject][0]
    if _runs_own_files(again.process) and not _runs_own_files(first):
        # A launcher's line is not the reader's to change.
        first, index = again.process, again.process.imports.index(again.row)
    row = first.imports[index]
    what = f"{subject} and {len(others):,} more are" if others else f"{subject} is"
    mb = _private_mb(payers)
    each, summed = duration(_summed(repeats) / len(payers)), duration(_summed(repeats))
    if mb and mb >= NOTABLE_MB * len(payers):
        each += f" and {megabytes(mb / len(payers))}"
        summed += f", and {megabytes(mb)} of private memory"
    each += " each" if len(payers) > 1 else ""
    return Finding(
        "repeated-import",
        "python",
        round(_elapsed_ms(repeats, wall_ms), 3),
        f"{what} imported again by {counted(len(payers), 'process', 'processes')}, {each}",
        module=row.parent or "__main__",
        file=row.file,
        line=row.line,
        subject=subject,
        subjects=list(units),
        count=len(payers),
        advice=_advice(start, repeats),
        cannot_wait=start == "other",
        fix_in="project",
        memory_mb=mb,
        import_chain=chain_to(first.imports, index),
        import_index=index if first.role_kind == RoleKind.MAIN else None,
        evidence=[
            f"Summed over the processes, it is {summed}.",
            *(
                f"{duration(_summed(group))}: {group[0].process.role} (pid {group[0].process.pid})"
                for group in payers[:MOST_LISTED]
            ),
        ],
    )
