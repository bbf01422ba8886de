"""What this machine can do. Every Linux-only import and call is behind a check made here."""

from __future__ import annotations

import os
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from importdiag.capture.host.small_files import read_text
from importdiag.model.dataclass import dataclass

if TYPE_CHECKING:
    import ctypes

LIBRARY_FOLDER = Path(__file__).parents[2] / "lib"


def native_library(name: str) -> Path:
    return LIBRARY_FOLDER / f"libimportdiag_{name}.so"


@cache
def reader_library() -> ctypes.CDLL:
    import ctypes

    library = ctypes.CDLL(str(native_library("reader")))
    pointer, integer, size = ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t
    flag, thread, output = ctypes.c_bool, [pointer, integer, integer], [pointer, size]
    signatures: dict[str, tuple[Any, list[Any]]] = {
        "reader_size": (size, []),
        "read_thread": (size, [*thread, size, size, size, size, flag, *output]),
        "set_objects": (None, [pointer, pointer, size]),
        "find_interpreter": (flag, [*thread, integer, size, size, size]),
        "read_unhooked": (size, [*thread, size, size, pointer, *output]),
        "list_frames": (size, [*thread, size, size, *output]),
        "start_sampler": (pointer, [integer]),
        "stop_sampler": (None, [pointer]),
        "memory_file": (integer, [ctypes.c_char_p]),
        "program_kind": (integer, [ctypes.c_char_p]),
        "environment_size": (size, [pointer]),
        "adapt_environment": (ctypes.POINTER(ctypes.c_char_p), [pointer, integer, pointer]),
    }
    for name, signature in signatures.items():
        function = getattr(library, f"importdiag_{name}")
        function.restype, function.argtypes = signature
    return library


@dataclass(frozen=True)
class Capabilities:
    """Each `no_` field is None, or says why that collector is missing and how to get it."""

    has_proc: bool
    # Whether /proc will say which call a child's thread is blocked in.
    shows_calls: bool
    no_native_hooks: str | None
    no_strace: str | None


def _is_glibc() -> bool:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").startswith("glibc")
    except (AttributeError, ValueError, OSError):
        return False


def _why_no_native_hooks(is_linux: bool) -> str | None:
    if not (is_linux and _is_glibc() and os.uname().machine in ("x86_64", "aarch64")):
        return "they need Linux with glibc, on x86-64 or aarch64"
    if not all(native_library(name).exists() for name in ("audit", "preload", "reader")):
        return (
            "this is the pure wheel, or it was built without a C compiler; reinstall importdiag "
            "with one, or with a pip that takes manylinux2014 wheels"
        )
    try:
        reader_library()
    except ImportError:
        return "importdiag's own Python was built without ctypes; install it under another"
    except (OSError, AttributeError) as error:
        return f"they cannot be loaded ({error}); reinstall importdiag"
    return None


def yama_scope() -> int:
    """0 where the kernel has no Yama."""
    scope = read_text("/proc/sys/kernel/yama/ptrace_scope").strip()
    return int(scope) if scope.isdecimal() else 0


def _shows_calls() -> bool:
    """From 2, Yama lets only root look. From 3, not even root."""
    scope = yama_scope()
    is_allowed = scope != 3 and (scope != 2 or os.geteuid() == 0)
    return is_allowed and read_text("/proc/self/syscall")[:1].isdecimal()


def _why_no_strace(is_linux: bool) -> str | None:
    if not is_linux:
        return "strace needs Linux"
    return (
        None if shutil.which("strace") else "strace was not found; install it (apt install strace)"
    )


@cache
def capabilities() -> Capabilities:
    is_linux = sys.platform == "linux" and sys.maxsize > 2**32
    return Capabilities(
        has_proc=is_linux and os.path.exists("/proc/self/task"),
        shows_calls=is_linux and _shows_calls(),
        no_native_hooks=_why_no_native_hooks(is_linux),
        no_strace=_why_no_strace(is_linux),
    )
