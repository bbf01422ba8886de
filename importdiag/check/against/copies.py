"""Sets both sides of `--against` up in sandboxes. The old commit is code that may never have run
beside today's data."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property

from importdiag.check.against.dependencies.environment import Environment
from importdiag.check.against.dependencies.sides import Environments
from importdiag.check.against.git_trees import Trees
from importdiag.check.against.own_code import OwnCode
from importdiag.check.runs import Observed, TargetInTree, observe_once
from importdiag.containment.protections import CAVEATS, UNGUARDED, protections
from importdiag.containment.sandbox import Containment, Sandbox
from importdiag.model.dataclass import dataclass


@dataclass(frozen=True)
class Copies:
    old: TargetInTree
    new: TargetInTree
    # Of the working tree's copy. What it reached, the old commit may reach.
    first_run: Observed
    old_sandbox: Sandbox
    # Why the old commit must not be run.
    obstacle: str | None
    environments: Environments | None

    @cached_property
    def old_run(self) -> Observed | None:
        """The first run of a copy writes its bytecode."""
        return None if self.obstacle else observe_once(self.old)

    def notes(self, ref: str) -> list[str]:
        sandbox = self.old_sandbox
        notes = [CAVEATS[sandbox.protection]] if sandbox.protection in CAVEATS else []
        if sandbox.refused:
            notes.append(
                f"{ref} was not allowed to {sandbox.refused}, as the working tree does not."
            )
        return notes


def contained_copies(
    own: OwnCode,
    trees: Trees,
    in_place: TargetInTree,
    prefix: str,
    built: Environments | None = None,
) -> Copies:
    """Under the first protection with which the working tree's copy works. `prefix` is the user's
    environment."""

    def side(tree: str, sandbox: Sandbox, environment: Environment | None) -> TargetInTree:
        target, settings = own.moved_to(tree, in_place.target, in_place.settings)
        # `uv run` would otherwise bring the user's environment in line with this copy.
        variables = {**settings.environment, "UV_NO_SYNC": "1"}
        if os.path.exists(os.path.join(prefix, "pyvenv.cfg")):
            variables["UV_PROJECT_ENVIRONMENT"] = prefix
        moved = TargetInTree(
            target, replace(settings, sandbox=sandbox, environment=variables), tree
        )
        return environment.entered(moved, own.root) if environment else moved

    failed = []
    for protection in protections():
        containment = Containment(trees.folder, protection, [own.root])
        old_sandbox, new_sandbox = map(containment.sandbox, (False, True))
        old = side(trees.old, old_sandbox, built and built.old)
        new = side(trees.new, new_sandbox, built and built.new)
        first_run = observe_once(new)
        obstacle = _missing_from(old, trees.ref) if new_sandbox.was_guarded else UNGUARDED
        copies = Copies(old, new, first_run, old_sandbox, obstacle, built)
        if first_run.report.status == "ok":
            return copies
        failed.append(replace(copies, obstacle="the working tree's copy fails"))
    return failed[0]


def _missing_from(side: TargetInTree, ref: str) -> str | None:
    folder = side.settings.folder or ""
    programs = (os.path.join(folder, it) for it in side.target.command[:1] if os.path.dirname(it))
    missing = (path for path in (folder, *programs) if not os.path.exists(path))
    return next((f"{ref} has no {os.path.relpath(it, side.tree)}" for it in missing), None)
