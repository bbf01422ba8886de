"""Loads the probe. This file is compiled in every process, so it is kept short."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PARTS = (
    "journal", "tripwires", "memory", "imports", "finding", "calls", "loaders", "activity",
    "collector", "lifetime", "threads", "sampler", "sampler_life", "sandboxing", "dumps",
    "variables", "process",
)  # fmt: skip
# Warnings and tracebacks skip frames with this file name, as they do the import system's own.
FILE_NAME = "<frozen importlib._bootstrap>"


def builtin(name: str) -> "Any":
    """Returns a built-in module without leaving it in `sys.modules`."""
    if name in sys.modules:
        return sys.modules[name]
    importer = sys.modules["_frozen_importlib"].BuiltinImporter
    module = importer.create_module(importer.find_spec(name))
    importer.exec_module(module)
    sys.modules.pop(name, None)
    return module


def compile_parts(folder: str) -> "Any":
    parts = []
    for name in PARTS:
        with builtin("_io").FileIO(f"{folder}/{name}.py") as file:
            parts.append(compile(file.read(), FILE_NAME, "exec", optimize=2))
    return builtin("marshal").dumps(parts)


def start(folder: str, began: str = "", native: "dict[str, Any] | None" = None) -> "Any":
    clock, marshal, file_type = builtin("time"), builtin("marshal"), builtin("_io").FileIO
    started = clock.perf_counter_ns(), getattr(clock, "thread_time_ns", clock.process_time_ns)()
    cache = f"{folder}/probe/{sys.hexversion}.code"
    try:
        with file_type(cache) as file:
            parts = marshal.loads(file.read())
    except (OSError, EOFError, ValueError):
        compiled = compile_parts(f"{folder}/probe")
        parts = marshal.loads(compiled)
        try:
            # Until Python has set up its signals, a write beyond RLIMIT_FSIZE would be fatal.
            if "_signal" in sys.modules:
                with file_type(cache, "w") as file:
                    file.write(compiled)
        except OSError:
            pass
    names: dict[str, Any] = {"__name__": "importdiag.probe", "builtin": builtin}
    for part in parts:
        exec(part, names)
    return names["observe"](folder, began, started, native or {})
