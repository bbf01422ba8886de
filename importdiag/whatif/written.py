"""Tells whether a changed run wrote anything that plain runs would not."""

from __future__ import annotations

import os
import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from importdiag.containment.upper import Write
from importdiag.model.paths import is_within
from importdiag.output.text import short_path
from importdiag.whatif.outputs import difference

Writes = Mapping[str, Write]
CACHE = re.compile(r"(?i)[\w.-]*caches?_*")


def lasting(writes: Writes, project: str) -> dict[str, Write]:
    """Without caches and temporary files: a program that imports less may well write fewer."""
    named = os.environ.get("XDG_CACHE_HOME")
    caches = [os.path.realpath(named)] if named and not is_within(project, named) else []
    temporary = {os.path.realpath(it) for it in (tempfile.gettempdir(), "/tmp", "/dev/shm")}

    def is_passing(path: str) -> bool:
        folders = {*Path(path).parent.parts} - {*Path(project).parts}
        is_cache = any(map(CACHE.fullmatch, folders)) or any(is_within(path, it) for it in caches)
        return is_cache or (writes[path].is_new and _existing_folder(path) in temporary)

    return {path: write for path, write in writes.items() if not is_passing(path)}


def other_writes(plain: Sequence[Writes], changed: Writes, is_cut_off: bool) -> str | None:
    """Names and content that vary between the plain runs may vary in the changed one.

    A run that `is_cut_off` was stopped at some moment, so it may not have written everything.
    """
    steady = set(plain[0]).intersection(*plain)
    # How many files with a name of their own a run may make in each folder.
    room: Counter[str] = Counter()
    for run in plain:
        room |= Counter(map(_existing_folder, _made(run, steady)))
    unknown = [path for path in sorted(changed) if not any(path in run for run in plain)]
    made = _made(changed, steady)
    for path in unknown:
        room[folder := _existing_folder(path)] -= 1
        if path not in made or room[folder] < 0:
            return f"it {_verb(changed[path])}s {short_path(path)}, which a plain run leaves alone"
    for path in sorted(steady):
        versions = [run[path] for run in plain]
        if path not in changed and not is_cut_off:
            return f"it does not {_verb(versions[0])} {short_path(path)}, as a plain run does"
        if path in changed and (how := _other_content(versions, changed[path], is_cut_off)):
            return f"what it writes to {short_path(path)} differs from a plain run's: {how}"
    return None


def _made(run: Writes, steady: set[str]) -> set[str]:
    return {path for path, write in run.items() if write.is_new and path not in steady}


def _other_content(versions: Sequence[Write], changed: Write, is_cut_off: bool) -> str | None:
    if changed.kind not in {each.kind for each in versions}:
        return "it is removed" if changed.kind == "removed" else "it is of another kind"
    if changed.permissions not in {each.permissions for each in versions}:
        return f"its mode is {changed.permissions:o}, not {versions[0].permissions:o}"
    contents = [each.content for each in versions]
    if changed.kind in ("text", "link"):
        return difference(contents, changed.content, is_cut_off)
    return "it has other bytes" if set(contents) == {contents[0]} != {changed.content} else None


def _verb(write: Write) -> str:
    return "remove" if write.kind == "removed" else "write"


def _existing_folder(path: str) -> str:
    while not os.path.isdir(path := os.path.dirname(path)) and path != os.path.dirname(path):
        pass
    return path
