"""What importdiag and other observers cost a target. Prints as it goes, and writes JSON."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from interleaving import TOOL, paired_ratio, rounds, run, write_package

# The module, and how many times more rounds it needs than torch: quick imports are noisier.
TARGETS = {"torch": 1, "numpy": 2, "unittest": 3, "generated": 1}
TIMED_IMPORT = """
import time
start = time.perf_counter()
import {module}
print("took", time.perf_counter() - start)
"""


def rivals(script: str) -> dict[str, list[str]]:
    python, plain = sys.executable, [sys.executable, script]
    search = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    spy = [shutil.which("py-spy", path=search) or "py-spy", "record", "--idle", "-o", "spy.svg"]
    return {
        "-X importtime": [python, "-X", "importtime", script],
        "pyinstrument": [python, "-m", "pyinstrument", script],
        "py-spy": [*spy, "--", *plain],
        "py-spy --native": [*spy, "--native", "--", *plain],
        "viztracer": [python, "-m", "viztracer", "--quiet", "-o", "viz.json", script],
        "strace": ["strace", "-f", "-ttt", "-T", "-y", "-o", "strace.log", *plain],
    }


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """The import's time inside the target, and the whole command's."""
    usage = run(command, folder)
    took = re.search(r"^took (\S+)", usage.output, re.MULTILINE)
    if not took:
        sys.exit(f"{' '.join(command)} did not finish the import:\n{usage.output[-1000:]}")
    return float(took[1]), usage.seconds


def compare(commands: dict[str, list[str]], folder: Path, count: int) -> dict[str, object]:
    variants: dict[str, Callable[[], tuple[float, float]]] = {
        name: partial(timed, command, folder) for name, command in commands.items()
    }
    results = rounds(variants, count)
    plain_import, plain_whole = zip(*results.pop("plain"), strict=True)
    figures: dict[str, object] = {}
    for name, pairs in results.items():
        inside, whole = zip(*pairs, strict=True)
        added = median(ours - plain for ours, plain in zip(inside, plain_import, strict=True))
        figures[name] = {
            "rounds": count,
            "plain_import_ms": round(1000 * median(plain_import), 1),
            "added_ms": round(1000 * added, 1),
            "import": paired_ratio(inside, plain_import),
            "whole": paired_ratio(whole, plain_whole),
        }
        print(f"  {name:<16}{figures[name]}", flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS))
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--rival-rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=Path("overhead.json"))
    options = parser.parse_args()

    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_package(folder, "generated", 10_000)
        for module in options.targets:
            print(module, flush=True)
            code, scale = TIMED_IMPORT.format(module=module), TARGETS.get(module, 1)
            (folder / "target.py").write_text(code)
            plain = [sys.executable, "-c", code]
            tool = [*TOOL, "--python", sys.executable, "-c", code]
            timed(tool, folder)  # Warms the caches.
            portable = [*tool, "--no-native", "--syscalls", "off"]
            ours = {
                "plain": plain,
                "plain again": plain,
                "importdiag": tool,
                "--no-native": portable,
            }
            figures[module] = compare(ours, folder, scale * options.rounds)
            if options.rival_rounds:
                others = {"plain": plain, **rivals("target.py")}
                figures[module] |= compare(others, folder, options.rival_rounds)
    options.output.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
