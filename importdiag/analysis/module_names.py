"""Tells which module a source file is, and whether it is part of the standard library."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from importdiag.model.recording import FindSpan, ProcessRecording

STANDARD = re.compile(
    r"<frozen (.+)>|.*(?:/lib(?:64)?/python3\.\d+t?|/Lib)/(?!site-packages|dist-packages)(.+)"
)


@lru_cache(maxsize=4096)
def standard_module(file: str) -> str | None:
    match = STANDARD.fullmatch(file.replace("\\", "/"))
    return _dotted(match[1] or match[2]) if match else None


def _dotted(relative: str) -> str:
    return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class ModuleNames:
    def __init__(self, process: ProcessRecording) -> None:
        finds = [span for span in process.spans if isinstance(span, FindSpan)]
        self._names = {span.origin: span.name for span in finds}
        self._command = {os.path.basename(word) for word in process.command}

    def of(self, file: str) -> str:
        if file not in self._names:
            self._names[file] = standard_module(file) or self._guess(file.replace("\\", "/"))
        return self._names[file]

    def _guess(self, path: str) -> str:
        """For a file that no finder gave: the program itself, or one that was loaded by hand."""
        name = path.rpartition("/")[2]
        if installed := re.split(r"/(?:site|dist)-packages/", path)[1:]:
            return _dotted(installed[-1])
        return "__main__" if name in self._command or name.startswith("<") else _dotted(name)
