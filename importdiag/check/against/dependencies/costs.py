"""Says which versions changed between the two sides, and what each change cost."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from importdiag.capture.host.small_files import read_text
from importdiag.check.against.dependencies.installed import Installed
from importdiag.check.against.dependencies.sides import Dependencies, Environments
from importdiag.check.problems import LEAST_SHARE, path_to
from importdiag.check.result import Problem
from importdiag.check.runs import Observed
from importdiag.diff.comparing import own_ms
from importdiag.model.report import Report
from importdiag.model.units import duration

MOST_VERSIONS = 5


class Bump(NamedTuple):
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old and self.new:
            return f"{self.name} {self.old} → {self.new}"
        return f"{self.name} {self.old or self.new}, {'removed' if self.old else 'added'}"


class Bumps:
    """Those that either side's run imports."""

    def __init__(
        self, dependencies: Dependencies, built: Environments, runs: Sequence[Observed]
    ) -> None:
        self._wants, self._sides = (
            dependencies.wants,
            (built.old.installed(), built.new.installed()),
        )
        used = (side.owners_of(run.loaded) for side, run in zip(self._sides, runs, strict=True))
        names = sorted(built.changed & set().union(*used))
        bumps = (Bump(name, *(_version(it, name) for it in self._sides)) for name in names)
        self.all = {it.name: it for it in bumps if it.old != it.new}

    def problems(
        self, old: Sequence[Report], new: Sequence[Report], grown_ms: float, root: str
    ) -> list[Problem]:
        costs, problems = self._costs(old, new), []
        largest = sorted(self.all, key=lambda it: -abs(costs[it]))[:MOST_VERSIONS]
        for name in sorted(largest, key=lambda it: -costs[it]):
            bump, ms = self.all[name], costs[name]
            problem = Problem(f"{bump}: {'+' if ms >= 0 else '-'}{duration(abs(ms))}", "")
            if ms >= LEAST_SHARE * grown_ms and (wanted := self._wants[1].get(name)):
                problem.file = os.path.join(root, wanted.file)
                problem.line = _line_of(name, problem.file)
            problems.append(problem)
        return problems

    def _costs(self, old: Sequence[Report], new: Sequence[Report]) -> dict[str, float]:
        """A module's change counts for its own distribution. One that came or went counts for the
        changed distribution that imports it."""
        costs: dict[str, float] = defaultdict(float)
        before, after = (_typical_ms(it) for it in (old, new))
        for sign, side, report, times in (
            (-1, self._sides[0], old[0], before),
            (1, self._sides[1], new[0], after),
        ):
            counted = set()
            for imports in (process.imports for process in report.processes):
                for index, row in enumerate(imports):
                    is_on_both = row.name in before and row.name in after
                    path = [index] if is_on_both else path_to(imports, index)[::-1]
                    owners = (side.owner_of(imports[at].origin) for at in path)
                    owner = next((it for it in owners if it in self.all), None)
                    if owner and row.name not in counted:
                        counted.add(row.name)
                        costs[owner] += sign * times[row.name]
        return costs


def _version(side: Installed, name: str) -> str | None:
    commit = name in side.metadata and re.search(r'"commit_id": *"(\w{7})', side.origin_of(name))
    return f"{side.versions[name]}@{commit[1]}" if commit else side.versions.get(name)


def _typical_ms(reports: Sequence[Report]) -> dict[str, float]:
    times: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(reports))
    for number, report in enumerate(reports):
        for row in (row for process in report.processes for row in process.imports):
            times[row.name][number] += own_ms(row)
    return {name: median(each) for name, each in times.items()}


def _line_of(name: str, file: str) -> int | None:
    """A lock names it among other packages' dependencies too."""
    spelling, text = re.sub("-", "[-_.]+", name), read_text(file, -1)
    for start in ('^name = "', r"""^(?:[^#\n]*["'])?[ \t]*"""):
        if found := re.search(rf"(?im){start}{spelling}(?![\w.-])", text):
            return text.count("\n", 0, found.end()) + 1
    return None
