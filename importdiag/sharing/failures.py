"""Masks what a target said as it failed: an exception's message, or its last line of output."""

from __future__ import annotations

import re

from importdiag.sharing.secret_patterns import MASK
from importdiag.timing.timed_run import TRACEBACKS_LAST_LINE

# Messages that the interpreter or the loader wrote, which say what is missing.
LOADER_MESSAGE = re.compile(
    r"No module named '[\w.]+'|cannot import name '\w+' from '[\w.]+'"
    r"|\S+\.so(?:\.\d+)*: "
    r"(?:cannot open shared object file|undefined symbol: \w+|version `[\w.]+' not found)"
)
# `Timing.error` is the last line and then this, and our sentences have it after a colon.
ENDING = re.compile(r" \((?:exit code|ended by signal) \d+\)")
LEAD = re.compile(r"(?s).*?(?:timed run|failed|unchanged code): |[^:]*: |")


def masked_message(message: str) -> str:
    known = LOADER_MESSAGE.search(message[:2000])
    return known[0] if known else message and MASK


def without_last_words(sentence: str) -> str:
    """Of the last line that a plain run wrote, only the exception's class is kept."""
    if not (endings := list(ENDING.finditer(sentence))):
        return sentence
    said, rest = sentence[: endings[-1].start()], sentence[endings[-1].start() :]
    words = LEAD.sub("", said, count=1)
    raised = match[0] if (match := TRACEBACKS_LAST_LINE.match(words)) else ""
    return f"{said.removesuffix(words)}{raised}{masked_message(words.removeprefix(raised))}{rest}"
