"""Times commands in turn, so that the machine's drift falls on all of them alike."""

from __future__ import annotations

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

from importdiag.timing.interleaving import run_round

T = TypeVar("T")
TOOL = [str(Path(sys.executable).with_name("importdiag"))]
# A user's installation has its bytecode.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
}


class Usage(NamedTuple):
    seconds: float
    output: str


def run(command: Sequence[str | Path], folder: Path | None = None) -> Usage:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    return Usage(time.perf_counter() - start, done.stdout + done.stderr)


def tool_peak_mb(
    arguments: Sequence[str | Path], folder: Path | None = None
) -> tuple[float, Usage]:
    """The tool's own peak. The kernel's figure for a child would include the target's."""
    code = (
        "import re; from importdiag.cli.main import main; main();"
        "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    usage = run([sys.executable, "-c", code, *arguments], folder)
    return int(usage.output.split()[-1]) / 1024, usage


def rounds(variants: Mapping[str, Callable[[], T]], count: int) -> dict[str, list[T]]:
    """Each round runs every variant once, in a new order."""
    results = [run_round(variants) for _ in range(count)]
    return {name: [result[name] for result in results] for name in variants}


def paired_ratio(values: Sequence[float], baseline: Sequence[float]) -> dict[str, float]:
    """The median of the rounds' ratios, with a 90% bootstrap interval."""
    ratios = [value / base for value, base in zip(values, baseline, strict=True)]
    resampler = random.Random(0)
    medians = sorted(median(resampler.choices(ratios, k=len(ratios))) for _ in range(1000))
    figures = {"ratio": median(ratios), "low": medians[50], "high": medians[949]}
    return {name: round(value, 3) for name, value in figures.items()}


def write_package(folder: Path, name: str, modules: int) -> None:
    """Subpackages of a hundred one-line modules."""
    groups = [f"g{number}" for number in range(modules // 100)]
    for group in groups:
        (folder / name / group).mkdir(parents=True)
        members = [f"m{number}" for number in range(99)]
        for member in members:
            (folder / name / group / f"{member}.py").write_text("VALUE = 1\n")
        (folder / name / group / "__init__.py").write_text(f"from . import {', '.join(members)}\n")
    (folder / name / "__init__.py").write_text(f"from . import {', '.join(groups)}\n")
    run([sys.executable, "-m", "compileall", "-q", name], folder)
