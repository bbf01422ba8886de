"""Has the kernel refuse a process and its descendants every write outside some paths."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from contextlib import suppress

from importdiag.containment import kernel

CREATE_RULESET, ADD_RULE, RESTRICT_SELF, ASK_VERSION, BENEATH = 444, 445, 446, 1, 1
# The rights to write, make and remove. Versions 2 and 3 add those to move and to truncate.
WRITING = (0x1FF2, 0x3FF2, 0x7FF2)
OF_A_FILE = 0x4002
NOBODYS = ("/dev", "/proc")


def enter(writable: Iterable[str]) -> None:
    """For a new process, before it starts its program."""
    version = kernel.call("syscall", CREATE_RULESET, None, 0, ASK_VERSION)
    rights = WRITING[min(version, len(WRITING)) - 1]
    rules = kernel.call("syscall", CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for path in (*writable, *NOBODYS):
        with suppress(OSError):
            granted = rights if os.path.isdir(path) else rights & OF_A_FILE
            rule = struct.pack("=Qi", granted, os.open(path, os.O_PATH))
            kernel.call("syscall", ADD_RULE, rules, BENEATH, rule, 0)
    kernel.give_up_new_privileges()
    kernel.call("syscall", RESTRICT_SELF, rules, 0)
