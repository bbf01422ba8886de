"""Quantities as a person would say them."""

from __future__ import annotations

# Less memory than this is not worth a word on a screen.
NOTABLE_MB = 10


def duration(ms: float) -> str:
    if abs(ms) >= 59_950:
        minutes, seconds = divmod(round(abs(ms) / 1000), 60)
        return f"{'-' if ms < 0 else ''}{minutes}m {seconds:02}s"
    if abs(ms) >= 999.5:
        return f"{ms / 1000:.2f} s" if abs(ms) < 9995 else f"{ms / 1000:.1f} s"
    return f"{ms:.0f} ms" if abs(ms) >= 9.95 else f"{ms:.1f} ms"


def whole_duration(whole: float) -> str:
    """A whole of no length is a log without times."""
    return duration(whole) if whole > 0 else "time unknown"


def duration_within(part: float, whole: float) -> str:
    return duration(part) if whole > 0 else "?"


def megabytes(mb: float) -> str:
    if abs(mb) >= 999.5:
        return f"{mb / 1024:.1f} GB"
    return f"{mb:.0f} MB" if abs(mb) >= 9.95 else f"{round(mb, 1) + 0:.1f} MB"


def to_mb(size: float) -> float:
    """From bytes, to about a page. A megabyte is 2**20 bytes, as in `top` and `ps`."""
    return round(size / 2**20, 3)


def share(part: float, whole: float) -> str:
    if whole <= 0:
        return "?"
    percent = 100 * part / whole
    return "<1%" if 0 < percent < 0.5 else f"{percent:.0f}%"


def counted(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def roughly(number: int) -> int:
    """Down to two digits, for an estimate."""
    return number - number % int(10 ** max(0, len(str(number)) - 2))


def shortened(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"
