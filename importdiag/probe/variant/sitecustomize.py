"""Carries out the plan in the folder above. The unchanged target gets an empty one, so that both
sides of a pair pay for this file."""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

folder = os.path.dirname(os.path.abspath(__file__))
home = os.path.dirname(folder)
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)


def note_resident_set(path, open):  # type: (str, Any) -> None
    """The kernel's own figure for a child that has ended is never less than its parent's size."""
    try:
        with open("/proc/self/statm", "rb") as sizes, open(path, "ab") as notes:
            notes.write(sizes.read().split()[1] + b"\n")
    except (OSError, IndexError):
        pass


skipped = []
if sys.version_info[:2] >= (3, 8):  # noqa: UP036
    with open(os.path.join(home, "plan"), "rb") as file:
        plan = marshal.loads(file.read())
    skipped = [os.path.basename(path) for path in plan["skipped_hooks"]]
    for name in ("_io", "io") if skipped else ():
        opener = getattr(sys.modules.get(name), "open_code", None)
        if hasattr(opener, "original"):
            vars(sys.modules[name])["open_code"] = vars(opener)["original"]
    if "usercustomize.py" in skipped:
        sys.modules["usercustomize"] = type(sys)("usercustomize")

    if plan["is_timed"]:
        __import__("atexit").register(note_resident_set, os.path.join(home, "resident"), open)

    dropped = set(plan["dropped_entries"])
    sys.path[:] = [entry for entry in sys.path if entry not in dropped]
    # An entry that the program adds later is passed over too.
    sys.path_importer_cache.update(dict.fromkeys(dropped))

    for part in plan["parts"]:
        with open(os.path.join(home, part + ".py"), "rb") as file:
            # Warnings and tracebacks skip frames with this file name.
            code = compile(file.read(), "<frozen importlib._bootstrap>", "exec")
        names = {"__name__": "importdiag.probe"}  # type: dict[str, object]
        exec(code, names)
        names["start"](home, plan)  # type: ignore[operator]

if "sitecustomize.py" not in skipped:
    # If this one shadows no other, `site` gets the ImportError that it expects.
    this_module = sys.modules.pop("sitecustomize")
    __import__("sitecustomize")
