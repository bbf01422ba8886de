"""Runs a threaded target that loads and unloads libraries, many times over.

python tests/long/loader_stress.py [RUNS]
"""

import collections
import subprocess
import sys
import tempfile
from pathlib import Path

import importdiag

FIXTURES = Path(__file__).parents[2] / "fixtures"


def main(runs="500"):
    statuses = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        source = FIXTURES / "libraries" / "blockers.c"
        subprocess.run(
            ["cc", "-shared", "-fPIC", source, "-o", f"{folder}/libblockers.so"], check=True
        )
        command = [sys.executable, FIXTURES / "planted" / "loading_threads.py"]
        for _ in range(int(runs)):
            statuses[importdiag.profile(command=command, cwd=folder, timeout=60).status] += 1
    print(dict(statuses))
    return set(statuses) != {"ok"}


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
