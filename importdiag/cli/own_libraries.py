"""Keeps the user's files, such as a `token.py`, out of the imports of importdiag's own process.

It runs before any other import, so it may use only what Python has always loaded. PYTHONPATH itself
is not changed, as the target needs it.
"""

import os
import sys


def use_own_libraries(borrowed: "tuple[str, ...]" = ()) -> None:
    """`borrowed` is the search path of another process, on which importdiag may have been found."""
    listed = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    named = {_normal(entry) for entry in ("", *listed)}
    own = [entry for entry in sys.path if _normal(entry) not in named or _is_standard(entry)]
    users = [entry for entry in dict.fromkeys([*sys.path, *borrowed]) if entry not in own]
    if not users:
        return
    # `pip install --target`, Spack and Nix put importdiag or its dependencies on PYTHONPATH.
    installed = list(filter(_holds_distributions, users))
    home = _normal(os.path.join(__file__, os.pardir, os.pardir, os.pardir))
    place = len(own)
    if home in map(_normal, installed):
        # What was installed with it goes before site-packages, which may have older versions.
        place = max((at + 1 for at, entry in enumerate(own) if _is_standard(entry)), default=0)
    # A copy that lacks the metadata may still have its dependencies beside it.
    copy = [entry for entry in users if _normal(entry) == home and entry not in installed]
    sys.path[:] = [*own[:place], *installed, *own[place:], *copy]
    _forget_modules_from(users)


def _normal(entry: str) -> str:
    try:
        return os.path.normcase(os.path.abspath(entry))
    except OSError:  # The current folder has been removed.
        return entry


def _is_standard(entry: str) -> bool:
    if _normal(entry) == _normal(os.path.dirname(os.__file__)):
        return True
    archive = "python{}{}.zip".format(*sys.version_info)
    is_named_so = os.path.basename(entry) in (archive, "lib-dynload", "DLLs")
    return is_named_so and entry.startswith((sys.base_prefix, sys.base_exec_prefix))


def _holds_distributions(folder: str) -> bool:
    """A project's own `NAME.egg-info` has no version in its name."""
    try:
        names = os.listdir(folder or os.curdir)
    except OSError:
        return False
    return any(name.endswith((".dist-info", ".egg-info")) and "-" in name[:-5] for name in names)


def _forget_modules_from(folders: "list[str]") -> None:
    """The script that older versions of pip write imports `re` before it imports us."""
    script = vars(sys.modules["__main__"])
    for name in sys.stdlib_module_names.intersection(sys.modules):
        module = sys.modules[name]
        starts = tuple(os.path.join(_normal(folder), name) for folder in folders)
        file = getattr(module, "__file__", None)
        if file and os.path.normcase(file).startswith(starts):
            del sys.modules[name]
            if script.get(name) is module:
                script[name] = __import__(name)
