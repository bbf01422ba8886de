"""Times the phases of an import: finding, reading bytecode, compiling and loading an extension.

Methods are wrapped on their classes, so every finder, loader and spec stays the object it was.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .boot import builtin
    from .by_hand import begin_by_hand, end_after_running, is_run_by_hand
    from .imports import importing, imports_cap
    from .journal import add, cpu_clock, current_frame, journal, system, wall_clock, write

# By thread: when each finder was asked during the search in progress.
finder_starts: "dict[int, list[int]]" = {}
thread_key = builtin("_thread").get_ident
# It writes a record of its own before it runs any code.
LOADER_THAT_WRITES = "_external.SourceFileLoader"
last_path: "list[str]" = []


def replace(owner: "Any", name: str, wrap: "Callable[[Any], Any]") -> None:
    original = getattr(owner, name, None)
    if original is not None:
        wrapper = wrap(original)
        for attribute in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(wrapper, attribute, getattr(original, attribute))
        wrapper.__wrapped__ = original
        setattr(owner, name, wrapper)


def class_name(part: "Any") -> str:
    """A finder or a loader may be a class, or an instance of one."""
    kind = part if issubclass(type(part), type) else type(part)
    return f"{kind.__module__}.{kind.__name__}"


def note_search_path() -> None:
    path = getattr(sys, "path", None)
    if isinstance(path, list) and path != last_path:
        last_path[:] = path
        add("path", [str(entry) for entry in path])


def add_find(name: str, spec: "Any", start: int, cpu: int, asked: "list[int]") -> None:
    origin = "" if spec is None else str(getattr(spec, "origin", None) or "namespace")
    loader = getattr(spec, "loader", None)
    loader_name = "" if loader is None else class_name(loader)
    add("find", start, cpu, name, origin, asked, loader_name)
    if journal.is_tended and loader_name and not loader_name.endswith(LOADER_THAT_WRITES):
        journal.flush()


def timed_find_spec(original: "Any") -> "Any":
    last_finders: list[object] = []

    def find_spec(name: str, path: "Any", target: "Any" = None) -> "Any":
        if imports_cap.is_reached:
            return original(name, path, target)
        if path is None:
            note_search_path()
        if sys.meta_path and sys.meta_path != last_finders:
            last_finders[:] = sys.meta_path
            add("finders", list(map(class_name, last_finders)))
        thread, spec = thread_key(), None
        outer = finder_starts.get(thread)
        starts = finder_starts[thread] = []
        start, cpu = wall_clock(), cpu_clock()
        try:
            spec = original(name, path, target)
            return spec
        finally:
            if outer is None:
                del finder_starts[thread]
            else:
                finder_starts[thread] = outer
            add_find(name, spec, start, cpu, starts)

    return find_spec


def marking_each_finder(original: "Any") -> "Any":
    """The import system enters this context once for each finder that it asks."""

    def enter(self: "Any") -> "Any":
        starts = finder_starts.get(thread_key())
        if starts is not None:
            starts.append(wall_clock())
        return original(self)

    return enter


def timed_zip_code(original: "Any") -> "Any":
    def get_code(self: "Any", *arguments: "Any", **options: "Any") -> "Any":
        start, cpu = wall_clock(), cpu_clock()
        try:
            return original(self, *arguments, **options)
        finally:
            write("bytecode", start, cpu)

    return get_code


def timed_module_code(original: "Any") -> "Any":
    def get_code(self: "Any", fullname: "Any") -> "Any":
        is_by_hand = fullname not in importing and is_run_by_hand(fullname, current_frame(1))
        if is_by_hand:
            begin_by_hand(fullname, self)
        start, cpu = wall_clock(), cpu_clock()
        try:
            code = original(self, fullname)
        except BaseException as error:
            if is_by_hand:
                write("import-end", fullname, type(error).__name__)
            raise
        write("bytecode", start, cpu)
        if is_by_hand:
            end_after_running(fullname, code)
        return code

    return get_code


def cache_state(source: "Any") -> "tuple[str, int]":
    """The cache file, and 1 if it is there but stale. After compiling it may be rewritten."""
    external = sys.modules["_frozen_importlib_external"]
    try:
        cache = external.cache_from_source(source)
    except (NotImplementedError, TypeError, ValueError):
        return "", 0
    try:
        system.stat(cache)
    except (OSError, ValueError):
        return str(cache), 0
    return str(cache), 1


def timed_compile(original: "Any") -> "Any":
    def source_to_code(
        self: "Any", data: "Any", path: "Any", *rest: "Any", **options: "Any"
    ) -> "Any":
        writes = int(not sys.dont_write_bytecode)
        write("compile", str(path), *cache_state(path), writes)
        try:
            return original(self, data, path, *rest, **options)
        finally:
            add("end", "compile", str(path))

    return source_to_code


def timed_extension(step: str) -> "Callable[[Any], Any]":
    def wrap(original: "Any") -> "Any":
        def load(self: "Any", *arguments: "Any", **options: "Any") -> "Any":
            path = str(getattr(self, "path", ""))
            write("begin", step, path)
            try:
                return original(self, *arguments, **options)
            finally:
                write("end", step, path)

        return load

    return wrap


def timed_zip_compile(original: "Any") -> "Any":
    def compile_source(path: "Any", *rest: "Any") -> "Any":
        write("compile", str(path), f"{path}c", 0, 0)
        try:
            return original(path, *rest)
        finally:
            add("end", "compile", str(path))

    return compile_source


def time_zip_imports(zipimport: "Any") -> None:
    replace(zipimport, "_compile_source", timed_zip_compile)
    replace(zipimport, "_get_module_code", timed_zip_code)


class TimingFinder:
    """For an import system whose private names we do not know: times the finders after it."""

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        start, cpu = wall_clock(), cpu_clock()
        finders = [finder for finder in sys.meta_path if finder is not cls]
        starts, spec = [], None
        for finder in finders:
            starts.append(wall_clock())
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                break
        write("finders", list(map(class_name, finders)))
        add_find(name, spec, start, cpu, starts)
        return spec


def time_phases(bootstrap: "Any", external: "Any") -> None:
    if hasattr(bootstrap, "_find_spec") and hasattr(bootstrap, "_ImportLockContext"):
        replace(bootstrap, "_find_spec", timed_find_spec)
        replace(bootstrap._ImportLockContext, "__enter__", marking_each_finder)
    else:
        sys.meta_path.insert(0, TimingFinder)
    for loader, method, wrap in (
        ("SourceLoader", "get_code", timed_module_code),
        ("SourcelessFileLoader", "get_code", timed_module_code),
        ("SourceLoader", "source_to_code", timed_compile),
        ("ExtensionFileLoader", "create_module", timed_extension("extension-load")),
        ("ExtensionFileLoader", "exec_module", timed_extension("extension-init")),
    ):
        replace(getattr(external, loader, None), method, wrap)
