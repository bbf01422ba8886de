"""Finds the largest set of unused imports that can be deferred without breaking anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from importdiag.fixes.change import Change, Edit
from importdiag.fixes.deferring.planning import Planner
from importdiag.fixes.deferring.unused import UnusedDeferral
from importdiag.fixes.survey import Binding
from importdiag.whatif.behaviour import Failure
from importdiag.whatif.checks import Checks
from importdiag.whatif.runs import Runs
from importdiag.whatif.safety import Safety
from importdiag.whatif.surveying import survey_in
from importdiag.whatif.variant import Variant

T = TypeVar("T")

# Leaving an import out lets others take its place, and those must be tried in their turn.
MOST_PLANS = 4
# Of the time left. Only a package of many hundred modules needs as much to be read.
PLANNING_SHARE = 0.12
# Of the time left: the most that goes into finding the edits to blame.
NARROWING_SHARE = 0.5
# The pairs of runs that must still fit into the budget afterwards.
PAIRS_RESERVED = 3


class Bisection(Generic[T]):
    """Keeps each item that works together with those kept before it."""

    def __init__(self, fails: Callable[[list[T]], Failure | None], may_go_on: Callable[[], bool]):
        self._fails, self._may_go_on = fails, may_go_on
        self.kept: list[T] = []
        self.broken: list[tuple[T, Failure]] = []

    def sift(self, items: Sequence[T], failure: Failure | None = None) -> bool:
        """`failure` is theirs, if it is known. Returns whether all of them were kept."""
        if not (failure or self._may_go_on()):
            return False
        if not (failure := failure or self._fails([*self.kept, *items])):
            self.kept += items
            return True
        if len(items) == 1:
            self.broken.append((items[0], failure))
        else:
            half = len(items) // 2
            self.sift(items[half:], failure if self.sift(items[:half]) else None)
        return False


class Narrowing:
    def __init__(
        self,
        unused: UnusedDeferral,
        planner: Planner,
        runs: Runs,
        safety: Safety,
        checks: Checks,
        tell: Callable[[str], None],
    ) -> None:
        self._unused, self._planner, self._runs = unused, planner, runs
        self._safety, self._checks, self._tell = safety, checks, tell
        self._rehearsed: dict[tuple[Edit, ...], tuple[Variant, Failure | None]] = {}
        self._reserve_s = 0.0
        self.broken: list[tuple[Change, Failure]] = []
        # A failure whose edits were not all found, for lack of time.
        self.unexplained: Failure | None = None

    def working_change(self, change: Change) -> Change:
        """It has been rehearsed, and has passed the checks. It has no edits if none would do."""
        pairs_s = PAIRS_RESERVED * 2 * self._runs.usual_s
        self._reserve_s = max((1 - NARROWING_SHARE) * self._runs.left_s(), pairs_s)
        change = self._narrowed(change, self._rehearse)
        # These runs are outside the budget, so there is always time for them.
        self._reserve_s = 0.0
        # The linters go first, so that the tests are not run on the way to one of their complaints.
        if self._checks.reviewer.tools:
            change = self._narrowed(change, partial(self._checked, self._checks.review))
        if self._checks.verifier:
            change = self._narrowed(change, partial(self._checked, self._checks.run_all))
        return change

    def variant_of(self, change: Change) -> Variant:
        return self._rehearsed[tuple(change.edits)][0]

    def _narrowed(self, change: Change, fails: Callable[[Change], Failure | None]) -> Change:
        for plans_left in reversed(range(MOST_PLANS)):
            if not change.edits:
                break
            if failure := fails(change):
                change = self._without_broken(change, failure, fails)
            elif futile := self._loaded_anyway(change):
                self._unused.leave_out(futile)
            else:
                break
            if plans_left and self._has_time():
                change = self._unused.plan(self._runs.allowance(PLANNING_SHARE))
            else:
                break
        return change

    def _without_broken(
        self, change: Change, failure: Failure, fails: Callable[[Change], Failure | None]
    ) -> Change:
        def change_of(groups: Sequence[list[Binding]]) -> Change:
            return self._unused.change_of([binding for group in groups for binding in group])

        groups = self._unused.by_edit(change.bindings)
        bisection = Bisection[list[Binding]](lambda it: fails(change_of(it)), self._has_time)
        bisection.sift(groups, failure)
        if len(bisection.kept) + len(bisection.broken) < len(groups):
            self.unexplained = failure
        for group, its_failure in bisection.broken:
            self.broken.append((self._unused.title_only(group), its_failure))
            self._unused.leave_out(group)
        return change_of(bisection.kept)

    def _has_time(self) -> bool:
        return self._runs.left_s() > self._reserve_s

    def _rehearse(self, change: Change) -> Failure | None:
        if change.obstacle:
            return Failure(change.obstacle)
        if (key := tuple(change.edits)) not in self._rehearsed:
            self._tell(f"trying: {change.title}")
            variant = self._runs.variant(change)
            self._rehearsed[key] = variant, self._safety.rehearse(variant)
        return self._rehearsed[key][1]

    def _checked(self, check: Callable[[Change], Failure | None], change: Change) -> Failure | None:
        with self._runs.without_deadline():
            return self._rehearse(change) or check(change)

    def _loaded_anyway(self, change: Change) -> list[Binding]:
        """An import may have had to move in front of a statement that does run."""
        planner = self._planner
        loaded = survey_in(self.variant_of(change), planner.project).modules()
        loaded &= planner.graph.avoided(set(change.bindings))
        return [it for it in change.bindings if planner.hazards.module_behind(it) in loaded]
