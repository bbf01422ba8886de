"""A package that worker processes import again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from importdiag.model.imports import chain_to, package_of
from importdiag.model.kinds import SHOWN_FROM_MS, is_worth_showing
from importdiag.model.report import Finding, Process, RoleKind
from importdiag.model.units import counted, duration


def find(processes: Sequence[Process]) -> Iterator[Finding]:
    """Each process's imports are charged to the outermost package that another imported too."""
    importers: dict[str, list[Process]] = defaultdict(list)
    for process in processes:
        for package in {package_of(row.name) for row in process.imports if not row.at_start_up}:
            importers[package].append(process)

    costs: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for position, process in enumerate(processes):
        covered: set[int | None] = set()
        for index, row in enumerate(process.imports):
            package = package_of(row.name)
            if row.parent_index in covered:
                covered.add(index)
            elif not (row.at_start_up or row.error) and importers[package][0] is not process:
                covered.add(index)
                costs[package][position] += row.total_ms

    for package, by_process in costs.items():
        # Every Python process needs some of the standard library, so its share must be real too.
        total = sum(by_process.values())
        if (
            is_worth_showing(total, processes[0].wall_ms)
            and max(by_process.values()) >= SHOWN_FROM_MS
        ):
            payers = [(processes[at], ms) for at, ms in by_process.items()]
            yield _describe(package, importers[package][0], payers)


def _have_own_launcher(first: Process, payers: list[tuple[Process, float]]) -> bool:
    """A library that starts its workers by `python -m`, as joblib does, has no fork server."""
    return any("-m" in each.command[:3] and each.command != first.command for each, _ in payers)


def _describe(package: str, first: Process, payers: list[tuple[Process, float]]) -> Finding:
    total, roles = sum(ms for _, ms in payers), {process.role_kind for process, _ in payers}
    index = next(at for at, row in enumerate(first.imports) if package_of(row.name) == package)
    row = first.imports[index]
    if RoleKind.DATA_LOADER in roles:
        advice = (
            "Pass persistent_workers=True, and start the workers by fork, or by forkserver with "
            f'multiprocessing.set_forkserver_preload(["{package}"]).'
        )
    elif RoleKind.WORKER in roles and not _have_own_launcher(first, payers):
        advice = (
            "Start the workers by forkserver, with "
            f'multiprocessing.set_forkserver_preload(["{package}"]), or import it on use.'
        )
    else:
        advice = (
            "Each process pays it again. Keep them alive longer, or import it only where needed."
        )
    return Finding(
        "repeated-import",
        "python",
        round(total, 3),
        f"{package} is imported again by {counted(len(payers), 'process', 'processes')}, "
        f"{duration(total / len(payers))} each",
        module=row.parent or "__main__",
        file=row.file,
        line=row.line,
        subject=package,
        count=len(payers),
        advice=advice,
        fix_in="project",
        import_chain=chain_to(first.imports, index),
        evidence=[
            "The time is summed over processes, which may have run side by side.",
            *(f"{duration(ms)}: {process.role} (pid {process.pid})" for process, ms in payers[:16]),
        ],
    )
