"""Compares two reports, and tells a change from noise."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import median

from importdiag.diff.comparison import (
    Comparison,
    Difference,
    ImportedModules,
    Interleaving,
    TimeChange,
)
from importdiag.diff.memory import memory_changes
from importdiag.diff.versions import distribution_finder, version_changes
from importdiag.model.dataclass import dataclass
from importdiag.model.imports import chain_to, package_of
from importdiag.model.kinds import is_worth_showing, kind_named
from importdiag.model.paths import basename
from importdiag.model.report import Finding, Import, Process, Report
from importdiag.timing.paired import Interval, median_interval

# Of the whole run.
ROW_NOISE = 0.05
NOISE_MS, NOISE_SHARE, NOISE_SHARE_OF_WALL = 5.0, 0.3, 0.02
FEWEST_RUNS_FOR_SPREAD, LEAST_SHARE = 5, 0.05
# Beyond this, a slowdown of everything is a change in its own right, such as a trace hook.
MOST_DRIFT = 2.0
NEW_FROM_FACTOR = 2
FEWEST_MODULES_FOR_DRIFT, SHORTEST_MODULE_MS = 8, 0.1
# These depend on the machine's other work, and on importdiag.
NOT_THE_TARGETS = ("scheduler", "observer")
# These take no longer on a slower machine.
WAITING = ("wait", "network")
LIBRARY_VERSION = re.compile(r"(?:-[0-9a-f]{8})+(?=\.)|\.cpython-[^.]+|\.abi3|(?<=\.so)(\.\w+)+$")

Pairs = Sequence[tuple[Report, Report]]


@dataclass(frozen=True)
class _Noise:
    ms: float
    share: float
    drift: float

    def hides(self, old: float, new: float, waited: float) -> bool:
        """A change must stand out both as measured and after allowing for the drift."""
        low, high = sorted((old, waited + (old - waited) * self.drift))
        excess = max(new - high, low - new)
        return excess <= max(self.ms, self.share * min(old, new))

    def changes(
        self, old: Mapping[str, float], new: Mapping[str, float], waited: Mapping[str, float]
    ) -> list[TimeChange]:
        rows = [
            self.change(name, old.get(name), new.get(name), waited.get(name, 0))
            for name in {**old, **new}
        ]
        return sorted(rows, key=_largest_first)

    def change(self, name: str, old: float | None, new: float | None, waited: float) -> TimeChange:
        return TimeChange(
            name,
            None if old is None else round(old, 3),
            None if new is None else round(new, 3),
            round((new or 0) - (old or 0), 3),
            self.hides(old or 0, new or 0, waited),
        )

    def paired(self, pairs: Sequence[Sequence[Mapping[str, float]]]) -> list[TimeChange]:
        """The medians of runs that were made in turn. A smaller change counts if they agree."""
        old, new = (_medians(side) for side in zip(*pairs, strict=True))
        rows = self.changes(old, new, {})
        for row in (row for row in rows if row.is_noise and abs(row.change_ms) > self.ms):
            both = [b[row.name] - a[row.name] for a, b in pairs if row.name in a and row.name in b]
            row.is_noise = not (both and median_interval(both).excludes_zero)
        return sorted(rows, key=_largest_first)


def _largest_first(row: TimeChange) -> tuple[bool, float, str]:
    return row.is_noise, -abs(row.change_ms), row.name


def _medians(runs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for run in runs for name in run)
    return {name: median(run[name] for run in runs if name in run) for name in names}


def paired_total(pairs: Pairs) -> Interval:
    return median_interval([_whole_ms(new) - _whole_ms(old) for old, new in pairs])


def compare(old: Report, new: Report, pairs: Pairs = ()) -> Comparison:
    """With `pairs` of runs that were made in turn, the two reports are their typical ones. The
    total is then the whole command's, and the parts are of each report's first process."""
    floor = max(NOISE_MS, NOISE_SHARE_OF_WALL * min(old.wall_ms, new.wall_ms))
    noise = _Noise(floor, _noise_share(old, new), 1.0 if pairs else _drift(old, new))
    # Only the whole was measured several times: each part still comes from one run.
    parts = _Noise(floor, max(noise.share, NOISE_SHARE), noise.drift)

    def changes(
        rows_of: Callable[[Report], Iterable[tuple[str, float]]],
        waited: Iterable[tuple[str, float]] = (),
    ) -> list[TimeChange]:
        if pairs:
            return parts.paired([[_summed(rows_of(it)) for it in pair] for pair in pairs])
        return parts.changes(_summed(rows_of(old)), _summed(rows_of(new)), _summed(waited))

    owner_of = distribution_finder(old, new)

    def by_distribution(report: Report) -> Iterator[tuple[str, float]]:
        return ((owner_of(name), ms) for name, ms in _ms_by_module(report).items())

    waits = [(row.cause, row.ms) for row in old.ledger if row.cause in WAITING]
    waited_ms = sum(ms for _, ms in waits)
    waited_in = _summed(
        (row.name, it.ms) for row in old.main.imports for it in row.ledger if it.cause in WAITING
    )
    causes = changes(lambda report: ((row.cause, row.ms) for row in report.ledger), waits)
    for row in causes:
        row.is_noise |= row.name in NOT_THE_TARGETS
    packages = changes(lambda report: _by_package(_ms_by_module(report)), _by_package(waited_in))
    if pairs:
        (total,) = changes(lambda report: [("total", _whole_ms(report))])
        is_hidden = total.is_noise
    else:
        total = noise.change("total", old.wall_ms, new.wall_ms, waited_ms)
        is_hidden = noise.hides(own_wall_ms(old), own_wall_ms(new), waited_ms)
    # A package or a cause that clearly changed counts, even as a small part of a noisy whole.
    clear = (
        sum(row.change_ms for row in packages if not row.is_noise),
        sum(row.change_ms for row in causes if _is_change_of_cause(row, old, new, noise.drift)),
    )
    is_explained = any(
        abs(ms) > max(floor, abs(total.change_ms) / 2) and ms * total.change_ms > 0 for ms in clear
    )
    total.is_noise = is_hidden and not is_explained
    return Comparison(
        verdict="noise" if total.is_noise else "slower" if total.change_ms > 0 else "faster",
        total=total,
        noise_share=round(parts.share, 3),
        noise_ms=round(floor, 3),
        drift=round(noise.drift, 3),
        causes=sorted(causes, key=lambda row: row.is_noise),
        packages=packages,
        modules=changes(lambda report: _ms_by_module(report).items(), waited_in.items()),
        libraries=changes(_libraries) if _saw_libraries_alike(old, new) else [],
        new_imports=imports_only_in(new, old),
        removed_imports=imports_only_in(old, new),
        new_findings=_findings_only_in(new, old),
        removed_findings=_findings_only_in(old, new),
        environment=_differences(_facts(old), _facts(new)),
        notes=list(_notes(old, new, pairs)),
        unfinished=[side for side, it in (("old", old), ("new", new)) if it.status != "ok"],
        memory=memory_changes(old, new),
        rows=_row_changes(old, new, changes(_rows)),
        pairs=_described(pairs) if pairs else None,
        versions=version_changes(old, new, changes(by_distribution)),
    )


def _described(pairs: Pairs) -> Interleaving:
    change = paired_total(pairs)
    bounds = (round(change.low, 3), round(change.high, 3)) if change.is_bounded else ()
    return Interleaving(len(pairs), *bounds)


def _rows(report: Report) -> Iterator[tuple[str, float]]:
    return ((row.name, row.ms) for row in report.main.breakdown if not (row.aside or row.is_rest))


def _row_changes(old: Report, new: Report, changes: list[TimeChange]) -> list[TimeChange]:
    """A row on one side may be opened on the other, or be a part of the rest. So only those in both
    are compared, and by more than the share from which a part becomes a row of its own."""
    shared = dict(_rows(old)).keys() & dict(_rows(new)).keys()
    places = {row.name: (row.file, row.line) for row in new.main.breakdown}
    changes = [change for change in changes if change.name in shared]
    for change in changes:
        change.file, change.line = places[change.name]
        change.is_noise |= abs(change.change_ms) < ROW_NOISE * min(old.wall_ms, new.wall_ms)
    return changes


def library_name(path: str) -> str:
    """Without the version, ABI tag or hash, which change with every upgrade."""
    return LIBRARY_VERSION.sub("", basename(path))


def own_ms(row: Import) -> float:
    """A collection is left out too, as it lands on whichever module it interrupts."""
    other = sum(each.ms for each in row.ledger if each.cause in (*NOT_THE_TARGETS, "gc"))
    return max(0.0, row.self_ms - other)


def imports_only_in(report: Report, other: Report) -> list[ImportedModules]:
    """Grouped under the outermost import that the other report lacks, costliest first."""
    # A log does not say which of its imports failed.
    knows_failures = report.collectors.probe
    known = {row.name for row in other.main.imports if not (row.error and knows_failures)}
    imports = report.main.imports
    groups: dict[int, ImportedModules] = {}
    for index, row in enumerate(imports):
        if row.error or row.name in known:
            continue
        known.add(row.name)
        group = groups.get(-1 if row.parent_index is None else row.parent_index)
        groups[index] = group = group or ImportedModules(row.name, [], 0, chain_to(imports, index))
        group.modules.append(row.name)
        group.ms = round(group.ms + own_ms(row), 3)
    return sorted({each.name: each for each in groups.values()}.values(), key=lambda it: -it.ms)


def _summed(rows: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for name, ms in rows:
        totals[name] += ms
    return dict(totals)


def _ms_by_module(report: Report) -> dict[str, float]:
    return _summed((row.name, own_ms(row)) for row in report.main.imports)


def _by_package(modules: Mapping[str, float]) -> Iterator[tuple[str, float]]:
    return ((package_of(name), ms) for name, ms in modules.items())


def _libraries(report: Report) -> Iterator[tuple[str, float]]:
    for row in report.main.libraries:
        yield library_name(row.path), row.link_ms + row.constructor_ms


def _saw_libraries_alike(old: Report, new: Report) -> bool:
    return old.collectors.native_hooks == new.collectors.native_hooks


def own_wall_ms(run: Report | Process) -> float:
    return run.wall_ms - sum(row.ms for row in run.ledger if row.cause in NOT_THE_TARGETS)


def _whole_ms(report: Report) -> float:
    """From the start of the command's first Python to the end of its last."""
    first = min(report.processes, key=lambda process: process.start_ms)
    end = max(process.start_ms + process.wall_ms for process in report.processes)
    return own_wall_ms(first) + end - (first.start_ms + first.wall_ms)


def _noise_share(*reports: Report) -> float:
    """With enough runs, their spread. A first run may be a cold one, so it is left out."""
    spreads = []
    for report in reports:
        times = [run.wall_ms for run in report.runs[1:] if run.wall_ms > 0]
        spreads.append(max(times) / min(times) - 1 if times else 0.0)
        if len(report.runs) < FEWEST_RUNS_FOR_SPREAD:
            spreads.append(NOISE_SHARE)
    return max(LEAST_SHARE, *spreads)


def _drift(old: Report, new: Report) -> float:
    """From the modules' own code alone. A cause such as compiling, or a setting such as a trace
    hook, changes every module alike too, and is no doing of the machine's."""
    if _hooks_in(old) != _hooks_in(new):
        return 1.0
    knows_causes = old.collectors.probe and new.collectors.probe
    before, after = map(_code_ms_by_module if knows_causes else _ms_by_module, (old, new))
    ratios = [
        after[name] / ms
        for name, ms in before.items()
        if min(ms, after.get(name, 0)) > SHORTEST_MODULE_MS
    ]
    if len(ratios) < FEWEST_MODULES_FOR_DRIFT:
        return 1.0
    return min(MOST_DRIFT, max(1 / MOST_DRIFT, median(ratios)))


def _code_ms_by_module(report: Report) -> dict[str, float]:
    return _summed(
        (row.name, it.ms) for row in report.main.imports for it in row.ledger if it.cause == "code"
    )


def _hooks_in(report: Report) -> set[str]:
    return {each.kind for each in report.findings if kind_named(each.kind).slows_all_code}


def _is_change_of_cause(row: TimeChange, old: Report, new: Report, drift: float) -> bool:
    """It is large enough for a finding, and has grown or shrunk more than a machine could do."""
    low, high = sorted(((row.old_ms or 0) * (1 if row.name in WAITING else drift), row.new_ms or 0))
    is_large = is_worth_showing(abs(row.change_ms), max(old.wall_ms, new.wall_ms))
    is_known = not row.is_noise and row.name != "unattributed"
    return is_known and is_large and high > MOST_DRIFT * low


def _findings_only_in(report: Report, other: Report) -> list[Finding]:
    """One that only crossed the threshold for being shown is not new, nor one that has moved."""
    modules = _ms_by_module(other)
    known = (*other.findings, *other.main.minor_findings)
    places = {(each.kind, each.module) for each in (*report.findings, *report.main.minor_findings)}
    # Only one that is no longer where it was can have moved.
    vacated = [each for each in known if (each.kind, each.module) not in places]

    def is_new(finding: Finding) -> bool:
        here = [it for it in known if (it.kind, it.module) == (finding.kind, finding.module)]
        moved = [each for each in vacated if _is_alike(finding, each)]
        before_ms = sum(each.ms for each in (*here, *moved))
        has_doubled = finding.ms > NEW_FROM_FACTOR * before_ms
        match kind_named(finding.kind).is_new_if:
            case "doubled":
                return has_doubled
            case "outgrew-module":
                module_ms = modules.get(finding.module or "", 0)
                if finding.spread_over:
                    # No one module tells how much of it there was, but the whole does.
                    return has_doubled and own_wall_ms(report) - own_wall_ms(other) > finding.ms / 2
                return has_doubled and finding.ms > NEW_FROM_FACTOR * module_ms
            case "newly-imported":
                is_known = any(it.subject == finding.subject for it in (*here, *moved))
                return finding.subject not in modules and not is_known
            case "never":
                return False

    return list(filter(is_new, report.findings))


def _is_alike(first: Finding, second: Finding) -> bool:
    # A cause that lies around the program is put on whichever module met it most.
    is_everywhere = kind_named(first.kind).is_fixed_by == "environment"
    has_same_subject = bool(first.subject) and first.subject == second.subject
    is_about_the_same = is_everywhere or has_same_subject or first.title == second.title
    return first.kind == second.kind and is_about_the_same


def _facts(report: Report) -> dict[str, str | None]:
    facts = report.environment.facts() if report.environment else {}
    basics = {
        "target": str(report.target) if report.target else None,
        "status": report.status,
        "interpreter": report.python.path,
        "Python version": report.python.version,
        "host": report.host,
    }
    return {**{name: it for name, it in basics.items() if it not in facts.values()}, **facts}


def _differences(old: Mapping[str, str | None], new: Mapping[str, str | None]) -> list[Difference]:
    names = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return [Difference(name, old.get(name), new.get(name)) for name in names]


def _notes(old: Report, new: Report, pairs: Pairs) -> Iterator[str]:
    for label, report in (("old", old), ("new", new)):
        if report.status != "ok":
            yield f"The {label} run did not finish ({report.status}), so its times are partial."
    if old.collectors.probe != new.collectors.probe:
        yield "Only one report is of a measured run, so their causes and imports are not alike."
    elif not _saw_libraries_alike(old, new):
        yield "Only one run had the native hooks, so libraries are not compared."
    if not pairs and min(len(old.runs), len(new.runs)) < FEWEST_RUNS_FOR_SPREAD:
        yield f"With --runs {FEWEST_RUNS_FOR_SPREAD} on both, the noise of the total is measured."
