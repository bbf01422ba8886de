"""The ways to contain code, and which of them work on this machine."""

from __future__ import annotations

import logging
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from importdiag.capture.launch.scratch import scratch_folder
from importdiag.containment.sandbox import Containment, Protection

log = logging.getLogger(__name__)

OVERLAY = Protection("overlay", has_seccomp=True)
SHADOW = Protection("shadow", has_seccomp=True)
SHADOW_WITH_READS = Protection("shadow", has_seccomp=True, reads_back=True)
OVERLAY_ALONE = Protection("overlay", has_seccomp=False)
LANDLOCK = Protection("landlock", has_seccomp=False)
AUDIT_HOOK = Protection("audit", has_seccomp=False)

DESCRIPTIONS = {
    OVERLAY: "changed code is contained by an overlay and seccomp",
    SHADOW: "changed code is contained by seccomp, which also diverts its writes",
    OVERLAY_ALONE: "changed code is contained by an overlay; only Python's connections are stopped",
    LANDLOCK: (
        "Landlock refuses the writes of changed code, except where the unchanged code writes; only "
        "Python's connections are stopped"
    ),
    AUDIT_HOOK: (
        "changed code is contained only by an audit hook, which stops it before a write, a child "
        "or a connection of Python's that the unchanged code did not make"
    ),
}
CAVEATS = {
    SHADOW_WITH_READS: (
        "The target reads back what it writes, and no overlay could be used. So importdiag "
        "answered each look-up of a file, which slowed both sides."
    ),
    LANDLOCK: (
        "Landlock contained the changed code. It cannot say what native code or another program "
        "was refused. `importdiag doctor` says why nothing better works here."
    ),
    AUDIT_HOOK: (
        "Only an audit hook contained the changed code. It cannot see what native code or another "
        "program writes. `importdiag doctor` says why."
    ),
}
UNGUARDED = (
    "only an audit hook can contain code on this system, and the target does not load it, as under "
    "-I, -E or -S"
)


def protections(is_timed: bool = True) -> Iterator[Protection]:
    """Best first. A program may not run under one, so the others that are as safe follow."""
    if not why_unavailable(OVERLAY):
        yield OVERLAY
    if not why_unavailable(SHADOW):
        yield from (*[SHADOW] * is_timed, SHADOW_WITH_READS)
    elif not why_unavailable(OVERLAY):
        return
    elif not why_unavailable(OVERLAY_ALONE):
        yield OVERLAY_ALONE
    else:
        yield AUDIT_HOOK if why_unavailable(LANDLOCK) else LANDLOCK


@cache
def why_unavailable(protection: Protection) -> str | None:
    reason = _tried(protection) if sys.platform == "linux" else "this is not Linux"
    log.info("containment by %s: %s", protection, reason or "it works")
    return reason


def _tried(protection: Protection) -> str | None:
    """A protection counts only once it has been seen to keep a write from a file."""
    with scratch_folder() as folder, tempfile.TemporaryDirectory() as outside:
        (canary := Path(outside, "canary").resolve()).touch()
        try:
            sandbox = Containment(folder, protection, [outside]).sandbox(is_unchanged=False)
            command = ["/bin/sh", "-c", 'echo changed > "$0"', canary]
            child = sandbox.start(command, env={}, cwd="/", stderr=subprocess.DEVNULL)
            code = child.wait()
            sandbox.finish()
        except OSError as error:
            return error.strerror or str(error)
        is_diverted = not code and str(canary) in sandbox.writes()
        works = not canary.read_bytes() and (is_diverted or not sandbox.is_private)
    return None if works else "a trial's write could not be diverted to the temporary folder"
