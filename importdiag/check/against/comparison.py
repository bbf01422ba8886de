"""Sets a target up on both sides of `--against`, and proves that they can be compared."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from importdiag.analysis.gaps import MAIN_IMPORTS
from importdiag.check.against.copies import Copies, contained_copies
from importdiag.check.against.dependencies.costs import Bumps
from importdiag.check.against.dependencies.installers import CannotBuild
from importdiag.check.against.dependencies.sides import Dependencies
from importdiag.check.against.git_trees import Trees
from importdiag.check.against.own_code import OwnCode
from importdiag.check.against.unbuilt import what_is_lacking, what_is_unbuilt
from importdiag.check.blind_spots import gap_that_hides
from importdiag.check.result import Problem
from importdiag.check.runs import Observed, TargetInTree, observe_once
from importdiag.model.errors import UsageError
from importdiag.model.paths import is_installed, is_within
from importdiag.model.report import Report
from importdiag.model.units import counted
from importdiag.output.text import STATUS_WORDS, error_line
from importdiag.timing.stopwatch import RunFailed

# Of each side, for what a version costs.
OBSERVED_RUNS = 3
MOST_NAMED = 8


class NothingToCompare(Exception):
    """The ref cannot be measured as it was. That is no fault of the change being checked."""


class Comparison:
    def __init__(self, trees: Trees, in_place: TargetInTree, run: Observed, is_timed: bool) -> None:
        """Dependencies are installed only if the two sides are to be timed."""
        self.trees, self._in_place, self._run, self._is_timed = trees, in_place, run, is_timed
        self._own = OwnCode(trees.repository, in_place.tree, run.report)
        self._dependencies = Dependencies(trees, self._own, run)
        self.notes: list[str] = []

    @property
    def can_differ(self) -> bool:
        return bool(self._own.modules or self._own.scripts) or self._dependencies.are_the_target()

    @cached_property
    def copies(self) -> Copies:
        own, trees, run = self._own, self.trees, self._run
        obstacle = what_is_unbuilt(trees, own, run) or what_is_lacking(trees, own.root, run)
        try:
            if self._is_timed and not obstacle:
                return self._with_own_dependencies()
        except CannotBuild as error:
            obstacle = str(error)
        copies = contained_copies(own, trees, self._in_place, run.prefix)
        return replace(copies, obstacle=obstacle or copies.obstacle)

    def _with_own_dependencies(self) -> Copies:
        while True:
            built = self._dependencies.build()
            copies = contained_copies(
                self._own, self.trees, self._in_place, self._run.prefix, built
            )
            if built and copies.first_run.report.status != "ok":
                how = self._failure(copies.new, copies.first_run)
                raise CannotBuild(f"the working tree fails in an environment of its own: {how}")
            if not (copies.old_run and self._dependencies.needs_more(copies.old_run)):
                return copies

    def observe(self, side: TargetInTree) -> Report:
        return self._as_if_in_place(side, observe_once(side).report)

    def _as_if_in_place(self, side: TargetInTree, report: Report) -> Report:
        built, sites = self.copies.environments, self._dependencies.users.sites
        others: dict[str, str] = {}
        for environment in built[:2] if built and sites else ():
            others |= {str(environment.site): sites[0], str(environment.prefix): self._run.prefix}
        return self._own.as_if_in_place(side.tree, report, others)

    def _failure(self, side: TargetInTree, run: Observed) -> str:
        report = self._own.as_if_in_place(side.tree, run.report, {})
        return error_line(report) or STATUS_WORDS[report.status]

    def modules_at_ref(self) -> set[str] | None:
        """None if the target does not run on the ref's own code."""
        try:
            run = self.copies.old_run
        except UsageError:  # A copy lacks the command or its folder.
            return None
        if not run or run.report.status != "ok" or self._own.stray_code(self.trees.old, run.report):
            return None
        is_whole = run.report.collectors.probe and not gap_that_hides(run.report, MAIN_IMPORTS)
        return {row.name for row in run.report.main.imports} if is_whole else None

    def prove_new(self) -> None:
        """Raises RunFailed."""
        self._prove(self.copies.new, self.copies.first_run, "the working tree")

    def prove_old(self) -> None:
        """Raises NothingToCompare."""
        copies, trees = self.copies, self.trees
        if not (run := copies.old_run):
            raise NothingToCompare(copies.obstacle)
        if lack := what_is_lacking(trees, trees.old, run):
            raise NothingToCompare(lack)
        try:
            self._prove(copies.old, run, trees.ref)
        except RunFailed as error:
            lacks = (f"; {name} {reason}" for name, reason in trees.lacking.items())
            raise NothingToCompare(f"it fails {error}{next(lacks, '')}") from None
        if reason := gap_that_hides(run.report, MAIN_IMPORTS):
            raise NothingToCompare(f"at {trees.ref}, {reason}")
        runs = run, copies.first_run
        if built := copies.environments:
            for environment, each in zip(built[:2], runs, strict=True):
                if name := self._dependencies.stray_name(environment, built.changed, each):
                    raise NothingToCompare(
                        f"the command keeps to the installed {name}, whose version has changed"
                    )
        old, new = (_count_in(*it) for it in zip((trees.old, trees.new), runs, strict=True))
        self.notes.append(
            f"Each side imported its own code: {counted(old, 'module')} at "
            f"{trees.commit[:10]}, {new} in the working tree."
        )
        if bumps := self._bumps and list(map(str, self._bumps.all.values())):
            more = f" and {len(bumps) - MOST_NAMED} more" if bumps[MOST_NAMED:] else ""
            self.notes.append(
                f"Each had its own dependencies: {'; '.join(bumps[:MOST_NAMED])}{more}."
            )

    def _prove(self, side: TargetInTree, run: Observed, label: str) -> None:
        own, report = self._own, run.report
        if stray := own.stray_code(side.tree, report):
            name, file = stray
            if not own.is_in(side.tree, name, file):
                raise RunFailed(f"in {label}: there is no module {name}")
            raise UsageError(
                f"cannot compare: the copy of {label} imported {name} from {file}. "
                "An absolute path, an import hook or python -I keeps it from using its own"
            )
        if report.status != "ok":
            how = self._failure(side, run)
            raise RunFailed(f"in a copy of {label} (not built, no .git, contained): {how}")
        if shared := own.shared_files(side.tree, report):
            note = f"Both sides use the working tree's {', '.join(shared[:5])}, which git ignores."
            self.notes += [note] if note not in self.notes else []

    @cached_property
    def _bumps(self) -> Bumps | None:
        copies = self.copies
        if not (copies.environments and copies.old_run):
            return None
        return Bumps(self._dependencies, copies.environments, [copies.old_run, copies.first_run])

    def observe_both(self, grown_ms: float) -> tuple[Report, Report, list[Problem]]:
        """A report of each side, and what each change of version cost."""
        bumps, sides = self._bumps, (self.copies.old, self.copies.new)
        count = OBSERVED_RUNS if bumps and bumps.all else 1
        old, new = zip(*([self.observe(it) for it in sides] for _ in range(count)), strict=True)
        costs = bumps.problems(old, new, grown_ms, self._own.root) if bumps else []
        typical = (sorted(it, key=lambda each: each.wall_ms)[count // 2] for it in (old, new))
        return next(typical), next(typical), costs


def _count_in(tree: str, run: Observed) -> int:
    processes = run.report.processes
    files = {it.script for it in processes} | {row.origin for it in processes for row in it.imports}
    return sum(is_within(it, tree) and not is_installed(it) for it in filter(None, files))
