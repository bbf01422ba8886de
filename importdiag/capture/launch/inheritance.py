"""How much of the native hooks a program gets. native_hooks/common/inheritance.c decides, as it
does for each of the target's children."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import takewhile

from importdiag.capture.host.capabilities import reader_library

# Two of the kinds in native_hooks/common/program_file.h.
OPAQUE, FOREIGN = 3, 4


def can_load_hooks(program: str) -> bool:
    return _kind_of(program) not in (OPAQUE, FOREIGN)


def adapted_to(program: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment preloads the hooks. This adds the auditor, if the program needs it."""
    import ctypes

    variables = [os.fsencode(f"{name}={value}") for name, value in environment.items()]
    given = (ctypes.c_char_p * (len(variables) + 1))(*variables)
    library = reader_library()
    memory = ctypes.create_string_buffer(library.importdiag_environment_size(given))
    adapted = library.importdiag_adapt_environment(given, _kind_of(program), memory)
    parts = (os.fsdecode(variable).partition("=") for variable in takewhile(bool, adapted))
    return {name: value for name, _, value in parts}


def _kind_of(program: str) -> int:
    return int(reader_library().importdiag_program_kind(os.fsencode(program)))
