"""Puts the native libraries in the wheel, or builds a pure wheel where they cannot be compiled."""

from __future__ import annotations

import platform
import runpy
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeLibraries(BuildHookInterface):  # type: ignore[type-arg]
    scratch: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        compiler = runpy.run_path(str(Path(self.root, "native_hooks", "compile_libraries.py")))
        if not compiler["is_supported"]():
            return
        if version != "editable":
            self.scratch = tempfile.mkdtemp()
        try:
            libraries = compiler["build"](Path(self.scratch or f"{self.root}/importdiag/lib"))
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"importdiag is built without its native hooks: {error}")
            return
        if self.scratch:
            build_data["force_include"] |= {str(p): f"importdiag/lib/{p.name}" for p in libraries}
        # The libraries use no Python header, so one wheel serves every version.
        build_data.update(pure_python=False, tag=f"py3-none-linux_{platform.machine()}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.scratch:
            shutil.rmtree(self.scratch)
