"""Records when each import begins and ends, and which line asked for it.

Every import, by statement or by `importlib.import_module`, runs inside a `with` block that holds
the module's lock. Timing that block's entry and exit leaves no frame of ours on the stack while
the module runs, so tracebacks, `stacklevel` and the recursion limit are as they were.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .journal import Cap, current_frame, excuse, write, write_with_stack
    from .memory import note_memory

# A program may retry a failing import for ever.
imports_cap = Cap("imports", 200_000)
starting_up = [True]
times_imports: "list[bool]" = []
# The names of the imports in progress.
importing: "set[str]" = set()

# What to do once a module has been imported, by its name.
after_import: "dict[str, Callable[[Any], None]]" = {}


def is_site(frame: "FrameType") -> bool:
    return frame.f_globals.get("__name__") == "site"


def note_site_hook(frame: "FrameType | None") -> None:
    """Marks which .pth or .start file `site` is running, if it is running one."""
    while frame is not None and frame.f_code.co_name != "_load_unlocked":
        for name in ("fullname", "filename") if is_site(frame) else ():
            path = frame.f_locals.get(name)
            if isinstance(path, str) and path.endswith((".pth", ".start")):
                write("site-hook", path)
                return
        frame = frame.f_back


def time_lock_block(manager: "Any") -> None:
    enter, leave = manager.__enter__, manager.__exit__

    def timed_enter(self: "Any") -> "Any":
        name = self._name
        try:
            self._timed = name not in sys.modules and imports_cap.allows_another()
            if self._timed:
                importing.add(name)
                if starting_up:
                    note_site_hook(current_frame(1))
                note_memory()
                write_with_stack("import", name)
        except Exception as error:
            excuse(error)
        try:
            return enter(self)
        except BaseException as error:
            if self._timed:
                write("import-end", name, type(error).__name__)
            raise

    def timed_exit(self: "Any", kind: "Any" = None, *details: "Any") -> "Any":
        result = leave(self, kind, *details)
        try:
            if self._timed:
                name = self._name
                importing.discard(name)
                note_memory()
                write("import-end", name, kind.__name__ if kind else "")
                if name in after_import and kind is None and name in sys.modules:
                    after_import[name](sys.modules[name])
        except Exception as error:
            excuse(error)
        return result

    manager._timed = False
    manager.__enter__, manager.__exit__ = timed_enter, timed_exit


def time_imports(bootstrap: "Any") -> bool:
    """Returns False if this interpreter's import system is not one that we know."""
    if not hasattr(bootstrap, "_ModuleLockManager"):
        return False
    times_imports.append(True)
    time_lock_block(bootstrap._ModuleLockManager)
    if hasattr(bootstrap, "_HierarchicalLockManager"):  # From 3.15, for dotted names.
        time_lock_block(bootstrap._HierarchicalLockManager)
    return True
