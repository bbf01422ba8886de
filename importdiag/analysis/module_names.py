"""Tells which module a source file is, and whether it is part of the standard library."""

from __future__ import annotations

import re
from functools import lru_cache

from importdiag.model.paths import basename, below_site_packages, below_standard_library
from importdiag.model.recording import FindSpan, ImportSpan, ProcessRecording

FROZEN = re.compile(r"<frozen (.+)>")
NOTEBOOK_CELL = re.compile(r"/ipykernel_\d+/\d+\.py$")


@lru_cache(maxsize=4096)
def standard_module(file: str) -> str | None:
    frozen = FROZEN.fullmatch(file)
    relative = frozen[1] if frozen else below_standard_library(file)
    return _dotted(relative.replace("\\", "/")) if relative else None


def _dotted(relative: str) -> str:
    return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class ModuleNames:
    def __init__(self, process: ProcessRecording) -> None:
        found = (span for span in process.spans if isinstance(span, FindSpan | ImportSpan))
        self._names = {span.origin: span.name for span in found}
        self._may_be_frozen = process.late_python is not None
        self._command = {basename(word) for word in process.command}

    def of(self, file: str) -> str:
        if file not in self._names:
            self._names[file] = standard_module(file) or self._guess(file.replace("\\", "/"))
        return self._names[file]

    def _guess(self, path: str) -> str:
        """For a file that was not imported: the program itself, or one that was run by exec."""
        name = path.rpartition("/")[2]
        if installed := below_site_packages(path):
            return _dotted(installed)
        is_the_program = name in self._command or name.startswith("<") or NOTEBOOK_CELL.search(path)
        # A frozen program's files are named from the top of their package.
        is_frozen = self._may_be_frozen and not path.startswith("/")
        return "__main__" if is_the_program else _dotted(path if is_frozen else name)
