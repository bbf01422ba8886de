"""Scripts depend on these."""

DONE = 0
BUDGET_BROKEN = 1
WRONG_USAGE = 2
TARGET_FAILED = 3
OWN_FAULT = 4
CANNOT_MEASURE_COMMIT = 125
INTERRUPTED = 130


def for_status(status: str) -> int:
    return {"ok": DONE, "interrupted": INTERRUPTED}.get(status, TARGET_FAILED)
