"""Times a module that is run by `loader.exec_module`, as LazyLoader and plugin systems do.

No lock is held then, so there is no block to time. For that one call, the import system's helper
that runs a module's code is exchanged for a twin.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .journal import Cap, add, current_frame, write, write_with_stack
    from .memory import note_memory

# The names of the modules whose code is about to run, by the id of that code.
about_to_run: "dict[int, str]" = {}
# A program may reload a module for ever.
runs_cap = Cap("runs-by-hand", 20_000)
helpers: "dict[str, Any]" = {}


def is_run_by_hand(name: object, caller: "FrameType") -> bool:
    """`caller` has asked for the code of a module that is not being imported."""
    is_loader = caller.f_globals is vars(sys.modules["_frozen_importlib_external"])
    is_timed = hasattr(sys.modules["_frozen_importlib"], "_ModuleLockManager")
    will_run = is_loader and caller.f_code.co_name == "exec_module" and isinstance(name, str)
    return will_run and is_timed and runs_cap.allows_another()


def begin_by_hand(name: str, loader: "Any") -> None:
    note_memory()
    write_with_stack("import", name)
    add("by-hand", str(getattr(loader, "path", "")))


def end_after_running(name: str, code: "Any") -> None:
    bootstrap = sys.modules["_frozen_importlib"]
    if not helpers:
        original = bootstrap._call_with_frames_removed
        helpers.update(original=original, twin=looking_like(original, call_and_record))
    about_to_run[id(code)] = name
    vars(bootstrap)["_call_with_frames_removed"] = helpers["twin"]


def call_and_record(function: "Any", /, *arguments: "Any", **options: "Any") -> "Any":
    name, failure = about_to_run.pop(id(arguments[0]), None) if arguments else None, ""
    if name and not about_to_run:
        vars(sys.modules["_frozen_importlib"])["_call_with_frames_removed"] = helpers["original"]
    try:
        return function(*arguments, **options)
    except BaseException as error:
        failure = type(error).__name__
        raise
    finally:
        if name:
            note_memory()
            write("import-end", name, failure)


def looking_like(original: "Any", twin: "Any") -> "Any":
    """Gives the twin the same name and line in a traceback."""

    def line_of_caller() -> int:
        return current_frame(1).f_lineno

    code, shift = twin.__code__, original(line_of_caller) - twin(line_of_caller)
    code = code.replace(co_name=original.__name__, co_firstlineno=code.co_firstlineno + shift)
    return type(twin)(code, globals())
