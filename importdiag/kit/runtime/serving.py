"""Gives the import system a module's code from the pack, in place of its cached bytecode.

Finders, specs and loaders stay Python's own, and are asked in the usual order. So whatever would
have been imported still is, and any other loader is left alone.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from importdiag.probe.boot import builtin

    from .finding import skip_listings
    from .reading_ahead import read_ahead_if_cold, roots_now
    from .stamps import file_type, is_unchanged, source_hash

external: "Any" = sys.modules["_frozen_importlib_external"]
source_loader = external.SourceFileLoader
inherited: "Any" = super
unmarshal, rename_code = external.marshal.loads, builtin("_imp")._fix_co_filename
# In bytes. The window grows while modules are asked for in the order in which they were packed.
SMALLEST_WINDOW, LARGEST_WINDOW = 1 << 16, 1 << 20


class Pack:
    """No descriptor is kept, as the program may count them, or close them all."""

    def __init__(self, path: str, header: bytes, give_up: "Callable[[str], None]") -> None:
        self._path, self.header, self._give_up = path, header, give_up
        # One value, as several threads may import.
        self._window = 0, memoryview(b"")
        self._is_usable = True

    def read(self, at: int, size: int, checksum: bytes) -> "memoryview | None":
        if not self._is_usable:
            return None
        start, window = self._window
        try:
            if at < start or at + size > start + len(window):
                is_next = start <= at <= start + 2 * len(window)
                wanted = min(2 * len(window), LARGEST_WINDOW) if is_next else 0
                start, window = at, memoryview(self._read(at, max(size, wanted, SMALLEST_WINDOW)))
                self._window = start, window
            data = window[at - start : at - start + size]
            if source_hash(0, data) == checksum:
                return data
            # A kit that is made anew while a job runs is no fault.
            is_replaced = self._read(0, len(self.header)) != self.header
            problem = "" if is_replaced else "modules.pack is damaged"
        except OSError as error:
            problem = f"modules.pack cannot be read ({error.strerror})"
        was_usable, self._is_usable = self._is_usable, False
        if problem and was_usable:
            self._give_up(problem)
        return None

    def _read(self, at: int, size: int) -> bytes:
        with file_type(self._path) as file:
            file.seek(at)
            return bytes(file.read(size))


def loading_steps() -> "tuple[Any, ...]":
    """Whoever replaces one of these has something other than the source in mind."""
    loader = source_loader
    return external.SourceLoader.get_code, loader.get_data, loader.path_stats, loader.source_to_code


class PackedCode:
    """Takes the place of `SourceFileLoader.get_code`. It has returned before the real one runs, so
    no traceback has a frame of ours."""

    def __init__(self, pack: Pack, index: "dict[str, Any]", tell: "Any") -> None:
        self._pack, self._index, self._tell = pack, index, tell
        self.kit_header = pack.header
        self._modules, self._edited = index["modules"], index["edited"]
        self._usual_steps, self._edits_hold = loading_steps(), False

    def __get__(self, loader: "Any", owner: "Any" = None) -> "Any":
        plain = inherited(source_loader, owner if loader is None else loader).get_code
        if type(loader) is not source_loader:
            return plain
        return Request(self, loader, plain)

    def code_for(self, loader: "Any") -> "Any":
        attributes = loader.__dict__
        name, path = attributes.get("name"), attributes.get("path")
        is_plain = len(attributes) == 2 and type(name) is str and type(path) is str
        if not (is_plain and loading_steps() == self._usual_steps):
            return None
        entry = self._modules.get(name)
        if entry is None or not is_unchanged(path, entry[0]):
            # Making the kit again would not bring in what was left out on purpose.
            if name not in self._index["left_out"]:
                self._tell("stale" if entry else "absent", name)
            return None
        data = (self._edited and self._edit_of(name)) or self._pack.read(*entry[1:])
        if not data:
            return None
        code = unmarshal(data)
        rename_code(code, path)
        self._tell("packed", name)
        return code

    def _edit_of(self, name: str) -> "bytes | None":
        """Imports were deferred for what those very sources do, so all the edits hold or none."""
        if name in self._edited and not self._edits_hold:
            roots, judged = roots_now(self._index), unmarshal(self._index["judged"])
            if all(is_unchanged(roots[root] + path, source) for root, path, source in judged):
                self._edits_hold = True
            else:
                self._edited = {}
                self._tell("stale", name)
        return self._edited.get(name)  # type: ignore[no-any-return]


class Request:
    """Stands for a loader's bound `get_code`. The source is checked only as it is called."""

    def __init__(self, packed: PackedCode, loader: "Any", plain: "Any") -> None:
        self._packed, self._loader, self.__wrapped__ = packed, loader, plain

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    @property
    def __call__(self) -> "Any":
        code, name, plain = self._packed.code_for(self._loader), self._loader.name, self.__wrapped__
        if code is None:
            return plain
        return lambda fullname: code if fullname == name else plain(fullname)


def serve(path: str, header: bytes, index: "dict[str, Any]", tell: "Any", give_up: "Any") -> None:
    if earlier := getattr(vars(source_loader).get("get_code"), "kit_header", None):
        if earlier != header:
            give_up("another kit comes first on PYTHONPATH")
        return
    tell = tell or (lambda what, subject: None)
    tell("start", path[: -len("/modules.pack")])
    steps = source_loader.get_code, *loading_steps()
    files = (getattr(getattr(it, "__code__", None), "co_filename", "") for it in steps)
    if all(file == "<frozen importlib._bootstrap_external>" for file in files):
        source_loader.get_code = PackedCode(Pack(path, header, give_up), index, tell)
    skip_listings(index)
    read_ahead_if_cold(path, index, tell)
