"""Tries a choice of deferrals: the target, each first use afterwards, and the user's tests."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple

from importdiag.capture.host.small_files import read_text
from importdiag.fixes.change import Change, Edit, Obstacle
from importdiag.fixes.import_graph import with_packages
from importdiag.fixes.project import Project
from importdiag.fixes.survey import Binding
from importdiag.kit.lazy.choosing import Choice
from importdiag.kit.lazy.dependencies import Dependencies
from importdiag.kit.lazy.editing import Companions, edits_of
from importdiag.kit.lazy.needs import Needs
from importdiag.kit.lazy.reports import with_old_answers
from importdiag.model.report import VERIFY_FAILS
from importdiag.timing.timed_run import Timing
from importdiag.whatif.behaviour import Behaviour, Failure
from importdiag.whatif.runs import Runs
from importdiag.whatif.safety import MOST_IN_CYCLES
from importdiag.whatif.surveying import survey_in
from importdiag.whatif.variant import MOST_OUTPUT, Variant
from importdiag.whatif.verifying import Verifier


class Proof(NamedTuple):
    choice: Choice
    change: Change
    avoided: set[str]
    # The edited modules that an import hook loads in its own way.
    unedited: set[str]
    # The edits to own code with which the target's output was the same.
    masking: list[Edit]
    is_verified_in_vain: bool = False


class Stage(IntEnum):
    TARGET, FIRST_USE, TESTS = range(3)


class Refutation(NamedTuple):
    failure: Failure
    stage: Stage
    # Those of the last traceback, innermost first.
    files: list[str]


def _files_blamed(log: Path) -> list[str]:
    _, heading, frames = read_text(log, MOST_OUTPUT).rpartition("Traceback (most recent call last)")
    return re.findall(r'File "(.*)", line', frames)[::-1] if heading else []


class Prover:
    def __init__(
        self,
        runs: Runs,
        project: Project,
        needs: Needs,
        dependencies: Dependencies,
        verifier: Verifier | None,
        tell: Callable[[str], None],
    ) -> None:
        """The plain target has been rehearsed."""
        self._runs, self._project, self._needs = runs, project, needs
        self._dependencies, self._verifier, self._tell = dependencies, verifier, tell
        self._behaviour = Behaviour(runs, project.root)
        self._loaded_plainly = self._loaded_in(runs.plain)

    def prove(self, choice: Choice, up_to: Stage = Stage.TESTS) -> Proof | Refutation:
        avoided = self._needs.avoided(choice.deferred)
        masking = with_old_answers(self._project, self._runs.sources, avoided)
        self._runs.masking_edits = masking
        try:
            change = self._change_of(choice)
            variant = self._runs.variant(change)
        except Obstacle as obstacle:
            return Refutation(Failure(str(obstacle)), Stage.TARGET, [])
        self._tell(f"trying the edits to {len(variant.copies)} files")
        if failure := self._behaviour.rehearse(variant):
            return Refutation(failure, Stage.TARGET, _files_blamed(variant.home / "output"))
        loaded, used = self._loaded_in(variant), variant.copies_used()
        files = self._dependencies.files
        unedited = {it for it in loaded if files.get(it) in variant.copies.keys() - used}
        proof = Proof(choice, change, self._loaded_plainly - loaded, unedited, masking)
        failure = self._on_first_use(variant, proof) if up_to >= Stage.FIRST_USE else None
        if variant.sandbox:
            variant.sandbox.reset()
        if failure:
            return Refutation(failure, Stage.FIRST_USE, _files_blamed(variant.home / "log"))
        if not self._verifier or up_to < Stage.TESTS:
            return proof
        self._tell("verifying the edits")
        # A new one, so that it shows which edits the tests alone have loaded.
        variant = self._runs.variant(change)
        if (timing := self._verifier.run({}, variant)).error:
            failure = Failure(VERIFY_FAILS + timing.error, timing.error_type)
            return Refutation(failure, Stage.TESTS, [])
        return proof._replace(is_verified_in_vain=variant.copies_used() <= set(self._project.files))

    def _change_of(self, choice: Choice) -> Change:
        by_owner: dict[str, dict[Binding, Companions]] = {it: {} for it in choice.submodules}
        for binding, companions in choice.deferred.items():
            by_owner.setdefault(binding.owner, {})[binding] = companions
        change = Change()
        for owner, deferred in sorted(by_owner.items()):
            file = self._dependencies.file_of(owner)
            change.edits += edits_of(file, deferred, choice.submodules.get(owner, ()))
        return change

    def _loaded_in(self, variant: Variant) -> set[str]:
        asked = survey_in(variant, self._project).modules()
        return {it for name in asked for it in with_packages(name) if it in self._needs.self_ms}

    def _on_first_use(self, variant: Variant, proof: Proof) -> Failure | None:
        runs, needs, deferred = self._runs, self._needs, proof.choice.deferred
        owners = {binding.owner for binding in deferred}
        later = needs.in_order(proof.avoided)
        plan: dict[str, Sequence[object]] = {
            "search_path": self._project.process.search_path,
            "loaded": needs.in_order(owners),
            "in_cycles": self._other_entries(proof.avoided)[:MOST_IN_CYCLES],
            # In another order than the usual, as that is how they will come.
            "attributes": [(it.owner, needs.survey.name_of(it)) for it in reversed([*deferred])],
            "modules": later,
        }

        def use_in(side: Variant) -> Timing:
            return runs.run(partial(side.use_later, runs.python, plan))

        self._tell("trying the first use of each deferred import")
        if not (use := use_in(variant)).error:
            return None
        # A name may have been deleted, or a module may need the program around it.
        if use_in(runs.plain).error:
            return Failure(f"its first use could not be tried: {use.error}", use.error_type)
        return Failure(f"on first use, {use.error}", use.error_type)

    def _other_entries(self, avoided: Collection[str]) -> list[str]:
        """Into cycles of imports. Any of them may now be asked for first."""
        found = (module for entry, module in self._needs.cycles() if entry.owner in avoided)
        return list(dict.fromkeys(it for it in found if it in avoided))
