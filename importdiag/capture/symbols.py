"""Names native functions from a library's symbol tables."""

from __future__ import annotations

import ctypes
import mmap
from bisect import bisect_left
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

FUNCTION_TYPES = (2, 10)  # STT_FUNC and STT_GNU_IFUNC
WORDS_PER_SYMBOL = 3
PAGE_BITS = 14


def function_names(path: str, offsets: Collection[int]) -> dict[int, str]:
    """Names the offsets that lie inside a function; a neighbour's name is never given."""
    names: dict[int, str] = {}
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            elf: Any = ELFFile(file)
            headers = [elf._get_section_header(index) for index in range(elf.num_sections())]
            for kind in ("SHT_SYMTAB", "SHT_DYNSYM") if elf.elfclass == 64 else ():
                for table in (header for header in headers if header.sh_type == kind):
                    wanted = sorted(set(offsets) - names.keys())
                    names |= _scan(data, table, headers[table.sh_link].sh_offset, wanted)
    except (OSError, ValueError, IndexError, TypeError, ELFError):
        pass  # Deleted or damaged: its functions keep their offsets as names.
    return names


def _scan(data: mmap.mmap, table: Any, strings: int, wanted: list[int]) -> dict[int, str]:
    """pyelftools would take half a minute over libtorch_cpu.so's 530,000 symbols."""
    if not wanted:
        return {}
    words = memoryview(data[table.sh_offset : table.sh_offset + table.sh_size]).cast("Q")
    starts, sizes = words[1::WORDS_PER_SYMBOL], words[2::WORDS_PER_SYMBOL]
    pages = {(offset >> PAGE_BITS) - back for offset in wanted for back in (0, 1)}
    near = [index for index, start in enumerate(starts) if start >> PAGE_BITS in pages]
    names = _match(data, words, strings, wanted, near)
    if rest := [offset for offset in wanted if offset not in names]:
        large = [index for index, size in enumerate(sizes) if size >> PAGE_BITS]
        names |= _match(data, words, strings, rest, large)
    return names


def _match(
    data: mmap.mmap, words: memoryview, strings: int, wanted: list[int], candidates: list[int]
) -> dict[int, str]:
    names: dict[int, str] = {}
    for index in candidates:
        head, start, size = words[index * WORDS_PER_SYMBOL : (index + 1) * WORDS_PER_SYMBOL]
        is_defined_function = head >> 32 & 0xF in FUNCTION_TYPES and head >> 48
        inside = wanted[bisect_left(wanted, start) : bisect_left(wanted, start + max(size, 1))]
        for offset in inside if is_defined_function else ():
            at = strings + (head & 0xFFFFFFFF)
            name = data[at : data.find(b"\0", at)].decode("utf-8", "replace").partition("@")[0]
            # Of aliases such as __nanosleep and nanosleep, the public one is the shortest.
            names[offset] = min(name, names.get(offset, name), key=len)
    return names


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
    for character in text.replace("(anonymous namespace)::", "").partition(" [clone")[0]:
        is_operator = kept.rstrip("<>-(").endswith("operator") and not depth
        if character in "<(" and not is_operator:
            depth += 1
        elif character in ">)" and depth:
            depth -= 1
        elif not depth:
            kept += character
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
