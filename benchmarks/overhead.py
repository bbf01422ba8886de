"""What importdiag and other observers cost a target. Prints as it goes, and writes JSON.

All observers run in the same shuffled rounds. With the defaults it takes about half an hour.
"""

from __future__ import annotations

import argparse
import json
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from interleaving import TOOL, paired_ratio, rounds, run, write_package

MANY_MODULES = "generated"
# The rounds for each module. Quick imports are noisier, and their rounds are cheap.
TARGETS = {"numpy": 120, "sympy": 60, "torch": 40, MANY_MODULES: 15}
SCRIPT = "target.py"
TIMED_IMPORT = """
import time
start = time.perf_counter()
import {module}
print("took", time.perf_counter() - start)
"""
USUAL = ["importdiag", "py-spy", "pyinstrument", "importtime", "no-native"]


def commands(code: str) -> dict[str, list[str]]:
    python, plain = sys.executable, [sys.executable, SCRIPT]
    tool = [*TOOL, "--python", python, "-c", code]
    # Without --idle, py-spy sees no waits.
    spy = [str(Path(python).with_name("py-spy")), "record", "--idle", "-o", "spy.svg"]
    return {
        "plain": plain,
        "control": plain,
        "importdiag": tool,
        "no-native": [*tool, "--no-native", "--syscalls", "off"],
        "importtime": [python, "-X", "importtime", SCRIPT],
        "pyinstrument": [python, "-m", "pyinstrument", SCRIPT],
        "py-spy": [*spy, "--", *plain],
        "py-spy-native": [*spy, "--native", "--", *plain],
        "viztracer": [python, "-m", "viztracer", "--quiet", "-o", "viz.json", SCRIPT],
        "strace": ["strace", "-f", "-ttt", "-T", "-y", "-o", "strace.log", *plain],
    }


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """The import's time inside the target, and the command's from launch to answer."""
    usage = run(command, folder)
    took = re.search(r"^took (\S+)", usage.output, re.MULTILINE)
    if not took:
        sys.exit(f"{' '.join(command)} did not finish the import:\n{usage.output[-1000:]}")
    return float(took[1]), usage.seconds


def compare(module: str, observers: list[str], folder: Path, count: int) -> dict[str, object]:
    (folder / SCRIPT).write_text(code := TIMED_IMPORT.format(module=module))
    variants = {
        name: partial(timed, commands(code)[name], folder)
        for name in ("plain", "control", *observers)
    }
    rounds(variants, 1)  # Warms the caches.
    results = rounds(variants, count)
    plain_import, plain_whole = zip(*results.pop("plain"), strict=True)
    figures: dict[str, object] = {
        "rounds": count,
        "plain_import_ms": round(1000 * median(plain_import)),
        "plain_whole_ms": round(1000 * median(plain_whole)),
    }
    for name, pairs in results.items():
        inside, whole = zip(*pairs, strict=True)
        figures[name] = {
            "import": paired_ratio(inside, plain_import),
            "whole": paired_ratio(whole, plain_whole),
        }
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help="modules to import")
    parser.add_argument("--observers", nargs="+", default=USUAL, choices=list(commands(""))[2:])
    parser.add_argument("--rounds", type=int, help="default: 15 to 120, by the target")
    parser.add_argument("--output", type=Path, default=Path("overhead.json"))
    options = parser.parse_args()

    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        if MANY_MODULES in options.targets:
            write_package(Path(scratch), MANY_MODULES, 10_000)
        for module in options.targets:
            count = options.rounds or TARGETS.get(module, 60)
            figures[module] = compare(module, options.observers, Path(scratch), count)
            for name, value in figures[module].items():
                print(f"{module:<11}{name:<17}{value}", flush=True)
            options.output.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
