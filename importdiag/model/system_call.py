"""A traced system call, and the escapes that strace writes its strings with."""

from __future__ import annotations

import re
from typing import NamedTuple

ESCAPE = re.compile(rb"\\(?:([0-3]?[0-7]{1,2})|x([0-9a-f]{2})|(.))")
ESCAPED_TEXT = re.compile(r"\\\\|(?:\\[23][0-7]{2}|\\x(?!22|5c)[2-9a-f][0-9a-f])+")
# "?" is a sampled call whose number could not be read.
MAY_LIST_A_FOLDER = ("getdents", "getdents64", "?")


class SystemCall(NamedTuple):
    """One call, as strace printed it. What the log's options left out is None."""

    thread: int | None
    # Seconds, on whatever clock the log uses.
    time: float | None
    name: str
    arguments: str
    result: str
    error: str | None
    duration: float | None
    instruction: int | None = None


def unescape(text: str) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        if match[3]:
            return {b"n": b"\n", b"t": b"\t", b"r": b"\r"}.get(match[3], match[3])
        return bytes([int(match[1], 8) if match[1] else int(match[2], 16)])

    if "\\" not in text:
        return text
    return ESCAPE.sub(byte, text.encode("utf-8", "replace")).decode("utf-8", "surrogateescape")


def readable(text: str) -> str:
    """Unescapes letters, so that a name can be read and masked. Quoting stays as it is."""

    def letters(match: re.Match[str]) -> str:
        plain = unescape(match[0])
        if plain == "\\":
            return match[0]
        return "".join(each if each.isprintable() else "?" for each in plain)

    return ESCAPED_TEXT.sub(letters, text)
