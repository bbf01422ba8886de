"""Tells which shell the user types in."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import cache

import psutil

from importdiag.model.shell import Shell

SHELL_BY_PROGRAM: dict[str, Shell] = {
    "powershell.exe": "powershell", "pwsh.exe": "powershell", "cmd.exe": "cmd",
    "bash.exe": "sh", "sh.exe": "sh", "zsh.exe": "sh",
}  # fmt: skip


@cache
def users_shell() -> Shell:
    """On Windows it is the nearest one above us. A `cmd /c` only runs some tool's batch file."""
    if sys.platform != "win32":
        return "sh"
    with suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            shell = SHELL_BY_PROGRAM.get(parent.name().lower())
            if shell and not (shell == "cmd" and "/c" in map(str.lower, parent.cmdline())):
                return shell
    return "powershell"
