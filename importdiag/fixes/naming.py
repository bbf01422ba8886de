"""Names for what an edit adds to a file."""

from __future__ import annotations

import re


def unused_name(wanted: str, text: str) -> str:
    """It occurs nowhere in the text, so it can neither shadow a name nor be shadowed."""
    while re.search(rf"\b{wanted}\b", text):
        wanted += "_"
    return wanted
