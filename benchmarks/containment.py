"""What each protection adds to a contained run, and takes to set up. Run it on an idle machine."""

from __future__ import annotations

import argparse
import json
import math
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from interleaving import ENVIRONMENT, paired_ratio, rounds

from importdiag.capture.launch.scratch import scratch_folder
from importdiag.capture.launch.signals import CaughtSignals
from importdiag.containment import protections
from importdiag.containment.sandbox import Containment, Sandbox
from importdiag.model.target import Settings
from importdiag.timing.timed_run import time_run

# The rounds for each module.
TARGETS = {"json": 60, "sympy": 25, "torch": 12}
PROTECTIONS = ("OVERLAY", "SHADOW", "SHADOW_WITH_READS", "LANDLOCK", "AUDIT_HOOK")


def timed(module: str, sandbox: Sandbox | None, log: Path) -> tuple[float, float]:
    """In milliseconds: the run, and what went on around it."""
    command, began = [sys.executable, "-c", f"import {module}"], time.perf_counter()
    settings = Settings(sandbox=sandbox)
    timing = time_run(command, ENVIRONMENT, settings, log, math.inf, CaughtSignals())
    if timing.error:
        sys.exit(timing.error)
    return timing.ms, 1000 * (time.perf_counter() - began) - timing.ms


def compare(module: str, count: int, folder: Path) -> dict[str, object]:
    sandboxes: dict[str, Sandbox | None] = {"plain": None, "control": None}
    for name in PROTECTIONS:
        protection = getattr(protections, name)
        if name == "AUDIT_HOOK" or not protections.why_unavailable(protection):
            sandboxes[name] = Containment(folder, protection).sandbox(is_unchanged=True)
    variants = {name: partial(timed, module, it, folder / "log") for name, it in sandboxes.items()}
    rounds(variants, 1)  # Warms the caches.
    results = rounds(variants, count)
    plain = [ms for ms, _ in results.pop("plain")]
    figures: dict[str, object] = {"rounds": count, "plain_ms": round(median(plain))}
    for name, pairs in results.items():
        inside, around = zip(*pairs, strict=True)
        figures[name] = {**paired_ratio(inside, plain), "around_ms": round(median(around))}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help="modules to import")
    parser.add_argument("--output", type=Path, default=Path("containment.json"))
    options = parser.parse_args()
    figures = {}
    with scratch_folder() as folder:
        for module in options.targets:
            figures[module] = compare(module, TARGETS.get(module, 40), folder)
            for name, value in figures[module].items():
                print(f"{module:<8}{name:<19}{value}", flush=True)
    options.output.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
