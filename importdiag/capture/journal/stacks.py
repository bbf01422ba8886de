"""Decodes the stacks in a journal's records."""

from __future__ import annotations

import re
import sys

from importdiag.capture.journal.records import NEXT_PART, items
from importdiag.model.imports import package_of
from importdiag.model.report import TargetError
from importdiag.model.stack import GENERATED_CODE, NO_STACK, Address, Frame, Stack, role_of_library

# It brings the probe in, and then runs the user's own.
OUR_SITECUSTOMIZE = re.compile(r"[/\\]importdiag-\w+[/\\]site[/\\]sitecustomize\.py$")


class StackDecoder:
    """Decodes one process's stacks. Equal frames are shared, as a long run repeats most."""

    def __init__(self) -> None:
        self.program = ""
        self.may_be_frozen = False
        # The loader keeps a library's name as it was given, which may be relative.
        self.absolute_paths: dict[str, str] = {}
        # Every address that was seen, so that all can be named when the run is over.
        self.addresses: set[Address] = set()
        self._frames: dict[str, Frame] = {}
        self._by_text: dict[str, Address | None] = {}

    def stack(self, python: str, native: str) -> Stack:
        if not (python or native):
            return NO_STACK
        addresses = map(self.address, items(native))
        return Stack(self.frames(python), tuple(filter(None, addresses)))

    def frames(self, field: str) -> tuple[Frame, ...]:
        return tuple(filter(None, map(self._frame, items(field))))

    def error(self, kind: str, message: str, place: str) -> TargetError:
        raised = (TargetError(kind, message, it.file, it.line) for it in self.frames(place))
        return next(raised, TargetError(kind, message))

    def _frame(self, text: str) -> Frame | None:
        if text not in self._frames:
            match text.split(NEXT_PART):
                case [file, line, function] if line.isdecimal() and not OUR_SITECUSTOMIZE.search(
                    file
                ):
                    self._frames[text] = Frame(self._file(file), int(line), function)
        return self._frames.get(text)

    def _file(self, file: str) -> str:
        """A frozen program's files have no folder by which to know the standard library."""
        module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        is_standard = self.may_be_frozen and package_of(module) in sys.stdlib_module_names
        return f"<frozen {module}>" if is_standard else file

    def address(self, text: str) -> Address | None:
        """None for a frame of importdiag's own, or one that was cut off."""
        if text not in self._by_text:
            name, _, offset = text.partition(NEXT_PART)
            is_wanted = offset.isdecimal() and "libimportdiag_" not in name
            self._by_text[text] = self.locate(name, int(offset)) if is_wanted else None
        return self._by_text[text]

    def locate(self, name: str, offset: int) -> Address:
        path = self.absolute_paths.get(name, name) or self.program
        if name == "?":
            path = GENERATED_CODE
        address = Address(path, offset, role_of_library(name))
        self.addresses.add(address)
        return address
