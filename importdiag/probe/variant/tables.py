"""Watches the dicts, lists, sets and attributes that modules hold. For effects.py; never timed.

Each object is walked once, and belongs to the first module that leads to it: its home. All that a
shelf of tables refers to is listed by one native call, so an unchanged one is quickly passed over.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ABSENT = object()
# The entries of a larger table are data, and are not looked into. Of a huge one, only the length
# is watched.
MOST_ENTERED, MOST_COMPARED = 1000, 20_000
TABLES_ON_A_SHELF = 64
HEAP_TYPE = 1 << 9
FUNCTION, MODULE = type(lambda: 0), type(sys)
THREAD_LOCAL = sys.modules["_thread"]._local
# It is the address too, but `id` raises an audit event.
identity = object.__hash__
# What these hold is watched, though they cannot change themselves.
HOLDERS = ("tuple", "method", "staticmethod", "classmethod", "property", "partial", "mappingproxy")
# These keep books that change all the time. process_state.py reads what matters of logging's.
NOT_INHERITED = ("_frozen_importlib", "_frozen_importlib_external", "logging", __name__)
NOT_ENTERED = (*NOT_INHERITED, "typing", "threading")
NOT_WATCHED = (
    "__builtins__", "__spec__", "__loader__", "__warningregistry__", "__annotations__",
    "_value2member_map_", "sys.modules", "sys.path_importer_cache", "sys.lazy_modules",
    "os.environ", "os.environb", "warnings.filters", "_warnings.filters", "_py_warnings.filters",
)  # fmt: skip


def module_of(thing: "Any") -> str:
    """That defines a function or a class, or an object's class."""
    if type(thing) is FUNCTION:
        return str(thing.__module__)
    kind = thing if issubclass(type(thing), type) else type(thing)
    try:
        name = vars(type)["__module__"].__get__(kind)
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def attributes_of(thing: "Any") -> "Any":
    try:
        base: Any = THREAD_LOCAL if issubclass(type(thing), THREAD_LOCAL) else object
        names = base.__getattribute__(thing, "__dict__")
    except Exception:
        return None
    return names if type(names) is dict else None


def are_same(old: "Any", new: "Any") -> bool:
    """Lists compare by length and identity first, so `__eq__` runs only for a replaced entry."""
    try:
        return bool(old == new)
    except Exception:
        return False


class Table:
    __slots__ = ("content", "is_private", "keys", "owner", "path", "values")

    def __init__(self, content: "Any", owner: "Any", path: str, is_private: bool) -> None:
        """`owner` is the module, class or object whose attributes these are, if any."""
        self.content, self.owner, self.path, self.is_private = content, owner, path, is_private
        self.keys: Any = None
        self.values: list[Any] = []


class Shelf:
    """A few tables of one home."""

    def __init__(self, home: "Any") -> None:
        self.home = home
        self.tables: list[Table] = []
        self.watched: list[Any] = []
        self.huge: list[Any] = []
        self.last: list[Any] = []


class Tables:
    def __init__(self, referents: "Any", on_definition: "Any") -> None:
        """`on_definition` is told of each function and class that is found."""
        self._referents, self._on_definition = referents, on_definition
        self.shelves: list[Shelf] = []
        # Each home's latest shelf, and those whose listing is out of date.
        self._latest: dict[Any, Shelf] = {}
        self._stale: set[Shelf] = set()
        # By identity. The objects are kept, so that it stays theirs.
        self._seen: dict[int, Any] = {}
        self._kinds: dict[int, tuple[Any, str, list[Any]]] = {}

    def add(self, modules: "list[Any]") -> None:
        """Each has a `name`, and says whether it `is_own` or `is_standard`."""
        found = []
        for each in modules:
            module = sys.modules.get(each.name)
            names = attributes_of(module)
            is_wanted = each.is_own or each.name not in NOT_ENTERED
            if is_wanted and names is not None and identity(names) not in self._seen:
                self._seen[identity(names)] = names
                found.append((each, Table(names, module, each.name, False)))
        for home, table in found:
            self._walk(home, self._watch(home, table))

    def changes(self, shelves: "list[Shelf]") -> "Any":
        """The home, the table, and each changed entry: its key, and its old and new value."""
        for shelf in [it for it in shelves if not are_same(it.last, self._listing(it))]:
            waiting = []
            for table in shelf.tables:
                keys, values = self._entries(table)
                if are_same(table.values, values):
                    continue
                changed = differences(table.keys, table.values, keys, values)
                table.keys, table.values = keys, values
                waiting += self._inside(shelf.home, table, [(key, new) for key, _, new in changed])
                yield shelf.home, table, changed
            self._stale.add(shelf)
            self._walk(shelf.home, waiting)

    def _listing(self, shelf: Shelf) -> "list[Any]":
        listing: list[Any] = self._referents(*shelf.watched)
        listing.extend(map(len, shelf.huge))
        return listing

    def _entries(self, table: Table) -> "tuple[Any, list[Any]]":
        content = table.content
        _, kind, slots = self._kind_of(type(content))
        if kind == "slots":
            return [it.__name__ for it in slots], [read_slot(it, content) for it in slots]
        if kind == "dict" and dict.__len__(content) <= MOST_COMPARED:
            return list(dict.keys(content)), list(dict.values(content))
        is_huge = kind != "cell" and len(content) > MOST_COMPARED
        return None, [len(content)] if is_huge else self._referents(content)

    def _kind_of(self, kind: "Any") -> "tuple[Any, str, list[Any]]":
        if identity(kind) not in self._kinds:
            self._kinds[identity(kind)] = (kind, *classified(kind))
        return self._kinds[identity(kind)]

    def _watch(self, home: "Any", table: Table) -> "list[Any]":
        """Returns what it leads to."""
        shelf = self._latest.get(home)
        if not shelf or len(shelf.tables) >= TABLES_ON_A_SHELF:
            shelf = self._latest[home] = Shelf(home)
            self.shelves.append(shelf)
        self._stale.add(shelf)
        # From 3.13, it is the object that refers to the values of its dict.
        is_of_an_object = self._kind_of(type(table.owner))[1] not in ("", "class", "function")
        shelf.watched += [table.owner] * (is_of_an_object and table.owner is not table.content)
        shelf.tables.append(table)
        table.keys, table.values = self._entries(table)
        is_sized = self._kind_of(type(table.content))[1] in ("dict", "list")
        is_huge = is_sized and not table.keys and len(table.content) > MOST_COMPARED
        (shelf.huge if is_huge else shelf.watched).append(table.content)
        if len(table.values) > MOST_ENTERED and table.owner is None:
            return []
        keys = table.keys or [None] * len(table.values)
        return self._inside(home, table, zip(keys, table.values))

    def _inside(self, home: "Any", table: Table, entries: "Any") -> "list[Any]":
        found, seen = [], self._seen
        for key, value in entries:
            kind = type(value)
            if kind is str or identity(value) in seen or not self._kind_of(kind)[1]:
                continue
            if kind is FUNCTION and not (home.is_own or value.__closure__):
                continue
            if table.owner is None or type(key) is not str:
                found.append((value, table.path, table.is_private))
            elif key not in NOT_WATCHED and (path := f"{table.path}.{key}") not in NOT_WATCHED:
                found.append((value, path, table.is_private or key[:1] == "_"))
        if home.is_own:
            return found
        # The standard library's private tables are caches too.
        return [it for it in found if "cache" not in it[1].lower() and not it[2] & home.is_standard]

    def _walk(self, home: "Any", waiting: "list[Any]") -> None:
        for thing, path, is_private in waiting:
            _, kind, slots = self._kind_of(type(thing))
            if not kind or identity(thing) in self._seen:
                continue
            self._seen[identity(thing)] = thing
            names = None
            if kind in ("function", "class") and module_of(thing) in NOT_ENTERED:
                continue
            if kind == "function":
                self._on_definition(thing)
                names = attributes_of(thing) if home.is_own else None
                held = (*(thing.__closure__ or ()), *(thing.__defaults__ or ()))
                waiting += [(it, path, True) for it in held]
            elif kind == "holder":
                held = self._referents(thing)
                waiting += [(it, path, is_private) for it in held[:MOST_ENTERED]]
            elif kind == "class":
                if vars(type)["__flags__"].__get__(thing) & HEAP_TYPE:
                    self._on_definition(thing)
                    (names,) = self._referents(vars(type)["__dict__"].__get__(thing))
            else:
                names = attributes_of(thing)
                if kind != "object":
                    waiting += self._watch(home, Table(thing, slots and thing, path, is_private))
            if names is not None and identity(names) not in self._seen:
                self._seen[identity(names)] = names
                waiting += self._watch(home, Table(names, thing, path, is_private))
        while self._stale:
            shelf = self._stale.pop()
            shelf.last = self._listing(shelf)


def classified(kind: "Any") -> "tuple[str, Any]":
    """How its objects are walked, and their slots. Empty for those that are not."""
    bases = vars(type)["__mro__"].__get__(kind)
    name, native = vars(type)["__name__"].__get__(kind), {identity(it) for it in bases}
    if identity(MODULE) in native or any(module_of(it) in NOT_INHERITED for it in bases):
        return "", None
    for base, word in ((type, "class"), (dict, "dict"), (list, "list"), (set, "list")):
        if identity(base) in native:
            return word, None
    if module_of(kind) in ("builtins", "collections", "functools"):
        words = {"function": "function", "deque": "list", "cell": "cell"}
        if name in words or name in HOLDERS:
            return words.get(name, "holder"), None
    if module_of(kind) in NOT_ENTERED:
        return "", None
    members = [vars(type)["__dict__"].__get__(it) for it in bases]
    slots = [
        each
        for names in members
        if "__slots__" in names
        for each in names.values()
        if type(each).__name__ == "member_descriptor"
    ]
    if slots:
        return "slots", slots
    if identity(THREAD_LOCAL) in native or any("__dict__" in names for names in members):
        return "object", None
    return "holder" if identity(tuple) in native else "", None


def read_slot(slot: "Any", thing: "Any") -> "Any":
    try:
        return slot.__get__(thing)
    except AttributeError:
        return ABSENT


def differences(old_keys: "Any", old: "Any", new_keys: "Any", new: "Any") -> "list[Any]":
    """Keys are matched by identity, as hashing them might run the target's code."""
    if old_keys is None or new_keys is None:
        before, after = set(map(identity, old)), set(map(identity, new))
        added = [(None, ABSENT, it) for it in new if identity(it) not in before]
        removed = [(None, it, ABSENT) for it in old if identity(it) not in after]
        return added + removed or [(None, ABSENT, ABSENT)]
    count = len(old)
    if are_same(old, new[:count]):
        return [(key, ABSENT, value) for key, value in zip(new_keys[count:], new[count:])]
    was = {identity(key): (key, value) for key, value in zip(old_keys, old)}
    pairs = [
        (key, was.pop(identity(key), (0, ABSENT))[1], value) for key, value in zip(new_keys, new)
    ]
    return [it for it in pairs if it[1] is not it[2]] + [(*it, ABSENT) for it in was.values()]


def start(home: str, plan: "dict[str, Any]") -> None:
    plan.update(Tables=Tables, module_of=module_of, attributes_of=attributes_of, ABSENT=ABSENT)
