"""How far `importdiag whatif` can be trusted. Run it on an idle machine.

planted  Is a deferral's saving within 15% of the time that the module measured for itself?
no-op    Is a variable that nothing reads ever said to help?
real     Does the best suggestion for a package, pasted, save as much in a plain script?
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

Result = dict[str, Any]

TOLERANCE, LEAST_REAL_SHARE = 0.15, 0.10
PLANTED = """import time
began = time.perf_counter()
{work}
took_ms = 1000 * (time.perf_counter() - began)
"""
WORK = {
    "sleep": "time.sleep({seconds})",
    "cpu": "while time.perf_counter() < began + {seconds}: pass",
}


def whatif(folder: Path, python: str, budget: float, *words: str) -> list[Result]:
    options = ["--json", "-", "--python", python, "--budget", str(budget)]
    command = [sys.executable, "-m", "importdiag", "whatif", *options, *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    experiments: list[Result] = json.loads(done.stdout)["experiments"]
    return experiments


def planted(folder: Path, kind: str, ms: int) -> Result:
    (folder / "heavy.py").write_text(PLANTED.format(work=WORK[kind].format(seconds=ms / 1000)))
    (folder / "app.py").write_text("import heavy\n\ndef use():\n    return heavy.began\n")
    (found,) = (
        each
        for each in whatif(folder, sys.executable, 60, "app")
        if "heavy" in each["change"] and not each["combined"]
    )
    asking = [sys.executable, "-c", "import heavy; print(heavy.took_ms)"]
    truth = median(float(subprocess.check_output(asking, cwd=folder)) for _ in range(7))
    error = (found["saved_ms"] or 0) / truth - 1
    return {
        "case": f"planted {kind}",
        "passed": found["verdict"] == "helps" and abs(error) <= TOLERANCE,
        "planted_ms": round(truth, 1),
        "saved_ms": found["saved_ms"],
        "error": round(error, 3),
    }


def no_op(folder: Path, tries: int) -> Result:
    verdicts: Counter[str] = Counter()
    for _ in range(tries):
        (found,) = whatif(folder, sys.executable, 20, "--only", "--env", "UNREAD=1", "json")
        verdicts[found["verdict"]] += 1
        print(found["verdict"][0], end="", flush=True)
    print()
    return {"case": "no-op", "passed": not verdicts["helps"], "verdicts": dict(verdicts)}


def real(folder: Path, python: str, module: str, budget: float, pairs: int) -> Result:
    experiments = whatif(folder, python, budget, module)
    helping = [each for each in experiments if each["verdict"] == "helps" and not each["combined"]]
    if not helping:
        return {"case": module, "passed": False, "experiments": experiments}
    best = max(helping, key=lambda each: each["saved_ms"])
    result = {key: best[key] for key in ("change", "saved_ms", "low_ms", "high_ms", "baseline_ms")}
    share = best["saved_ms"] / best["baseline_ms"]
    commands = pasted(folder, python, module, best["apply"])
    saved_ms, plain_ms = compare(folder, *commands, pairs) if commands else (0, 1)
    return {
        "case": module,
        "passed": min(share, saved_ms / plain_ms) >= LEAST_REAL_SHARE,
        **result,
        "share": round(share, 3),
        "pasted_saved_ms": round(saved_ms, 1) if commands else None,
        "pasted_share": round(saved_ms / plain_ms, 3) if commands else None,
        "pasted_within_interval": best["low_ms"] <= saved_ms <= best["high_ms"],
        "experiments": experiments,
    }


def pasted(folder: Path, python: str, module: str, text: str) -> tuple[list[str], list[str]] | None:
    """The commands without and with the text. None if pasting would change the environment."""
    (folder / "plain_script.py").write_text(f"import {module}\n")
    plain = [python, "plain_script.py"]
    if text.startswith("import "):
        (folder / "pasted_script.py").write_text(text)
        return plain, [python, "pasted_script.py"]
    if text.startswith(("export ", "unset ")):
        before, after = (["sh", "-c", f'{each}\nexec "$@"', "sh", *plain] for each in ("", text))
        return before, after
    if not (command := re.match(r"git -C (\S+/site-packages) apply", text)):
        return None
    home, files = Path(command[1]), re.findall(r"^\+\+\+ b/(.*)", text, re.MULTILINE)
    # Copies are patched, and found first. Their bytecode stays valid, as file times are kept.
    for side in ("before", "after"):
        for package in {file.partition("/")[0] for file in files}:
            shutil.copytree(home / package, folder / side / package)
            for libraries in home.glob(f"{package}.libs"):
                (folder / side / libraries.name).symlink_to(libraries)
    subprocess.run(["sh", "-ec", text.replace(str(home), "after", 1)], check=True, cwd=folder)
    subprocess.run([python, "-m", "compileall", "-q", *files], check=True, cwd=folder / "after")
    before, after = (["env", f"PYTHONPATH={folder / side}", *plain] for side in ("before", "after"))
    return before, after


def compare(folder: Path, before: list[str], after: list[str], pairs: int) -> tuple[float, float]:
    """The median saving and the median time before, with none of importdiag's code."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    times: tuple[list[float], list[float]] = [], []
    for pair in range(pairs):
        for side in (pair % 2, 1 - pair % 2):
            began = time.perf_counter()
            subprocess.run((before, after)[side], cwd=folder, env=environment, check=True)
            times[side].append(1000 * (time.perf_counter() - began))
    return median(old - new for old, new in zip(*times, strict=True)), median(times[0])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--planted", type=int, nargs="*", default=[100, 300], metavar="MS")
    parser.add_argument("--no-op", type=int, default=50, metavar="TRIES")
    parser.add_argument("--real", nargs="*", default=[], metavar="MODULE")
    parser.add_argument("--python", default=sys.executable, help="has the real packages")
    parser.add_argument("--budget", type=float, default=120, help="seconds for each of them")
    parser.add_argument("--pairs", type=int, default=7, help="runs of each plain script")
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    python = os.path.abspath(shutil.which(options.python) or options.python)

    cases: list[tuple[Any, ...]] = [(planted, kind, ms) for ms in options.planted for kind in WORK]
    cases += [(no_op, options.no_op)] if options.no_op else []
    cases += [(real, python, module, options.budget, options.pairs) for module in options.real]
    results = []
    for case, *arguments in cases:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            result = case(Path(folder), *arguments)
        results.append(result | {"seconds": round(time.monotonic() - began, 1)})
        print(*(f"{k}={v}" for k, v in results[-1].items() if k != "experiments"), flush=True)
        if options.json:
            options.json.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if all(result["passed"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
