"""Reads and parses a source file. One that is unreadable counts as empty."""

from __future__ import annotations

import ast
import re
import warnings
from importlib.util import decode_source

LAZY_KEYWORD = re.compile(r"^([ \t]*)lazy (?=import |from )", re.MULTILINE)


def parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The target's Python may be newer than ours.
            return ast.parse(LAZY_KEYWORD.sub(r"\1", text) if "lazy " in text else text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def read_source(file: str) -> str:
    try:
        with open(file, "rb", 0) as stream:
            return decode_source(stream.read())
    except (OSError, SyntaxError, ValueError):
        return ""
