"""What an ELF file asks of the loader."""

from __future__ import annotations

from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile


def thread_local_size(path: str) -> int | None:
    try:
        with open(path, "rb") as file:
            elf: Any = ELFFile(file)
            return sum(each["p_memsz"] + each["p_align"] for each in elf.iter_segments("PT_TLS"))
    except (OSError, ELFError):
        return None


def dynamic_loader_of(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            elf: Any = ELFFile(file)
            return next((each.get_interp_name() for each in elf.iter_segments("PT_INTERP")), None)
    except (OSError, ELFError):
        return None
