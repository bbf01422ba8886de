"""Leaves a distribution's files out of its folder's listing, as if it were not installed.

The import system and `importlib.metadata` both find things by that listing.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start(home: str, plan: "dict[str, Any]") -> None:
    listdir, hidden = os.listdir, set(plan["hidden"])
    names = set(map(os.path.basename, hidden))

    def listdir_without(path: "Any" = None) -> "list[Any]":
        listed = listdir(path)
        if isinstance(path, int) or names.isdisjoint(listed):
            return listed
        folder = os.path.realpath(path or ".")
        return [name for name in listed if os.path.join(folder, name) not in hidden]

    for module in (os, sys.modules[os.name]):
        vars(module)["listdir"] = listdir_without
    if listdir in os.supports_fd:
        os.supports_fd.add(listdir_without)
    for finder in sys.path_importer_cache.values():
        if isinstance(finder, sys.modules["_frozen_importlib_external"].FileFinder):
            finder.invalidate_caches()
