"""System calls that the `os` module lacks."""

from __future__ import annotations

import ctypes
import os
from functools import cache

NO_NEW_PRIVILEGES = 38


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    """Calls a function of libc's, and raises OSError if it fails."""
    wide = (ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
    result: int = getattr(_libc(), name)(*wide)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def give_up_new_privileges() -> None:
    """The price of restricting oneself without root: a setuid program then gains nothing."""
    call("prctl", NO_NEW_PRIVILEGES, 1, 0, 0, 0)
