"""Times the target with its kit and without, in interleaved pairs."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from statistics import median

from importdiag.capture.launch import page_cache
from importdiag.kit.result import Proof, Verdict
from importdiag.timing.interleaving import run_pair, wants_another_pair
from importdiag.timing.paired import Interval, interval_of_few, median_interval
from importdiag.whatif.runs import Runs, Stopped
from importdiag.whatif.variant import Variant

# A change of less than this share is not worth a kit, nor a warning against one.
NEGLIGIBLE = 0.05


def prove(
    runs: Runs, with_kit: Variant, evicted: Collection[str], tell: Callable[[str], None]
) -> Proof | None:
    """The `evicted` files leave memory before each run. None if not one pair was completed."""

    def timed(variant: Variant) -> float:
        page_cache.evict(set(evicted))
        timing = runs.run(variant.run)
        if timing.status != "ok":
            side = "with" if variant is with_kit else "without"
            runs.report.notes.append(f"A timed run {side} the kit failed: {timing.error}.")
            runs.report.status = timing.status
            raise Stopped
        return timing.ms

    pairs: list[tuple[float, float]] = []
    began = time.monotonic()
    with suppress(Stopped):
        while wants_another_pair(
            len(pairs), lambda: _verdict(_change(pairs)) != "inconclusive", time.monotonic() - began
        ):
            if runs.left_s() < 0:
                runs.budget.has_run_out = True
                break
            tell(f"timing pair {len(pairs) + 1}")
            pairs.append(run_pair(partial(timed, runs.plain), partial(timed, with_kit)))
    if not pairs:
        return None
    change = _change(pairs)
    before, after = (round(median(side), 1) for side in zip(*pairs, strict=True))
    low, high = (
        round(1 + it, 3) if math.isfinite(it) else None for it in (change.low, change.high)
    )
    ratio = round(1 + change.estimate, 3)
    return Proof(_verdict(change), before, after, ratio, low, high, len(pairs), bool(evicted))


def _change(pairs: list[tuple[float, float]]) -> Interval:
    changes = [after / before - 1 for before, after in pairs]
    change = median_interval(changes)
    return change if change.is_bounded or len(changes) < 2 else interval_of_few(changes)


def _verdict(change: Interval) -> Verdict:
    if change.excludes_zero and abs(change.estimate) >= NEGLIGIBLE:
        return "helps" if change.estimate < 0 else "hurts"
    is_small = change.low > -2 * NEGLIGIBLE and change.high < 2 * NEGLIGIBLE
    return "no-effect" if is_small or change.excludes_zero else "inconclusive"
