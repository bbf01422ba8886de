"""Sets both sides of `--against` up in sandboxes. The old commit is code that may never have run
beside today's data."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from importdiag.check.against.git_trees import Trees
from importdiag.check.against.own_code import OwnCode
from importdiag.check.runs import TargetInTree, observe_once
from importdiag.containment.protections import CAVEATS, UNGUARDED, protections
from importdiag.containment.sandbox import Containment, Sandbox
from importdiag.model.dataclass import dataclass
from importdiag.model.report import Report


@dataclass(frozen=True)
class Copies:
    old: TargetInTree
    new: TargetInTree
    # Of the working tree's copy. What it reached, the old commit may reach.
    first_run: Report
    old_sandbox: Sandbox
    # Why the old commit must not be run.
    obstacle: str | None

    def notes(self, ref: str) -> list[str]:
        sandbox = self.old_sandbox
        notes = [CAVEATS[sandbox.protection]] if sandbox.protection in CAVEATS else []
        if sandbox.refused:
            notes.append(
                f"{ref} was not allowed to {sandbox.refused}, as the working tree does not."
            )
        return notes


def contained_copies(own: OwnCode, trees: Trees, in_place: TargetInTree) -> Copies:
    """Under the first protection with which the working tree's copy works."""

    def side(tree: str, sandbox: Sandbox) -> TargetInTree:
        target, settings = own.moved_to(tree, in_place.target, in_place.settings)
        return TargetInTree(target, replace(settings, sandbox=sandbox), tree)

    failed = []
    for protection in protections():
        containment = Containment(Path(trees.new).parent, protection, [own.root])
        old_sandbox, new_sandbox = map(containment.sandbox, (False, True))
        old, new = side(trees.old, old_sandbox), side(trees.new, new_sandbox)
        first_run = observe_once(new)
        obstacle = None if new_sandbox.was_guarded else UNGUARDED
        if first_run.status == "ok":
            return Copies(old, new, first_run, old_sandbox, obstacle)
        failed.append(Copies(old, new, first_run, old_sandbox, "the working tree's copy fails"))
    return failed[0]
