"""Compiles the native libraries: `python native_hooks/compile_libraries.py FOLDER [FLAG...]`."""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

SOURCES = Path(__file__).parent
COMMON_FLAGS = [
    *("-std=gnu11", "-O2", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE"),
    *("-shared", "-fPIC", "-fvisibility=hidden", "-fasynchronous-unwind-tables"),
    # Lazy binding would enter the loader from a signal handler.
    "-Wl,-z,now",
]
LIBRARIES = {
    # Without libc, so that the loader need not map a second copy of it for the auditor.
    # audit/linkage.c needs it to be bound lazily.
    "audit": (
        ["audit", "common"],
        ["-ffreestanding", "-fno-stack-protector", "-nostdlib", "-Wl,-z,defs,-z,lazy"],
    ),
    "preload": (["preload", "stacks", "common"], ["-Wl,-e,importdiag_on_loader_event"]),
    "reader": (["reader", "stacks", "common"], []),
}
# glibc 2.32 and 2.34 moved these functions into libc and gave them new versions, which older glibc
# lacks. Linking against stubs of their old homes asks for no version, and so works on either.
MOVED_FUNCTIONS = {
    "libdl.so.2": ["dlerror", "dlopen", "dlsym", "dlvsym"],
    "libpthread.so.0": ["pthread_key_create", "pthread_setspecific"],
}


def is_supported() -> bool:
    return (
        sys.platform == "linux"
        and platform.machine() in ("x86_64", "aarch64")
        and platform.libc_ver()[0] == "glibc"
        and sys.maxsize > 2**32
    )


def build(output: Path, extra_flags: Sequence[str] = ()) -> list[Path]:
    """Raises OSError without a compiler, and CalledProcessError if it fails."""
    output.mkdir(parents=True, exist_ok=True)
    compiler = shlex.split(os.environ.get("CC") or "cc")
    built = []
    with tempfile.TemporaryDirectory() as scratch:
        stubs = [_build_stub(compiler, Path(scratch, name)) for name in MOVED_FUNCTIONS]
        for name, (folders, flags) in LIBRARIES.items():
            library = output / f"libimportdiag_{name}.so"
            inputs = [
                str(path) for folder in folders for path in sorted(SOURCES.glob(f"{folder}/**/*.c"))
            ]
            inputs += stubs if name == "preload" else []
            command = [*compiler, *COMMON_FLAGS, *inputs, *flags, *extra_flags, "-o", str(library)]
            subprocess.run(command, check=True)
            built.append(library)
    return built


def _build_stub(compiler: Sequence[str], stub: Path) -> str:
    source = "".join(f"void {function}(void) {{}}\n" for function in MOVED_FUNCTIONS[stub.name])
    flags = ["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{stub.name}"]
    command = [*compiler, *flags, "-x", "c", "-", "-o", str(stub)]
    subprocess.run(command, input=source, text=True, check=True)
    return str(stub)


if __name__ == "__main__":
    build(Path(sys.argv[1]), sys.argv[2:])
