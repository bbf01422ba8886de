"""Times the search for a module, and each finder's part in it.

A wrapper of `_find_spec` would be one more frame beneath every finder. So it is exchanged for a
twin that asks the finders in the same way, and has the same name, lines and globals.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .boot import builtin
    from .calls import line_of_caller, looking_like
    from .imports import imports_cap
    from .journal import add, cpu_clock, excuse, journal, wall_clock, write

source_loader = getattr(sys.modules["_frozen_importlib_external"], "SourceFileLoader", None)
SOURCE_LOADER = "_frozen_importlib_external.SourceFileLoader"
# All that `_find_spec` refers to, from 3.8 to 3.15. One that does anything else gets no twin.
KNOWN_NAMES = {
    "sys", "meta_path", "modules", "find_spec", "__spec__", "_ImportLockContext", "AttributeError",
    "ImportError", "ImportWarning", "_warnings", "warn",
}  # fmt: skip
# Some versions ask finders of the old kind, and some go through a copy of the list.
OLD_KIND, COPYING = "_find_spec_legacy", "list"
last_path: "list[str]" = []
last_finders: "list[object]" = []
# The native hooks' CPU clock, which also tells them that the next paths are the import system's.
clock_of_search: "Any" = None


def class_name(part: "Any") -> str:
    """A finder or a loader may be a class, or an instance of one."""
    kind = part if issubclass(type(part), type) else type(part)
    return f"{kind.__module__}.{kind.__name__}"


def note_search_path() -> None:
    path = getattr(sys, "path", None)
    if isinstance(path, list) and path != last_path:
        last_path[:] = path
        add("path", [str(entry) for entry in path])


def add_find(name: str, spec: "Any", cpu: int, asked: "list[int]") -> None:
    origin = "" if spec is None else str(getattr(spec, "origin", None) or "namespace")
    loader = getattr(spec, "loader", None)
    if type(loader) is source_loader:  # It writes a record of its own before it runs any code.
        add("find", asked[0], cpu, name, origin, asked, SOURCE_LOADER)
    else:
        loader_name = "" if loader is None else class_name(loader)
        record = write if journal.is_tended and loader_name else add
        record("find", asked[0], cpu, name, origin, asked, loader_name)


def begin_search(path: object, finders: "list[object]") -> "int | None":
    """Returns the CPU clock, or None if this search is not timed."""
    if imports_cap.is_reached:
        return None
    if path is None:
        note_search_path()
    if finders != last_finders:
        last_finders[:] = finders
        add("finders", list(map(class_name, finders)))
    return int((clock_of_search or cpu_clock)())


def twin_of_find_spec(original: "Any") -> "Any":
    # The twin has the import system's globals, so it gets all of ours from here.
    state, now, excused, end = sys, wall_clock, excuse, add_find
    begin: Any = None
    acquire, release = builtin("_imp").acquire_lock, builtin("_imp").release_lock
    ask_old_kind = original.__globals__.get(OLD_KIND)
    copies = COPYING in original.__code__.co_names

    def twin(name: str, path: "Any", target: "Any" = None) -> "Any":
        finders, spec, cpu, asked = state.meta_path, None, None, []
        if not finders:
            return original(name, path, target)
        was_loaded = name in state.modules
        try:
            cpu = begin and begin(path, finders)
        except Exception as error:
            excused(error)
        try:
            for finder in list(finders) if copies else finders:
                asked.append(now())
                acquire()
                try:
                    try:
                        ask = finder.find_spec
                    except AttributeError:
                        spec = ask_old_kind and ask_old_kind(finder, name, path)
                        # The two calls are as many lines apart as in the original, so that both
                        # have their usual line in a traceback.
                    else:
                        spec = ask(name, path, target)
                finally:
                    release()
                if spec is None:
                    continue
                # If a finder has imported the module meanwhile, that one's spec counts.
                if not was_loaded and name in state.modules:
                    loaded = getattr(state.modules[name], "__spec__", None)
                    spec = spec if loaded is None else loaded
                break
            return spec
        finally:
            try:
                if cpu is not None and asked:
                    end(name, spec, cpu, asked)
            except Exception as error:
                excused(error)

    result = looking_like(original, twin, line_that_asks)
    begin = begin_search
    return result


def line_that_asks(find_spec: "Any") -> int:
    finder: Any = type("Finder", (), {"find_spec": staticmethod(line_of_caller)})
    finders, sys.meta_path = sys.meta_path, [finder]
    try:
        return int(find_spec("", None))
    finally:
        sys.meta_path = finders


class TimingFinder:
    """For an import system whose private names we do not know: times the finders after it."""

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        finders = [finder for finder in sys.meta_path if finder is not cls]
        cpu, starts, spec = cpu_clock(), [], None
        for finder in finders:
            starts.append(wall_clock())
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                break
        write("finders", list(map(class_name, finders)))
        add_find(name, spec, cpu, starts or [wall_clock()])
        return spec


def time_searches(bootstrap: "Any") -> None:
    code = getattr(getattr(bootstrap, "_find_spec", None), "__code__", None)
    if code and {*code.co_names} - {OLD_KIND, COPYING} == KNOWN_NAMES:
        bootstrap._find_spec = twin_of_find_spec(bootstrap._find_spec)
    else:
        sys.meta_path.insert(0, TimingFinder)
