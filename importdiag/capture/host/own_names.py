"""Resolves the names that `--own` was given."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence

from importdiag.model.errors import UsageError
from importdiag.model.target import OwnName


def own_names(names: Sequence[str], folder: str | None = None) -> list[OwnName]:
    """A path that does not exist is refused now. Only the run can tell of a package's name."""
    resolved = []
    for name in dict.fromkeys(names):
        if not name.strip():
            raise UsageError("--own needs the name of a package or a folder")
        path = os.path.abspath(os.path.join(folder or "", os.path.expanduser(name)))
        if os.path.exists(path):
            resolved.append(OwnName(name, list(dict.fromkeys([path, os.path.realpath(path)]))))
        elif "/" in name or os.sep in name:
            raise UsageError(f"--own {name}: no such folder{_nearest(path)}")
        else:
            resolved.append(OwnName(name))
    return resolved


def _nearest(path: str) -> str:
    import difflib

    while not os.path.isdir(os.path.dirname(path)) and os.path.dirname(path) != path:
        path = os.path.dirname(path)
    folder, name = os.path.split(path)
    nearest = difflib.get_close_matches(name, glob.glob("*", root_dir=folder), 1, cutoff=0)
    return f"; the nearest name is {os.path.join(folder, nearest[0])}" if nearest else ""
