"""Tells which shell the user types in."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import cache

import psutil

from importdiag.model.paths import basename
from importdiag.model.shell import Shell

SHELL_BY_PROGRAM: dict[str, Shell] = {
    "powershell": "powershell", "pwsh": "powershell", "cmd": "cmd", "bash": "sh", "sh": "sh",
}  # fmt: skip


@cache
def users_shell() -> Shell:
    """On Windows it is the nearest one above us. A `cmd /c` only runs some tool's batch file."""
    if sys.platform != "win32":
        return "sh"
    with suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            program, *arguments = map(str.lower, parent.cmdline() or [""])
            shell = SHELL_BY_PROGRAM.get(basename(program).removesuffix(".exe"))
            if shell and not (shell == "cmd" and "/c" in arguments):
                return shell
    return "powershell"
