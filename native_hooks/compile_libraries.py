"""Compiles the native libraries: `python native_hooks/compile_libraries.py FOLDER [FLAG...]`."""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
import sys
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
    "audit": (
        ["audit", "common"],
        ["-ffreestanding", "-fno-stack-protector", "-nostdlib", "-Wl,-z,defs"],
    ),
    "preload": (
        ["preload", "stacks", "common"],
        ["-Wl,-e,importdiag_on_loader_event", "-Wl,--as-needed", "-pthread", "-ldl"],
    ),
    "reader": (["reader", "stacks", "common"], []),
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
    for name, (folders, flags) in LIBRARIES.items():
        library = output / f"libimportdiag_{name}.so"
        sources = [
            str(path) for folder in folders for path in sorted(SOURCES.glob(f"{folder}/**/*.c"))
        ]
        command = [*compiler, *COMMON_FLAGS, *sources, *flags, *extra_flags, "-o", str(library)]
        subprocess.run(command, check=True)
        built.append(library)
    return built


if __name__ == "__main__":
    build(Path(sys.argv[1]), sys.argv[2:])
