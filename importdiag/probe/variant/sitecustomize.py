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


def watch_ending(path, open):  # type: (str, Any) -> None
    """Notes when the program ended, and its resident set. whatif/endings.py reads the rows.

    An audit hook could tell that moment too, but would slow down every import. Exit handlers run
    last first, so ours is registered again after each of the target's.
    """
    atexit, now, getpid = __import__("atexit"), __import__("time").perf_counter, os.getpid
    register, ended_at = atexit.register, []  # type: Any, list[float]

    def note(*fields):  # type: (object) -> None
        try:
            with open(path, "ab") as notes:
                notes.write(" ".join(map(str, (getpid(),) + fields)).encode() + b"\n")  # noqa: RUF005
        except OSError:
            pass

    def mark():  # type: () -> None
        ended_at.append(now())

    def write_down():  # type: () -> None
        # The kernel's own figure for a child that has ended is never less than its parent's size.
        try:
            with open("/proc/self/statm", "rb") as sizes:
                pages = int(sizes.read().split()[1])
        except (OSError, IndexError):
            pages = 0
        note(ended_at[0] if ended_at else now(), pages)

    def register_before_mark(*arguments, **keywords):  # type: (Any, Any) -> Any
        handler = register(*arguments, **keywords)
        register(mark)
        return handler

    note()
    register(write_down)
    vars(atexit)["register"] = register_before_mark


def start_parts(home, plan, parts):  # type: (str, Any, list[str]) -> None
    """It empties the list, so that a fork's own forks do not start them again."""
    while parts:
        with open(home + "/" + parts.pop(0) + ".py", "rb") as file:
            # Warnings and tracebacks skip frames with this file name.
            code = compile(file.read(), "<frozen importlib._bootstrap>", "exec")
        names = {"__name__": "importdiag.probe"}  # type: dict[str, object]
        exec(code, names)
        names["start"](home, plan)  # type: ignore[operator]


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
        watch_ending(os.path.join(home, "endings"), open)

    dropped = set(plan["dropped_entries"])
    sys.path[:] = [entry for entry in sys.path if entry not in dropped]
    # An entry that the program adds later is passed over too.
    sys.path_importer_cache.update(dict.fromkeys(dropped))

    start_parts(home, plan, plan["parts"])
    if plan["parts_in_forks"]:
        os.register_at_fork(after_in_child=lambda: start_parts(home, plan, plan["parts_in_forks"]))

try:
    if "sitecustomize.py" not in skipped:
        # If this one shadows no other, `site` gets the ImportError that it expects.
        this_module = sys.modules.pop("sitecustomize")
        __import__("sitecustomize")
finally:
    # A kit would stand aside if it found this part in its place.
    if sys.version_info[:2] >= (3, 8) and plan["copies"]:
        start_parts(home, plan, ["edited"])
