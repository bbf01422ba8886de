"""Records the sample program and `import torch`, without this machine's paths and name.

Run it on an idle machine: python tests/long/save_recordings.py FOLDER
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from sample_program import PLANTED, plant_tree, write_sample_program
from stage import ROOT, Stage

from importdiag.model.json_forms.recording_json import FORMAT, to_document


def save(result, scratch, path):
    measurement = result.measurement
    measurement.host, measurement.environment.variables = "example", {}
    measurement.described.machine.mounts = {"/": "ext4"}
    text = json.dumps(to_document(measurement), separators=(",", ":"))
    places = {
        scratch: "/srv",
        sys.prefix: "/opt/venv",
        sys.base_prefix: "/opt/python",
        ROOT: "/opt",
    }
    for place, neutral in places.items():
        text = text.replace(str(place), neutral)
    # Refuses to replace a sample, which has to stay as its release wrote it.
    with path.open("xb") as file:
        file.write(gzip.compress(text.encode(), mtime=0))


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "sample")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
        stage = Stage(home, home / "venv/bin/python")
        words = write_sample_program(stage, plant_tree(Path(scratch, "data")))
        # Writing the tree back to the disk would compete with the runs.
        os.sync()
        save(stage.run("--syscalls", "on", *words), scratch, folder / f"format-{FORMAT}.gz")
        noted = Path(stage.env["STOPWATCH"]).read_text().split()
        planted = {name: round(float(ms), 1) for name, ms in zip(PLANTED, noted, strict=False)}
        (folder / f"format-{FORMAT}-planted.json").write_text(json.dumps(planted, indent=1) + "\n")
        for name, rivals in (
            ("torch", 0),
            ("torch-again-1", 0),
            ("torch-again-2", 0),
            ("torch-again-3", 4),
        ):
            subprocess.run([sys.executable, "-c", "import torch"], check=True)
            busy = [
                subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(rivals)
            ]
            result = stage.run("--python", sys.executable, "torch")
            for process in busy:
                process.kill(), process.wait()
            save(result, scratch, folder / f"{name}.gz")


main(Path(sys.argv[1]))
