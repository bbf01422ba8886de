"""Names the lock file that a sleeping loop polls. Its checks are too quick to be seen from outside,
so the name is looked for among the loop's variables."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence

from importdiag.capture.host.small_files import with_patience
from importdiag.model.blocking import LOCK_FILE
from importdiag.model.stack import Frame

# As in torch's FileBaton.wait and filelock's acquire.
WAITING_FUNCTION = re.compile(r"wait|acquire|lock", re.IGNORECASE)
CHECKS = frozenset(("exists", "isfile", "is_file", "flock", "lockf"))
# How many pointers lead to a constant, a name or a global, and to a Path in an attribute.
NEAR, FAR = 2, 4


def polled_lock_file(
    sleeper: Frame, strings_within: Callable[[int], Sequence[str]], root: str, folder: str
) -> str | None:
    """None unless the code seems to check for a file, and just one such lock file exists. A daemon
    has its own pid file at hand, and does not wait for that."""
    near = strings_within(NEAR)
    if not (WAITING_FUNCTION.search(sleeper.function) or CHECKS.intersection(near)):
        return None
    # Further out lie the import system's listings, with bare names such as uv.lock.
    for strings in (near, [text for text in strings_within(FAR) if "/" in text]):
        names = (it for it in strings if LOCK_FILE.fullmatch(os.path.basename(it)))
        paths = {os.path.normpath(os.path.join(folder, it)) for it in names if it[-4:] != ".pid"}
        if existing := _existing(paths, root):
            return None if existing[1:] else existing[0]
    return None


def _existing(paths: Iterable[str], root: str) -> list[str]:
    found: list[str] = []
    with_patience(lambda: found.extend(path for path in paths if os.path.lexists(root + path)))
    return found
