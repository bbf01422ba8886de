"""Runs what is to be compared in turn, so that the machine's drift falls on all sides alike."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from typing import TypeVar

from importdiag.timing.paired import fewest_pairs

T = TypeVar("T")

MOST_PAIRS = 20
# No pair is begun after the first of these once there are enough to judge by, or after the second.
USUAL_S, LONGEST_S = 20, 120

# Not the shared generator, which a project's tests may have seeded.
_chance = random.Random()


def run_round(sides: Mapping[str, Callable[[], T]]) -> dict[str, T]:
    """Runs each side once. The order is random, so that none gains from going second.

    If a side raises, the round gives nothing: half a pair cannot be compared.
    """
    return {name: sides[name]() for name in _chance.sample(list(sides), len(sides))}


def run_pair(before: Callable[[], T], after: Callable[[], T]) -> tuple[T, T]:
    results = run_round({"before": before, "after": after})
    return results["before"], results["after"]


def wants_another_pair(count: int, is_settled: Callable[[], bool], spent_s: float) -> bool:
    if count < fewest_pairs():
        return spent_s < LONGEST_S
    return not is_settled() and count < MOST_PAIRS and spent_s < USUAL_S
