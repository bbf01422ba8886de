"""Makes a Python that runs on an old glibc, from conda-forge's packages. It is for x86-64."""

import os
import subprocess
from pathlib import Path


def sysroot(version: str, cache: Path) -> Path:
    """That glibc's headers, loader and libraries, for a compiler's `--sysroot`."""
    return _environment(version, cache) / "x86_64-conda-linux-gnu" / "sysroot"


def prepare(version: str, cache: Path) -> Path:
    """A Python 3.11 with that glibc's loader and libraries. `sys.executable` is the same file."""
    prefix, libraries = _environment(version, cache), sysroot(version, cache) / "lib64"
    python = prefix / "bin" / "python-on-old-glibc"
    if not python.exists():
        unfinished = python.with_suffix(".unfinished")
        loader = ["--set-interpreter", f"{libraries}/ld-linux-x86-64.so.2"]
        # Unlike a RUNPATH, an RPATH also serves the libraries that the program loads.
        search = ["--force-rpath", "--set-rpath", f"{libraries}:{prefix / 'lib'}"]
        original = prefix / "bin" / "python3.11"
        subprocess.run(["patchelf", *loader, *search, "--output", unfinished, original], check=True)
        unfinished.chmod(0o755)
        unfinished.rename(python)
    return python


def _environment(version: str, cache: Path) -> Path:
    prefix = cache.resolve() / f"glibc-{version}"
    if not (prefix / "complete").exists():
        create = ["micromamba", "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge"]
        # Otherwise the solver picks builds for this machine's glibc.
        environment = os.environ | {"CONDA_OVERRIDE_GLIBC": version}
        # Wheels such as NumPy's need a libstdc++, and the system's is for a newer glibc.
        packages = ["python=3.11", "pip", "libstdcxx", f"sysroot_linux-64={version}"]
        subprocess.run([*create, *packages], check=True, env=environment)
        (prefix / "complete").touch()
    return prefix
