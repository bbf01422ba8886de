"""Tells whether a command that could not be observed would run Python code."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence

from importdiag.model.paths import is_python_program

LAUNCHERS = ("env", "sh", "bash", "dash", "zsh")
ASKS_FOR_VERSION = ("--version", "-V", "-VV")


def runs_python(words: Sequence[str], folder: str | None) -> bool:
    if not words or (
        len(words) == 2 and words[1] in ASKS_FOR_VERSION and is_python_program(words[0])
    ):
        return False
    is_launcher = os.path.basename(words[0]) in LAUNCHERS
    programs = re.split(r"""[\s;&|()'"]+""", " ".join(words[1:])) if is_launcher else words[:1]
    return any(_is_python(program, folder) for program in programs if program)


def _is_python(program: str, folder: str | None) -> bool:
    # A try of one that is not installed starts nothing.
    path = shutil.which(
        os.path.join(folder or "", program) if os.path.dirname(program) else program
    )
    if not path or is_python_program(path):
        return bool(path)
    try:
        with open(path, "rb") as file:
            first = file.readline(256)
    except OSError:
        return False
    return first.startswith(b"#!") and b"python" in first
