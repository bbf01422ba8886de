"""Checks that each cheap form in the table of slow calls gives the same value, and is quicker."""

from __future__ import annotations

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from interleaving import paired_ratio, rounds, run

from importdiag.analysis.advice.slow_calls import SlowCall, slow_calls

# The expression runs in a function, as some of them look at their caller.
PROGRAM = """
import json, time, warnings
warnings.simplefilter("ignore")
{setup}
def work(): return {expression}
values, start = [], time.perf_counter()
for _ in range({repeats}): values.append(work())
print(json.dumps([time.perf_counter() - start, repr(values[0])]))
"""
REPEATS = 5
LEAST_RATIO = 1.5


class Outcome(NamedTuple):
    seconds: float
    value: str


def timed(call: SlowCall, expression: str) -> Outcome:
    repeats = 1 if call.is_once_per_process else REPEATS
    program = PROGRAM.format(setup=call.setup, expression=expression, repeats=repeats)
    output = run([sys.executable, "-c", program]).output
    if not output.startswith("["):
        sys.exit(f"{call.name} cannot be run:\n{output}")
    seconds, value = json.loads(output)
    return Outcome(seconds / repeats, value)


def compare(call: SlowCall, count: int) -> dict[str, float | bool]:
    forms = {"slow": partial(timed, call, call.slow), "cheap": partial(timed, call, call.cheap)}
    outcomes = rounds(forms, count)
    slow, cheap = ([outcome.seconds for outcome in outcomes[form]] for form in forms)
    ratio = paired_ratio(slow, cheap)
    is_same = outcomes["slow"][0].value == outcomes["cheap"][0].value
    holds = is_same and ratio["low"] >= LEAST_RATIO
    return {"slow_ms": round(1000 * median(slow), 3), **ratio, "is_same": is_same, "holds": holds}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--output", type=Path, help="also write the figures there, as JSON")
    options = parser.parse_args()
    results = {}
    for call in slow_calls():
        results[call.name] = compare(call, options.rounds)
        print(f"{call.name:34}{results[call.name]}", flush=True)
    if options.output:
        options.output.write_text(json.dumps(results, indent=1) + "\n")
    return 0 if all(result["holds"] for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
