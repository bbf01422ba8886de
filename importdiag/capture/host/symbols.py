"""Names native functions from a library's symbol tables."""

from __future__ import annotations

import ctypes
import logging
import mmap
import re
from collections.abc import Callable, Collection
from functools import cache

from importdiag.capture.host.capabilities import reader_library

log = logging.getLogger(__name__)

# The brackets in an operator's name open and close nothing.
NAME_TOKEN = re.compile(r"operator(?:\(\)|[-<>=*]+)|[^<>()o]+|.")


def function_names(path: str, offsets: Collection[int]) -> dict[int, str]:
    """Names the offsets that lie inside a function; a neighbour's name is never given."""
    wanted = sorted(offsets)
    numbers = ctypes.c_uint64 * len(wanted)
    starts = numbers()
    try:
        # A private mapping, because ctypes takes the address of writable buffers only.
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data:
            reader_library().importdiag_find_functions(
                ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(data))),
                ctypes.c_size_t(len(data)),
                numbers(*wanted),
                starts,
                ctypes.c_size_t(len(wanted)),
            )
            return {
                offset: _name_at(data, start)
                for offset, start in zip(wanted, starts, strict=True)
                if start
            }
    except (OSError, ValueError) as error:
        log.info("the functions of %s keep their offsets as names: %s", path, error)
        return {}


def _name_at(data: mmap.mmap, start: int) -> str:
    return data[start : data.find(b"\0", start)].decode("utf-8", "replace").partition("@")[0]


@cache
def _demangler() -> Callable[[bytes], str | None]:
    try:
        demangle, free = ctypes.CDLL("libstdc++.so.6").__cxa_demangle, ctypes.CDLL(None).free
    except (OSError, AttributeError) as error:
        log.info("C++ names stay mangled: %s", error)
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
