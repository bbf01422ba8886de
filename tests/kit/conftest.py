import os
import subprocess
from pathlib import Path

import pytest

from importdiag.kit.lazy.deferrals import Deferrals
from importdiag.kit.packing import Packer

# Prints the modules under a test's folder that are compiled, and so did not come from a pack.
SPY = """
import atexit, os, sys
compiled = []
sys.addaudithook(lambda event, arguments: event == "compile" and compiled.append(arguments[1]))
atexit.register(lambda: print("compiled:", *[
    os.path.basename(it) for it in compiled if "site-packages" in str(it) or "/work/" in str(it)
]))
"""


class Kits:
    """Packs a stage's program without the runs that check and time a kit."""

    def __init__(self, stage):
        self.stage, self.folder = stage, stage.folder.parent / "kit"
        self.pack = self.folder / "modules.pack"
        self.venv = Path(stage.python).parents[1]
        stage.env["PYTHONDONTWRITEBYTECODE"] = "1"

    def install(self, name, text=""):
        (packages,) = self.venv.glob("lib/python*/site-packages")
        return self.stage.write(packages / name, text)

    def make(self, *target, deferrals=None, folder=None):
        recording = self.stage.run(*target or ["app.py"], bytecode=False).recording
        packer = Packer(recording, recording.processes[0], {}, "")
        return packer.pack(folder or self.folder, deferrals or Deferrals())

    def start(self, *arguments, python=None, **options):
        path = filter(None, [str(self.folder), self.stage.env.get("PYTHONPATH")])
        return subprocess.run(
            [python or self.stage.python, *(arguments or ["app.py"])],
            cwd=self.stage.folder,
            env=self.stage.env | {"PYTHONPATH": os.pathsep.join(path)},
            capture_output=True,
            text=True,
            **options,
        )

    def spied(self, code, **options):
        """What it prints, the files that it compiles, and its standard error."""
        done = self.start("-c", SPY + code, **options)
        printed, _, compiled = done.stdout.rpartition("compiled:")
        return printed.strip(), compiled.split(), done.stderr


@pytest.fixture
def kits_for():
    return Kits


@pytest.fixture
def kits(own_stage):
    return Kits(own_stage)
