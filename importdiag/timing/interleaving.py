"""Runs what is to be compared in turn, so that the machine's drift falls on all sides alike."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")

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
