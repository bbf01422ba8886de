"""Tells which module a source file is, and whether it is part of the standard library."""

from __future__ import annotations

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

    def of(self, file: str) -> str:
        """A file that no finder gave, and that is not installed, is the program's own."""
        if file not in self._names:
            path = file.replace("\\", "/")
            installed = re.split(r"/(?:site|dist)-packages/", path)[1:]
            self._names[file] = standard_module(file) or (
                _dotted(installed[-1]) if installed else "__main__"
            )
        return self._names[file]
