"""Runs CPython's own tests of importing with and without the tool, and lists what differs.

python tests/long/cpython_suite.py PYTHON...
"""

import subprocess
import sys
import tempfile
from xml.etree import ElementTree

SUITES = ["test_import", "test_importlib", "test_warnings"]


def outcomes(prefix, python):
    with tempfile.TemporaryDirectory() as folder:
        results = f"{folder}/results.xml"
        command = [*prefix, python, "-m", "test", "--junit-xml", results, *SUITES]
        subprocess.run(command, cwd=folder, capture_output=True)
        cases = ElementTree.parse(results).iter("testcase")
        bad = ("failure", "error")
        return {case.get("name"): any(child.tag in bad for child in case) for case in cases}


def main(pythons):
    different = 0
    for python in pythons:
        plain = outcomes([], python)
        observed = outcomes([sys.executable, "-m", "importdiag", "--"], python)
        changed = sorted(name for name in plain | observed if plain.get(name) != observed.get(name))
        print(
            f"{python}: {len(plain)} tests, {len(changed)} differ", *changed, sep="\n  ", flush=True
        )
        different += len(changed)
    return bool(different)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
