"""Names native functions from a library's symbol tables."""

from __future__ import annotations

import ctypes
import mmap
import re
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from importdiag.capture.capabilities import reader_library

SYMBOL_SIZE = 24
# The brackets in an operator's name open and close nothing.
NAME_TOKEN = re.compile(r"operator(?:\(\)|[-<>=*]+)|.")


def function_names(path: str, offsets: Collection[int]) -> dict[int, str]:
    """Names the offsets that lie inside a function; a neighbour's name is never given."""
    names: dict[int, str] = {}
    try:
        # A private mapping, because ctypes takes the address of writable buffers only.
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data:
            elf: Any = ELFFile(file)
            for kind in ("SHT_SYMTAB", "SHT_DYNSYM") if elf.elfclass == 64 else ():
                for table in elf.iter_sections(kind):
                    wanted = sorted(set(offsets) - names.keys())
                    names |= _scan(data, table.header, table.stringtable.header, wanted)
    except (OSError, ValueError, ELFError):
        pass  # Deleted or damaged: its functions keep their offsets as names.
    return names


def _scan(data: mmap.mmap, table: Any, strings: Any, wanted: list[int]) -> dict[int, str]:
    if not wanted or any(each.sh_offset + each.sh_size > len(data) for each in (table, strings)):
        return {}
    base = ctypes.addressof(ctypes.c_char.from_buffer(data))
    found = (ctypes.c_uint32 * len(wanted))()
    reader_library().importdiag_find_functions(
        ctypes.c_void_p(base + table.sh_offset),
        ctypes.c_size_t(table.sh_size // SYMBOL_SIZE),
        ctypes.c_void_p(base + strings.sh_offset),
        ctypes.c_size_t(strings.sh_size),
        (ctypes.c_uint64 * len(wanted))(*wanted),
        found,
        ctypes.c_size_t(len(wanted)),
    )
    starts = {
        offset: strings.sh_offset + at for offset, at in zip(wanted, found, strict=True) if at
    }
    return {
        offset: data[start : data.find(b"\0", start)].decode("utf-8", "replace").partition("@")[0]
        for offset, start in starts.items()
    }


@cache
def _demangler() -> Callable[[bytes], str | None]:
    try:
        demangle, free = ctypes.CDLL("libstdc++.so.6").__cxa_demangle, ctypes.CDLL(None).free
    except (OSError, AttributeError):
        return lambda name: None
    demangle.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

    def call(name: bytes) -> str | None:
        pointer = demangle(name, None, None, None)
        text = ctypes.string_at(pointer).decode("utf-8", "replace") if pointer else None
        free(pointer)
        return text

    return call


def readable(name: str) -> str:
    """Demangles, and drops parameters and template arguments, which can fill a screen."""
    text = _demangler()(name.encode()) if name.startswith("_Z") else None
    if text is None:
        return name
    kept, depth = "", 0
    for token in NAME_TOKEN.findall(
        text.replace("(anonymous namespace)::", "").partition(" [clone")[0]
    ):
        depth += (token in "<(") - (token in ">)")
        kept += token if depth == 0 and token not in ">)" else ""
    kept = kept.removesuffix(" const").replace(" const::", "::")
    # A template function's name begins with its return type.
    return kept if "operator " in kept else kept.rpartition(" ")[2]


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
