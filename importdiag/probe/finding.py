"""Times the search for a module, and each finder's part in it.

The import system holds its global lock for each finder that it asks. That `with` block is timed, so
no frame of ours is beneath a finder.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .boot import builtin
    from .imports import imports_cap
    from .journal import (
        add,
        cpu_clock,
        current_frame,
        excuse,
        journal,
        thread_key,
        wall_clock,
        write,
    )

source_loader = getattr(sys.modules["_frozen_importlib_external"], "SourceFileLoader", None)
SOURCE_LOADER = "_frozen_importlib_external.SourceFileLoader"
# The variables of `_find_spec` that are read, and the one that is added to them.
SEARCH_VARIABLES, SEARCH_SO_FAR = {"name", "path", "meta_path", "spec"}, "importdiag's times"
last_path: "list[str]" = []
last_finders: "list[object]" = []
# How many of the next finders know only built-in or frozen modules, by how many have been asked.
turns_to_pass: "dict[int, int]" = {}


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


def note_finders(finders: "list[object]") -> None:
    bootstrap = sys.modules["_frozen_importlib"]
    own = [bootstrap.BuiltinImporter, bootstrap.FrozenImporter]
    last_finders[:] = finders
    place = next((at for at in range(len(finders) - 2) if finders[at : at + 2] == own), None)
    turns_to_pass.clear()
    if place is not None:
        turns_to_pass.update({place: 2, place + 1: 1})
    add("finders", list(map(class_name, finders)))


def time_finders(context: "Any") -> None:
    """Only the variables of `_find_spec` tell how a search is going, and they are costly to read.
    So that is not done after the two finders that are sure to find nothing."""
    interpreter = builtin("_imp")
    acquire, release = interpreter.acquire_lock, interpreter.release_lock
    built_in, is_frozen = frozenset(sys.builtin_module_names), interpreter.is_frozen
    # By thread: the search's list of times, once for each turn that is to be passed over.
    passing: dict[int, list[list[int]]] = {}

    def enter(self: "Any") -> None:
        if passing and (turns := passing.get(thread_key())):
            turns.pop().append(wall_clock())
            if not turns:
                del passing[thread_key()]
        else:
            self.began = wall_clock(), cpu_clock()
        acquire()

    def leave(self: "Any", kind: "Any", value: "Any", traceback: "Any") -> None:
        release()
        if self.began is None:
            return
        try:
            search, (start, cpu) = current_frame(1).f_locals, self.began
            name, finders, spec = search["name"], search["meta_path"], search.get("spec")
            if SEARCH_SO_FAR in search:
                cpu, asked = search[SEARCH_SO_FAR]
                asked.append(start)
            elif imports_cap.is_reached:
                return
            else:
                cpu, asked = search[SEARCH_SO_FAR] = cpu, [start]
                if search["path"] is None:
                    note_search_path()
                if finders != last_finders:
                    note_finders(finders)
            if spec is not None or kind or len(asked) >= len(finders):
                add_find(name, spec, cpu, asked)
            elif len(asked) in turns_to_pass and not (name in built_in or is_frozen(name)):
                passing[thread_key()] = [asked] * turns_to_pass[len(asked)]
        except Exception as error:
            excuse(error)

    context.__enter__, context.__exit__, context.began = enter, leave, None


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
    if code and "_ImportLockContext" in code.co_names and {*code.co_varnames} >= SEARCH_VARIABLES:
        time_finders(bootstrap._ImportLockContext)
    else:
        sys.meta_path.insert(0, TimingFinder)
