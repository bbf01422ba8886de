"""Times what a loader does: reading bytecode, compiling, loading an extension and running by hand.

Every loader and spec stays the object it was, and none of this puts a frame beneath them.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .boot import builtin
    from .calls import AfterCall, BeforeCall, watch_helper
    from .imports import importing, imports_cap, times_imports
    from .journal import (
        Cap,
        add,
        cpu_clock,
        excuse,
        file_status,
        pass_on_unless_ours,
        wall_clock,
        write,
        write_with_stack,
    )
    from .memory import note_memory
    from .tripwires import Ending, Tripwire, before_calls, callers_variables

# When each module's code was asked for, by its loader's name for it.
reading: "dict[object, tuple[int, int]]" = {}
# Code may be asked for and never run.
MOST_BEING_READ = 1000
# A program may reload a module for ever.
runs_cap = Cap("runs-by-hand", 20_000)
# They are given the path of each extension, before it is loaded.
before_extension: "list[Callable[[str], None]]" = []

# While this holds, a fork is the kit's and none of the program's.
kit_reads_ahead: "list[bool]" = []


class ReadingTripwire(Tripwire):
    """For `get_code`. Every import trips it, so it does its work without a further call."""

    def __get__(self, loader: "Any", owner: "Any" = None) -> "Any":
        if loader is None:
            return self.__wrapped__
        if len(reading) > MOST_BEING_READ:
            reading.clear()
        name = loader.__dict__.get("name")
        reading[name if type(name) is str else None] = wall_clock(), cpu_clock()
        return self.__wrapped__.__get__(loader, owner)

    @staticmethod
    def on_kit(what: str, subject: str) -> None:
        """A kit looks for this name, and tells what it does. Saved kits rely on it."""
        try:
            if what == "reading-ahead":
                kit_reads_ahead.append(True)
            elif what == "read-ahead":
                kit_reads_ahead.clear()
            if what not in ("packed", "stale", "absent"):
                write("kit", what, subject)
            elif not imports_cap.is_reached:
                add("kit", what, subject)  # A record is written before the module's code runs.
        except Exception as error:
            excuse(error)


def begin_running(code: "Any", namespace: "Any" = None, *_: object) -> "AfterCall | None":
    """LazyLoader and plugin systems run a module by hand. No lock is held then, so there is no
    block to time."""
    name = namespace.get("__name__") if namespace else None
    began = reading.pop(name, None) or reading.pop(None, None)
    is_by_hand = name not in importing and began and times_imports and isinstance(name, str)
    if is_by_hand and runs_cap.allows_another():
        return begin_by_hand(str(name), code, began)
    if began:
        write("bytecode", *began)
    return None


def begin_by_hand(name: str, code: "Any", began: "Any") -> "AfterCall":
    def end(failure: str) -> None:
        note_memory()
        write("import-end", name, failure)

    note_memory()
    write_with_stack("import", name)
    add("by-hand", str(getattr(code, "co_filename", "")))
    write("bytecode", *began)
    return end


def cache_state(source: "Any") -> "tuple[str, int]":
    """The cache file, and 1 if it is there but stale. After compiling it may be rewritten."""
    external = sys.modules["_frozen_importlib_external"]
    try:
        cache = external.cache_from_source(source)
    except (NotImplementedError, TypeError, ValueError):
        return "", 0
    try:
        file_status(cache)
    except (OSError, ValueError) as error:
        pass_on_unless_ours(error)
        return str(cache), 0
    return str(cache), 1


def begin_compiling(source: object = None, path: object = "", *_: object) -> "AfterCall":
    write("compile", str(path), *cache_state(path), int(not sys.dont_write_bytecode))
    return lambda _: add("end", "compile", str(path))


def beginning_extension(step: str) -> "BeforeCall":
    def begin(spec_or_module: "Any", *_: object) -> "AfterCall":
        spec = spec_or_module if step == "extension-load" else spec_or_module.__spec__
        path = str(getattr(spec, "origin", None) or getattr(spec_or_module, "__file__", ""))
        for action in before_extension if step == "extension-load" else ():
            action(path)
        write("begin", step, path)
        return lambda _: write("end", step, path)

    return begin


def begin_zip_code(_: None) -> "Ending":
    start, cpu = wall_clock(), cpu_clock()
    return lambda: write("bytecode", start, cpu)


def begin_zip_compile(_: None) -> "Ending":
    path = str(callers_variables().get("modpath", ""))
    write("compile", path, f"{path}c", 0, 0)
    return lambda: add("end", "compile", path)


def time_zip_imports(zipimport: "Any") -> None:
    before_calls(zipimport, "_compile_source", begin_zip_compile)
    before_calls(zipimport, "_get_module_code", begin_zip_code)


def time_loaders(bootstrap: "Any", external: "Any") -> None:
    for name in ("SourceLoader", "SourcelessFileLoader"):
        loader: Any = getattr(external, name, None)
        if hasattr(loader, "get_code"):
            loader.get_code = ReadingTripwire(loader.get_code)
    actions: dict[Any, BeforeCall] = {exec: begin_running, compile: begin_compiling}
    for name, step in (("create_dynamic", "extension-load"), ("exec_dynamic", "extension-init")):
        actions[getattr(builtin("_imp"), name, None)] = beginning_extension(step)
    watch_helper(bootstrap, actions)
