"""How often `check --against` fails unchanged code, and how often it catches a regression.

It makes a git repository with a src layout, whose package does a fixed amount of computing on
import, and runs the real command on it. The regression is more of the same computing. With
--numpy it imports numpy first, whose threads compete with it, and the regression is a share of both
parts.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MODULES = 20
BODY = """\
def build(rounds):
    table = {{}}
    for number in range(rounds):
        table[number % 512] = str(number * number)
    return table


TABLE = build({rounds})
"""
BUDGET = '[[tool.importdiag.budgets]]\nmodule = "subject"\nmax_regression = "{allowance:g}%"\n'
CPU_TIME = "import time; start = time.thread_time(); import {}; print(time.thread_time() - start)"


def write_package(project: Path, rounds: int, modules: int, has_numpy: bool = False) -> None:
    package = project / "src" / "subject"
    package.mkdir(parents=True, exist_ok=True)
    names = [f"part{number}" for number in range(modules)]
    for name in names:
        (package / f"{name}.py").write_text(BODY.format(rounds=rounds))
    first = "import numpy\n" if has_numpy else ""
    (package / "__init__.py").write_text(f"{first}from . import {', '.join(names)}\n")


def import_ms(project: Path, module: str = "subject") -> float:
    command = [sys.executable, "-B", "-c", CPU_TIME.format(module)]
    runs = (subprocess.check_output(command, cwd=project / "src") for _ in range(7))
    return 1000 * statistics.median(map(float, runs))


def calibrated_rounds(project: Path, wanted_ms: float) -> int:
    rounds = 20_000
    for _ in range(2):
        write_package(project, rounds, MODULES)
        rounds = round(rounds * wanted_ms / import_ms(project))
    return rounds


def make_project(project: Path, rounds: int, change: int, options: argparse.Namespace) -> None:
    write_package(project, rounds, MODULES)
    whole = 1 + import_ms(project, "numpy") / import_ms(project) if options.numpy else 1
    write_package(project, rounds, MODULES, options.numpy)
    (project / "pyproject.toml").write_text(BUDGET.format(allowance=options.allowance))
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Base"]):
        subprocess.run([*git, *words], cwd=project, check=True)
    extra_modules = round(MODULES * whole * change / 100)
    write_package(project, rounds, MODULES + extra_modules, options.numpy)


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    # Each ends by itself if this process is killed.
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    burners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(count)]
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()


def check_once(project: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "importdiag", "check", "--python", sys.executable]
    start = time.monotonic()
    done = subprocess.run(
        [*command, "--against", "HEAD", "--json", "-"],
        cwd=project,
        env={**os.environ, "PYTHONPATH": str(project / "src"), "GITHUB_ACTIONS": ""},
        capture_output=True,
        text=True,
    )
    if not done.stdout:
        sys.exit(f"check exited with {done.returncode}:\n{done.stderr}")
    (rule,) = json.loads(done.stdout)["budgets"][0]["rules"]
    return {
        "verdict": rule["verdict"],
        "seconds": round(time.monotonic() - start, 2),
        "change": rule["measured"],
        "baseline_ms": rule["baseline_ms"],
        "runs_ms": rule["runs_ms"],
    }


def summarise(checks: list[dict[str, Any]]) -> dict[str, Any]:
    seconds = [check["seconds"] for check in checks]
    return {
        "verdicts": dict(Counter(check["verdict"] for check in checks)),
        "median_seconds": round(statistics.median(seconds), 2),
        "longest_seconds": max(seconds),
        "median_pairs": statistics.median(len(check["runs_ms"]) for check in checks),
        "median_change": round(statistics.median(check["change"] for check in checks), 4),
        "median_baseline_ms": round(
            statistics.median(ms for check in checks for ms in check["baseline_ms"]), 1
        ),
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--checks", type=int, default=100, help="for each condition and change")
    add("--conditions", nargs="+", choices=("idle", "loaded"), default=["idle", "loaded"])
    add("--changes", nargs="+", type=int, choices=range(0, 105, 5), default=[0, 25], metavar="PCT")
    add("--import-ms", type=float, default=100)
    add("--numpy", action="store_true", help="import numpy too")
    add("--allowance", type=float, default=10, metavar="PCT")
    add("--burners", type=int, default=os.cpu_count(), help="busy processes when loaded")
    add("--jobs", type=int, default=1, help="checks at once; with more, no run is really idle")
    add("--json", type=Path, metavar="FILE", help="rewritten after every check")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    results: dict[str, Any] = {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpus": os.cpu_count(),
        "options": {name: value for name, value in vars(options).items() if name != "json"},
        "cases": {},
    }
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        rounds = calibrated_rounds(Path(folder, "calibration"), options.import_ms)
        projects = {change: Path(folder, f"plus{change}") for change in options.changes}
        for change, project in projects.items():
            make_project(project, rounds, change, options)
        for condition in options.conditions:
            with busy_processes(options.burners if condition == "loaded" else 0):
                for change, project in projects.items():
                    name, checks = f"{condition} +{change}%", []
                    for check in pool.map(check_once, [project] * options.checks):
                        checks.append(check)
                        print(
                            f"{name} #{len(checks)}: {check['verdict']}, {check['change']:+.1%}, "
                            f"{len(check['runs_ms'])} pairs, {check['seconds']} s",
                            flush=True,
                        )
                        results["cases"][name] = {"summary": summarise(checks), "checks": checks}
                        if options.json:
                            options.json.write_text(json.dumps(results) + "\n")
    for name, case in results["cases"].items():
        print(name, json.dumps(case["summary"]))


if __name__ == "__main__":
    main()
