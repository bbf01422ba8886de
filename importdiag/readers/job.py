"""Compares the ranks of a job, and names the stragglers and their cause."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from statistics import median_low
from typing import NamedTuple

from importdiag.model.report import Finding, Job, Process, Rank, Report, RoleKind, Straggler

# A straggler is slower than the median by all of these.
SLOWER_BY_SHARE, SLOWER_BY_MS, SLOWER_BY_DEVIATIONS = 0.15, 50, 5
# A finding that accounts for less of a straggler's delay is not its cause.
CAUSE_FROM_SHARE = 0.25
# A larger number is no rank's, and listing the ranks that are missing below it would take long.
MOST_RANKS = 1_000_000


class _Member(NamedTuple):
    source: str
    pid: int | None
    rank: Rank
    # Its number in the job, or its node's where ranks are counted on each, and how many there are.
    number: int | None
    size: int
    ms_by_cause: dict[str, float]
    findings: list[Finding]
    error: str | None

    @property
    def hang(self) -> Finding | None:
        return next((it for it in self.findings if it.kind == "hang"), None)


class JobSummary:
    """Keeps a few figures of each report, so that thousands fit in memory."""

    def __init__(self) -> None:
        self._members: list[_Member] = []

    def add(self, source: str, report: Report) -> None:
        """A report of a whole node has its ranks as child processes."""
        # A launcher that restarts its ranks has each more than once, and the last try counts.
        ranks = {
            (process.rank_is_local, process.role_number): process
            for process in report.processes
            if process.role_kind == RoleKind.RANK
        }
        if not ranks or report.main.role_number is not None:
            name = source.rpartition("/")[2] if report.rank is None else f"rank {report.rank}"
            self._add(source, report, report.main, name, report.rank)
        for (is_local, number), process in ranks.items():
            if is_local:
                name = f"rank {number} of {node_of(report) or source}"
                self._add(source, report, process, name, report.rank)
            else:
                self._add(source, report, process, f"rank {number}", number)

    def _add(
        self, source: str, report: Report, process: Process, name: str, number: int | None
    ) -> None:
        is_main = process is report.main
        rank = Rank(name, report.host, report.status, process.wall_ms, _import_ms(process))
        by_cause: dict[str, float] = defaultdict(float)
        for row in report.ledger if is_main else process.ledger:
            by_cause[row.cause] += row.ms
        findings = report.findings if is_main else process.findings
        error = report.error.type if report.error and is_main else None
        size = (report.main if process.rank_is_local else process).job_size or 0
        member = _Member(source, process.pid, rank, number, size, by_cause, findings, error)
        self._members.append(member)

    def remove(self, source: str) -> None:
        self._members = [member for member in self._members if member.source != source]

    def sources_slowest_first(self) -> dict[str, int | None]:
        """Each with the id of its slowest rank."""
        slowest: dict[str, int | None] = {}
        for _, member in self._slowest_first():
            slowest.setdefault(member.source, member.pid)
        return slowest

    def _slowest_first(self) -> list[tuple[float, _Member]]:
        """Of ranks that all hang, the one that does so in a way of its own holds up the rest."""
        alike = Counter(it.hang.title for it in self._members if it.hang)

        def order(pair: tuple[float, _Member]) -> tuple[float, ...]:
            excess, member = pair
            return alike[member.hang.title] if member.hang else inf, -excess, -member.rank.wall_ms

        return sorted(zip(self._excesses(), self._members, strict=True), key=order)

    def job(self) -> Job:
        slow = [(ms, it) for ms, it in self._slowest_first() if ms or it.rank.status != "ok"]
        usual_causes = self._usual([member.ms_by_cause for member in self._members])
        usual_findings = self._usual(
            [{_identity(each): each.ms for each in member.findings} for member in self._members]
        )
        stragglers = []
        for excess, member in slow:
            growth = {cause: ms - usual_causes[cause] for cause, ms in member.ms_by_cause.items()}
            grown = [(each.ms - usual_findings[_identity(each)], each) for each in member.findings]
            by, finding = max(grown, key=lambda pair: pair[0], default=(0, None))
            cause = max(growth, key=growth.__getitem__, default=None)
            finding = member.hang or (finding if by > CAUSE_FROM_SHARE * excess else None)
            if not excess and member.rank.status in ("failed", "crashed"):
                cause = finding = None
            stragglers.append(
                Straggler(member.rank, round(excess, 3), cause, finding, member.error)
            )
        ranks = sorted(
            (member.rank for member in self._members), key=lambda r: (len(r.name), r.name)
        )
        return Job(ranks, stragglers, missing=len(self._missing()))

    def _reports(self) -> Counter[int]:
        numbered = {(it.source, it.number) for it in self._members if it.number is not None}
        return Counter(number for _, number in numbered if 0 <= number < MOST_RANKS)

    def _missing(self) -> list[int]:
        reports, sizes = self._reports(), (it.size for it in self._members if it.size < MOST_RANKS)
        size = max([0, *reports, *sizes]) if reports else 0
        return sorted(set(range(size)) - reports.keys())

    def notes(self) -> Iterator[str]:
        reports = self._reports()
        if missing := self._missing():
            yield f"No report for {_ranks(missing)}: killed, still running, or saved elsewhere."
        if repeated := sorted(rank for rank, count in reports.items() if count > 1):
            yield (
                f"More than one report for {_ranks(repeated)}, so several runs are mixed here. "
                "Give each run a folder of its own."
            )

    def _excesses(self) -> list[float]:
        """Ranks that wait for one another end together, so their imports are compared too."""
        by_wall = _outliers([member.rank.wall_ms for member in self._members])
        by_imports = _outliers([member.rank.import_ms for member in self._members])
        return list(map(max, by_wall, by_imports))

    @staticmethod
    def _usual(rows: Sequence[dict[str, float]]) -> dict[str, float]:
        seen: dict[str, list[float]] = defaultdict(list)
        for row in rows:
            for key, ms in row.items():
                seen[key].append(ms)
        return {
            key: median_low(values + [0.0] * (len(rows) - len(values)))
            if 2 * len(values) > len(rows)
            else 0.0
            for key, values in seen.items()
        }


def node_of(report: Report) -> str | None:
    """What tells ranks apart that are numbered from 0 on each node."""
    return report.host if report.rank is None else f"node {report.rank}"


def _ranks(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 8:,} more" if numbers[8:] else ""
    return f"{'ranks' if numbers[1:] else 'rank'} {', '.join(map(str, numbers[:8]))}{more}"


def _identity(finding: Finding) -> str:
    return f"{finding.kind} {finding.module}"


def _import_ms(process: Process) -> float:
    return round(sum(row.total_ms for row in process.imports if row.parent is None), 3)


def _outliers(values: Sequence[float]) -> list[float]:
    """How far each value is above the median, or 0 if that is within the usual spread."""
    if not values:
        return []
    middle = median_low(values)
    deviation = median_low([abs(value - middle) for value in values])
    limit = max(SLOWER_BY_SHARE * middle, SLOWER_BY_MS, SLOWER_BY_DEVIATIONS * deviation)
    return [value - middle if value - middle > limit else 0.0 for value in values]
