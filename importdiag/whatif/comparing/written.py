"""Tells whether a changed run wrote anything that plain runs would not."""

from __future__ import annotations

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from importdiag.containment.upper import Write
from importdiag.model.paths import is_within
from importdiag.output.text import short_path
from importdiag.whatif.comparing.moved_lines import MovedLines
from importdiag.whatif.comparing.outputs import difference

Writes = Mapping[str, Write]
CACHE = re.compile(r"(?i)\.?caches?|\.\w+_cache|__pycache__")


def lasting(writes: Writes, project: str) -> dict[str, Write]:
    """Without caches and temporary files: a program that imports less may well write fewer."""
    named = os.environ.get("XDG_CACHE_HOME")
    caches = [os.path.realpath(named)] if named and not is_within(project, named) else []
    temporary = {os.path.realpath(it) for it in (tempfile.gettempdir(), "/tmp", "/dev/shm")}

    def is_passing(path: str) -> bool:
        folders = {*Path(path).parent.parts} - {*Path(project).parts}
        is_cache = any(map(CACHE.fullmatch, folders)) or any(is_within(path, it) for it in caches)
        is_cache = is_cache and writes[path].kind != "removed"
        return is_cache or (writes[path].is_new and _existing_folder(path) in temporary)

    return {path: write for path, write in writes.items() if not is_passing(path)}


def other_writes(
    plain: Sequence[Writes], changed: Writes, is_cut_off: bool, moved: MovedLines | None = None
) -> str | None:
    """Names and content that vary between the plain runs may vary in the changed one.

    A run that `is_cut_off` was stopped at some moment, so it may not have written everything.
    """
    steady = set(plain[0]).intersection(*plain)
    runs, found = [_pooled(run, steady) for run in plain], _pooled(changed, steady)
    for path, write in sorted(found.items()):
        if not any(path in run for run in runs):
            return f"it {_verb(write)}s {short_path(path)}, which a plain run leaves alone"
    for path in sorted(set(runs[0]).intersection(*runs)):
        versions = [run[path] for run in runs]
        if path not in found and not is_cut_off:
            return f"it does not {_verb(versions[0])} {short_path(path)}, as a plain run does"
        if path in found and (how := _other_content(versions, found[path], is_cut_off, moved)):
            return f"what it writes to {short_path(path)} differs from a plain run's: {how}"
    return None


def incomparable(plain: Sequence[Writes]) -> list[str]:
    """The files that are no text, and have other bytes in each plain run."""
    steady = set(plain[0]).intersection(*plain)
    binary = (path for path in sorted(steady) if plain[0][path].kind == "binary")
    return [short_path(path) for path in binary if len({run[path] for run in plain}) > 1]


def _pooled(run: Writes, steady: set[str]) -> dict[str, Write]:
    """New files with names of their own become one text for each folder and suffix."""
    pooled, pools = {}, defaultdict(list)
    for path, write in sorted(run.items()):
        if write.is_new and path not in steady:
            suffix = suffix if (suffix := Path(path).suffix)[1:].isalpha() else ""
            pools[os.path.join(_existing_folder(path), f"*{suffix}")].append(write.content)
        else:
            pooled[path] = write
    for pattern, contents in pools.items():
        pooled[pattern] = Write("text", "".join(f"a file\n{it}\n" for it in contents))
    return pooled


def _other_content(
    versions: Sequence[Write], changed: Write, is_cut_off: bool, moved: MovedLines | None
) -> str | None:
    if changed.kind not in {each.kind for each in versions}:
        return "it is removed" if changed.kind == "removed" else "it is of another kind"
    if changed.permissions not in {each.permissions for each in versions}:
        return f"its mode is {changed.permissions:o}, not {versions[0].permissions:o}"
    contents = [each.content for each in versions]
    if changed.kind in ("text", "link"):
        return difference(contents, changed.content, is_cut_off, moved)
    return "it has other bytes" if set(contents) == {contents[0]} != {changed.content} else None


def _verb(write: Write) -> str:
    return "remove" if write.kind == "removed" else "write"


def _existing_folder(path: str) -> str:
    while not os.path.isdir(path := os.path.dirname(path)) and path != os.path.dirname(path):
        pass
    return path
