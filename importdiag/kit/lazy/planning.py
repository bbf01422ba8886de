"""Finds the imports inside dependencies that a kit can put off, and proves them harmless."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from importdiag.fixes.change import Obstacle
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.project import Project, version_of
from importdiag.fixes.survey import Binding
from importdiag.kit.lazy.choosing import Choice, Chooser
from importdiag.kit.lazy.deferrals import Deferrals
from importdiag.kit.lazy.dependencies import Dependencies, without_installed
from importdiag.kit.lazy.listing import deferrals_of
from importdiag.kit.lazy.missing import Missing
from importdiag.kit.lazy.needs import Needs
from importdiag.kit.lazy.observing import observe_effects, observe_uses
from importdiag.kit.lazy.proving import Proof, Prover, Refutation
from importdiag.model.recording import Recording
from importdiag.timing.timed_run import Timing
from importdiag.whatif.behaviour import Failure
from importdiag.whatif.narrowing import NARROWING_SHARE, Bisection
from importdiag.whatif.runs import Runs, Stopped
from importdiag.whatif.verifying import Verifier

# Each failure leads to a new plan.
MOST_PLANS = 8
# In plain runs: what one more plan may take, and what the finished kit needs for being timed.
RUNS_RESERVED = 25


def plan_deferrals(
    runs: Runs,
    project: Project,
    recording: Recording,
    verify: str | None,
    tell: Callable[[str], None],
) -> Deferrals:
    """The plain target has been rehearsed. Raises UsageError if `verify` fails without edits."""
    project, verifier = without_installed(project), None
    if verify:
        tell("verifying the unchanged code")
        verifier = Verifier(verify, project, runs)
    try:
        return _Planning(runs, project, verifier, tell).deferrals()
    except Obstacle as obstacle:
        runs.report.notes.append(f"Nothing was deferred, as {obstacle}.")
        return Deferrals()


class _Planning:
    def __init__(
        self, runs: Runs, project: Project, verifier: Verifier | None, tell: Callable[[str], None]
    ) -> None:
        self._runs, self._project, self._tell = runs, project, tell
        tell("tracing which imports are used")
        self._needs = needs = Needs(project.process.imports, observe_uses(runs, project))
        self._hazards = Hazards(
            needs, project, runs.sources, version_of(runs.report.python.version)
        )
        self._dependencies = Dependencies(self._hazards)
        self._chooser = Chooser(needs, self._dependencies)
        self._prover = Prover(runs, project, needs, self._dependencies, verifier, tell)
        self._unused = needs.avoided(self._chooser.candidates)
        self._best: Proof | None = None
        self._failure: Failure | None = None

    def deferrals(self) -> Deferrals:
        runs, notes = self._runs, self._runs.report.notes
        if not self._unused:
            raise Obstacle("no module that a dependency imports for itself goes unused")
        self._tell("observing what the unused imports change")
        observed = observe_effects(runs, self._project, self._needs, self._unused)
        missing = Missing(self._hazards, self._needs, self._dependencies, observed, self._unused)
        if missing.why_unknown:
            raise Obstacle(f"what imports do could not be observed: {missing.why_unknown}")
        try:
            is_settled = any(
                self._settles(missing)
                for count in range(MOST_PLANS)
                if not count or self._may_plan()
            )
        except Stopped:
            if runs.report.status != "ok":
                raise
            is_settled = False
        if not (is_settled or self._has_time()):
            notes.append("Some imports were left untried. A larger --budget may defer more.")
        if self._failure and not self._best:
            notes.append(f"Nothing was deferred, as the edits failed: {self._failure.error}.")
        runs.masking_edits = self._best.masking if self._best else []
        if runs.masking_edits:
            notes.append(
                "The target prints whether a deferred module is loaded, which will differ."
            )
        if self._best and self._best.is_verified_in_vain:
            notes.append("The command of --verify never imported an edited file.")
        return deferrals_of(self._best, self._needs, runs.sources, self._chooser, self._unused)

    def _has_time(self) -> bool:
        return self._runs.left_s() > RUNS_RESERVED * self._runs.usual_s

    def _may_plan(self) -> bool:
        """Until something is proved, that comes before the kit's timing."""
        return self._has_time() or not self._best

    def _check_time(self) -> None:
        if self._runs.caught.tells_to_stop():
            self._runs.unless_interrupted(Timing(0, "interrupted"))
        if self._runs.left_s() < 0:
            raise Stopped

    def _settles(self, missing: Missing) -> bool:
        """Tries one choice. What that shows goes into the next."""
        self._tell("choosing the imports to defer")
        choice = self._chooser.choose(missing, self._check_time)
        if not choice.deferred:
            return True
        count = self._chooser.lessons
        if refutation := self._fails(choice):
            self._failure = refutation.failure
            if not self._blame_by_traceback(choice, refutation):
                self._blame(choice, refutation)
        return not refutation and count == self._chooser.lessons

    def _fails(self, choice: Choice) -> Refutation | None:
        proof = self._prover.prove(choice)
        if isinstance(proof, Refutation):
            return proof
        # The graph is a prediction, and only those modules were observed that it named.
        unjudged = proof.avoided - self._needs.put_off(choice.deferred)
        unjudged = {it for it in unjudged if not self._hazards.is_standard(it)}
        self._chooser.pin(unjudged)
        for module in proof.unedited:
            self._dependencies.files.pop(module)
            bindings = self._needs.bindings_of(module)
            self._chooser.keep(bindings, f"an import hook loads {module}")
        best_ms = self._needs.ms_of(self._best.avoided) if self._best else 0
        if not (unjudged or proof.unedited) and self._needs.ms_of(proof.avoided) > best_ms:
            self._best = proof
        return None

    def _blame_by_traceback(self, choice: Choice, refutation: Refutation) -> bool:
        """It may keep a few imports too many, but a bisection takes some twenty runs."""
        for file in refutation.files:
            if guilty := [
                binding
                for binding in choice.deferred
                if file
                in (binding.file, self._hazards.file_of(self._hazards.module_behind(binding)))
            ]:
                self._chooser.keep(
                    guilty, f"deferring it may break the run: {refutation.failure.error}"
                )
                return True
        return False

    def _blame(self, choice: Choice, refutation: Refutation) -> None:
        """The statements that import one module are of use only together."""
        groups: dict[str, list[Binding]] = defaultdict(list)
        may_go_on, brought_ms = (
            self._runs.allowance(NARROWING_SHARE),
            defaultdict[Binding, float](float),
        )
        for module in self._unused:
            for binding in self._needs.way_to(module):
                brought_ms[binding] += self._needs.self_ms[module]
        for binding in choice.deferred:
            groups[self._hazards.module_behind(binding)].append(binding)

        def fails(some: Sequence[list[Binding]]) -> Failure | None:
            deferred = {it: choice.deferred[it] for group in some for it in group}
            proof = self._prover.prove(choice._replace(deferred=deferred), refutation.stage)
            return proof.failure if isinstance(proof, Refutation) else None

        def weight(group: list[Binding]) -> float:
            return max(brought_ms[binding] for binding in group)

        bisection = Bisection[list[Binding]](fails, lambda: self._has_time() and may_go_on())
        # The costliest first, as the time may not suffice for all.
        bisection.sift(sorted(groups.values(), key=weight, reverse=True), refutation.failure)
        for group, its_failure in bisection.broken:
            self._chooser.keep(group, f"deferring it breaks the run: {its_failure.error}")
        passed = {it for group in bisection.kept for it in group}
        self._chooser.keep(choice.deferred.keys() - passed, "there was no time to try it")
