"""Ends a target that has a session of its own, should importdiag be killed.

No handler runs on SIGKILL, but the kernel closes our pipes. A shell waits for that. It covers the
target's children too, which PR_SET_PDEATHSIG would not, and needs no code between fork and exec.
"""

from __future__ import annotations

import logging
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

log = logging.getLogger(__name__)

SCRIPT = 'read group && { read nothing; kill -s KILL -- "-$group"; }'


@contextmanager
def guardian() -> Iterator[Callable[[int], None]]:
    """Gives the function to call with the id of the session's leader, once that has started."""
    try:
        shell = subprocess.Popen(
            ["/bin/sh", "-c", SCRIPT],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            # Whatever kills our process group must miss it.
            start_new_session=True,
        )
    except OSError as error:
        log.info("the target would outlive importdiag, as there is no shell: %s", error)
        yield lambda _: None
        return

    def guard(leader: int) -> None:
        assert shell.stdin
        with suppress(OSError):
            shell.stdin.write(b"%d\n" % leader)

    with shell:
        try:
            yield guard
        finally:
            shell.kill()
