import math
import os
import sys
import textwrap
from functools import cached_property

import pytest
from made_up_projects import MadeUpProject

from importdiag.capture.launch.signals import CaughtSignals
from importdiag.fixes.project import Project
from importdiag.model.target import Settings, Target
from importdiag.whatif.linting.review import Reviewer
from importdiag.whatif.runs import Runs


def as_bytes(text):
    return text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()


class Desk:
    """A project whose run is made up, but whose files and tools are real."""

    def __init__(self, folder):
        self.folder, self.root, self.python = folder, folder / "project", sys.executable
        self.environment = {}
        self.write({"../.git/HEAD": "", "pyproject.toml": "", "pkg/__init__.py": ""})

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(as_bytes(text))

    @cached_property
    def runs(self):
        report = MadeUpProject(self.folder).analysed().report
        settings = Settings(python=str(self.python), environment=self.environment)
        (scratch := self.folder / "scratch").mkdir()
        return Runs(report, Target(code="pass"), settings, scratch, CaughtSignals(), math.inf)

    @cached_property
    def reviewer(self):
        files = list(map(str, self.root.glob("pkg/*.py")))
        return Reviewer(Project(self.runs.report.focused, files, [], ["pkg"]), self.runs)

    def review(self, text):
        """Of that edit to pkg/a.py: what became of it, and the complaint."""
        file = os.fspath(self.root / "pkg/a.py")
        edited, complaint = self.reviewer.review({file: as_bytes(text)})
        return edited[file] if isinstance(text, bytes) else edited[file].decode(), complaint


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
