"""importdiag's own time and memory, on inputs from tiny to huge. Writes JSON."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from interleaving import TOOL, paired_ratio, rounds, run, tool_peak_mb, write_package

import importdiag
from importdiag.capture.watch.strace_output import parse_strace

Figures = dict[str, object]


def start_up(folder: Path) -> Figures:
    timed_import = (
        "import time; t = time.perf_counter(); import importdiag; print(time.perf_counter() - t)"
    )
    results = rounds(
        {
            "help_ms": lambda: run([*TOOL, "--help"]).seconds,
            "bare_interpreter_ms": lambda: run([sys.executable, "-c", "pass"]).seconds,
            "import_ms": lambda: float(run([sys.executable, "-c", timed_import]).output),
        },
        21,
    )
    spans = timeit.repeat(
        "with span('x'): pass", globals={"span": importdiag.span}, number=10**5, repeat=21
    )
    return {name: round(1000 * median(times), 2) for name, times in results.items()} | {
        "span_ns": round(1e4 * median(spans))
    }


def torch_memory(folder: Path) -> Figures:
    return {"peak_mb": round(tool_peak_mb(["--json", folder / "torch.json", "torch"])[0])}


def many_modules(folder: Path) -> Figures:
    for count in (1000, 10_000):
        write_package(folder, f"has{count}", count)
    results = rounds(
        {name: partial(tool_peak_mb, [name], folder) for name in ("has1000", "has10000")}, 3
    )
    (few_mb, few_s), (many_mb, many_s) = (
        (median(mb for mb, _ in runs), median(usage.seconds for _, usage in runs))
        for runs in results.values()
    )
    return {
        "time_ratio": round(many_s / few_s, 1),
        "memory_ratio": round(many_mb / few_mb, 1),
        "peak_mb": round(many_mb),
    }


def million_entry_walk(folder: Path) -> Figures:
    for number in range(20_000):
        leaf = folder / "tree" / str(number // 100) / str(number)
        leaf.mkdir(parents=True)
        (leaf / "0").touch()
        for index in range(1, 49):
            os.link(f"{leaf}/0", f"{leaf}/{index}")
    code = "import os; sum(len(files) for _, _, files in os.walk('tree'))"
    peak, _ = tool_peak_mb(["--json", "walk.json", "-c", code], folder)
    finding = importdiag.load(folder / "walk.json").findings[0]
    return {"kind": finding.kind, "entries": finding.count, "peak_mb": round(peak)}


def strace_parser(folder: Path) -> Figures:
    log = folder / "strace.log"
    run(
        [
            "strace",
            "-f",
            "-ttt",
            "-T",
            "-y",
            "-o",
            log,
            sys.executable,
            "-c",
            "import numpy, asyncio",
        ]
    )
    lines = log.read_text().splitlines(keepends=True) * 20
    rates = []
    for _ in range(5):
        start = time.perf_counter()
        calls = sum(1 for _ in parse_strace(lines))
        rates.append(len(lines) / (time.perf_counter() - start))
    return {"lines": len(lines), "calls": calls, "lines_per_second": round(median(rates))}


def redaction(folder: Path) -> Figures:
    write_package(folder, "many", 10_000)
    figures: Figures = {}
    for module in ("torch", "many"):
        run([*TOOL, "--json", "saved.json", module], folder)
        show = [*TOOL, "show", "saved.json"]
        commands = {"plain": show, "redacted": [*show, "--redact"]}
        results = rounds({name: partial(run, each, folder) for name, each in commands.items()}, 15)
        seconds = {name: [usage.seconds for usage in runs] for name, runs in results.items()}
        figures[module] = paired_ratio(seconds["redacted"], seconds["plain"])
    return figures


def thousand_reports(folder: Path) -> Figures:
    run([*TOOL, "--json", folder / "torch.json", "torch"])
    document = json.loads((folder / "torch.json").read_text())
    document.pop("rank")
    rest = json.dumps(document)[1:]
    (folder / "job").mkdir()
    for rank in range(1000):
        (folder / "job" / f"{rank}.json").write_text(f'{{"rank": {rank}, {rest}')
    peak, usage = tool_peak_mb(["show", folder / "job"])
    return {
        "says": usage.output.splitlines()[0],
        "seconds": round(usage.seconds, 1),
        "peak_mb": round(peak),
    }


BENCHMARKS: list[Callable[[Path], Figures]] = [
    start_up, torch_memory, many_modules, million_entry_walk, strace_parser, redaction,
    thousand_reports,
]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--output", type=Path, default=Path("scale.json"))
    options = parser.parse_args()
    figures = {}
    for benchmark in BENCHMARKS:
        if not options.names or benchmark.__name__ in options.names:
            with tempfile.TemporaryDirectory() as scratch:
                figures[benchmark.__name__] = benchmark(Path(scratch))
            print(benchmark.__name__, figures[benchmark.__name__], flush=True)
    options.output.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
