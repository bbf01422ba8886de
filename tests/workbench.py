"""Plans changes to a real target and rehearses them, as `whatif` does, but times nothing."""

import math
import os
import subprocess

from importdiag.capture.launch.signals import CaughtSignals
from importdiag.containment.protections import protections
from importdiag.containment.sandbox import Containment
from importdiag.fixes.applying import apply_text
from importdiag.fixes.deferring.by_module import ModuleDeferrals, still_imported
from importdiag.fixes.deferring.unused import UnusedDeferral
from importdiag.fixes.patching import diff
from importdiag.fixes.project import project_of
from importdiag.fixes.surroundings import changes_around
from importdiag.measuring import measure
from importdiag.model.target import Settings, Target
from importdiag.whatif.runs import Runs
from importdiag.whatif.surveying import planner_from

# So that a deferral has something to save, however quick the machine.
SLOW = "import time; time.sleep(0.03)\n"


class Workbench:
    def __init__(self, stage, *words, program=None):
        """`words` follow the interpreter, or that program."""
        self.stage, is_code = stage, words[:1] == ("-c",)
        command = [str(program or stage.python), *words]
        target = Target(code=words[1]) if is_code else Target(command=command)
        settings = Settings(
            python=stage.python if is_code else None,
            folder=str(stage.folder),
            environment=dict.fromkeys(os.environ) | stage.env | {"PYTHONDONTWRITEBYTECODE": "1"},
            streams="discard",
            syscalls="off",
        )
        kept = []
        self.report = measure(target, settings, keep=kept.append)
        assert self.report.status == "ok", self.report.error
        self.project = project_of(self.report, kept[0].described)
        folder = stage.temporary / os.urandom(4).hex()
        self.runs = Runs(self.report, target, settings, folder, CaughtSignals(), math.inf)
        self.runs.contain(Containment(folder, next(protections())))
        assert self.runs.plain.rehearse(60, CaughtSignals(), self.project.files).error is None
        self.planner = planner_from(self.runs, self.project)
        self.deferrals = ModuleDeferrals(self.planner)

    def rehearsed(self, change):
        variant = self.runs.variant(change)
        assert variant.rehearse(60, CaughtSignals()).error is None
        return variant

    def stderr_with(self, change):
        variant = self.rehearsed(change)
        assert variant.why_not_applied() is None
        assert still_imported(change, variant.surveys()[0]) is None
        assert variant.run(60, CaughtSignals()).error is None
        return variant.output()[1].strip()

    def unused(self):
        """All of them deferred together, and those that were held back."""
        deferral = UnusedDeferral(self.planner)
        return deferral.plan(), deferral.worth_naming(0)

    def paste(self, change):
        assert not change.obstacle
        runs = self.runs
        text = apply_text(change, runs.arguments, self.stage.python, runs.sources, self.project)
        subprocess.run(["sh", "-ec", text], check=True, env=self.stage.env)
        return text

    def apply(self, change):
        """As a patch file, at the project's root."""
        assert change.edits, change.obstacle
        patch = diff(change.edits, self.runs.sources, self.project)
        subprocess.run(["git", "apply"], input=patch, check=True, cwd=self.project.root)
        return patch

    def around(self, finding=None):
        if finding:
            self.report.findings = [finding]
        return list(changes_around(self.report, self.stage.env))
