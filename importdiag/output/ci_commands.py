"""Keeps a CI system from taking a target's text for a command, in the log or in a file shown there.

GitHub Actions acts on a line that begins with `::`, and on `##[` anywhere in a line. Azure
Pipelines and TeamCity act on `##vso[` and `##teamcity[`. Each is undone by escaping one sign.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

# The sign to escape is the last of a match. A runner skips marks of no width, as it does spaces.
COMMAND = r"(?m)##\w{0,20}\[|^(?:[^\S\n]|[\u200b-\u200f\u2060\ufeff])*:(?=:)"


def signs_in(text: str) -> Iterator[int]:
    """The position of each sign that must be escaped."""
    if "##" in text or "::" in text:
        yield from (match.end() - 1 for match in re.finditer(COMMAND, text))


def _escaped(text: str, form: str) -> str:
    pieces, done = [], 0
    for at in signs_in(text):
        pieces += [text[done:at], form.format(sign=text[at], code=ord(text[at]))]
        done = at + 1
    return "".join([*pieces, text[done:]])


def inert_text(text: str) -> str:
    """For whole lines, so after any wrapping. It suits Markdown too."""
    return _escaped(text, "\\{sign}")


def inert_json(text: str) -> str:
    """Whoever parses it gets the same values."""
    return _escaped(text, "\\u{code:04x}")


def inert_markup(text: str) -> str:
    """For XML and HTML, which also read the same afterwards."""
    return _escaped(text, "&#{code};")
