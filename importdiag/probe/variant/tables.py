"""Watches the dicts, lists, sets and attributes that modules hold. For effects.py; never timed.

Each object is walked once, and belongs to the first module that leads to it: its home. All that a
shelf of tables refers to is listed by one native call, so an unchanged one is quickly passed over.

No object of the target's is kept alive, as its end may close a file or free a lock. Only tables
are held, until their object dies or a comparison finds them dropped.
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
# Of a table: as its `content`, on its shelf, among those seen, and as the argument.
OUR_REFERENCES = 4
HEAP_TYPE = 1 << 9
FUNCTION, MODULE = type(lambda: 0), type(sys)
THREAD_LOCAL = sys.modules["_thread"]._local
# It is the address too, but `id` raises an audit event.
identity = object.__hash__
# What these hold is watched, though they cannot change themselves.
HOLDERS = ("tuple", "method", "staticmethod", "classmethod", "property", "partial", "mappingproxy")
# Nothing can tell how long these live.
LASTING = (
    "str", "int", "float", "bool", "NoneType", "object", "function", "module", "lazy_import",
    "builtin_function_or_method", "staticmethod", "classmethod", "property", "ReferenceType",
    "getset_descriptor", "member_descriptor", "method_descriptor", "wrapper_descriptor",
)  # fmt: skip
# These keep books that change all the time. process_state.py reads what matters of logging's.
NOT_INHERITED = ("_frozen_importlib", "_frozen_importlib_external", "logging", __name__)
NOT_ENTERED = (*NOT_INHERITED, "typing", "threading")
NOT_WATCHED = (
    "__builtins__", "__spec__", "__loader__", "__warningregistry__", "__annotations__",
    "_value2member_map_", "sys.modules", "sys.path_importer_cache", "sys.lazy_modules",
    "os.environ", "os.environb", "warnings.filters", "_warnings.filters", "_py_warnings.filters",
)  # fmt: skip


def of_class(kind: "Any", name: str) -> "Any":
    """Past any metaclass, whose code must not run for our sake."""
    return vars(type)[name].__get__(kind)


def module_of(thing: "Any") -> str:
    """That defines a function or a class, or an object's class."""
    if type(thing) is FUNCTION:
        return str(thing.__module__)
    try:
        name = of_class(thing if issubclass(type(thing), type) else type(thing), "__module__")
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


def has_a_table(function: "Any") -> bool:
    """As a decorator does that keeps its registry in an attribute."""
    return any(issubclass(type(it), (dict, list, set)) for it in function.__dict__.values())


class Address:
    """Stands for an object in a list, and is equal to it."""

    __slots__ = ("value",)

    def __init__(self, thing: "Any") -> None:
        self.value = identity(thing)

    def __eq__(self, other: object) -> bool:
        return identity(other) == self.value


def address_of(thing: "Any") -> int:
    return thing.value if type(thing) is Address else identity(thing)


def are_same(old: "Any", new: "Any") -> bool:
    """Lists compare by length and identity first, so `__eq__` runs only for a replaced entry."""
    try:
        return bool(old == new)
    except Exception:
        return False


class Kind:
    """How the objects of one class are walked."""

    def __init__(self, kind: "Any") -> None:
        self.kind, self.slots = kind, []
        bases, name = of_class(kind, "__mro__"), of_class(kind, "__name__")
        native = {identity(it): it for it in bases}
        members = [of_class(it, "__dict__") for it in bases]
        is_plain = module_of(kind) in ("builtins", "collections", "functools", "weakref")
        # The native class whose length is its length.
        self.base = next((it for it in (dict, list, set) if identity(it) in native), None)
        if identity(MODULE) in native or any(module_of(it) in NOT_INHERITED for it in bases):
            self.walk = ""
        elif identity(type) in native:
            self.walk = "class"
        elif self.base or (is_plain and name in ("deque", "cell")):
            self.walk, self.base = "table", self.base or (kind if name == "deque" else None)
        elif is_plain and (name == "function" or name in HOLDERS):
            self.walk = "function" if name == "function" else "holder"
        elif module_of(kind) in NOT_ENTERED:
            self.walk = ""
        else:
            own_slots = (it for names in members if "__slots__" in names for it in names.values())
            self.slots = [it for it in own_slots if type(it).__name__ == "member_descriptor"]
            has_dict = identity(THREAD_LOCAL) in native or any("__dict__" in it for it in members)
            is_tuple = identity(tuple) in native
            self.walk = "table" if self.slots else "object" if has_dict else "holder" * is_tuple
        if self.walk == "table" and any("__del__" in names for names in members):
            self.walk = "object"
        self.may_be_held = self.walk in ("class", "table") or (is_plain and name in LASTING)


class Table:
    __slots__ = ("content", "ending", "is_private", "keys", "of", "path", "shelf", "values")

    def __init__(self, content: "Any", of: "Any", path: str, is_private: bool) -> None:
        """`of` is the class of the module, class or object whose attributes these are, if any."""
        self.content, self.of, self.path, self.is_private = content, of, path, is_private
        self.keys: Any = None
        self.values: list[Any] = []
        self.shelf: Any = None
        self.ending: Any = None


class Shelf:
    """A few tables of one home."""

    def __init__(self, home: "Any") -> None:
        self.home = home
        self.tables: list[Table] = []
        # Those that the native call lists, and those that are listed one by one.
        self.watched: list[Any] = []
        self.others: list[Table] = []
        self.last: list[Any] = []


class Tables:
    def __init__(self, referents: "Any", weakly: "Any", on_definition: "Any") -> None:
        """`on_definition` is told of each function and class that is found."""
        self._referents, self._weakly, self._on_definition = referents, weakly, on_definition
        self.shelves: list[Shelf] = []
        # Each home's latest shelf, and those whose listing is out of date.
        self._latest: dict[Any, Shelf] = {}
        self._stale: set[Shelf] = set()
        # By identity. What is in here is held, so that its identity stays its own.
        self._seen: dict[int, Any] = {}
        self._tables: dict[int, Table] = {}
        self._kinds: dict[int, Kind] = {}
        self._maybe_dropped: list[int] = []
        # In 3.13, it is an object that refers to the values of its dict.
        sample = Shelf(ABSENT)
        self._are_values_inline = ABSENT not in referents(vars(sample))

    def add(self, modules: "list[Any]") -> None:
        """Each has a `name`, and says whether it `is_own` or `is_standard`."""
        found = []
        for each in modules:
            module = sys.modules.get(each.name)
            names = attributes_of(module)
            is_wanted = each.is_own or each.name not in NOT_ENTERED
            if is_wanted and names is not None and identity(names) not in self._seen:
                self._seen[identity(names)] = names
                found.append((each, Table(names, type(module), each.name, False)))
        for home, table in found:
            self._walk(home, self._watch(home, table))

    def changes(self, shelves: "list[Shelf]") -> "Any":
        """The home, the table, and each changed entry: its key, and its old and new value."""
        for shelf in [it for it in shelves if not are_same(it.last, self._listing(it))]:
            waiting = []
            for table in shelf.tables[:]:
                keys, values = self._entries(table)
                if are_same(table.values, values):
                    continue
                changed = differences(table.keys, table.values, keys, values)
                table.keys, table.values = keys and self._unheld(keys), self._unheld(values)
                self._maybe_dropped += (identity(old) for _, old, _ in changed)
                waiting += self._inside(shelf.home, table, [(key, new) for key, _, new in changed])
                yield shelf.home, table, changed
            self._stale.add(shelf)
            self._walk(shelf.home, waiting)

    def let_go(self) -> None:
        """Of the tables that only we still refer to."""
        while self._maybe_dropped:
            table = self._tables.get(self._maybe_dropped.pop())
            if table and sys.getrefcount(table.content) <= OUR_REFERENCES:
                self._forget(table)

    def _forget(self, table: Table) -> None:
        """An object's death may call this at any moment, so nothing is changed in place."""
        shelf, content = table.shelf, table.content
        self._maybe_dropped += map(identity, table.values)
        self._seen.pop(identity(content), None)
        self._tables.pop(identity(content), None)
        shelf.watched, shelf.last = [it for it in shelf.watched if it is not content], [ABSENT]
        table.content, table.keys, table.values, table.ending = {}, [], [], None

    def _unheld(self, things: "list[Any]") -> "list[Any]":
        kind_of = self._kind_of
        return [
            it if type(it) is str or kind_of(type(it)).may_be_held else Address(it) for it in things
        ]

    def _listing(self, shelf: Shelf) -> "list[Any]":
        listing: list[Any] = self._referents(*shelf.watched)
        for table in shelf.others:
            listing += self._entries(table)[1]
        return listing

    def _entries(self, table: Table) -> "tuple[Any, list[Any]]":
        content = table.content
        kind = self._kind_of(type(content))
        if kind.slots:
            return [it.__name__ for it in kind.slots], [read(it, content) for it in kind.slots]
        if kind.base and (length := kind.base.__len__(content)) > MOST_COMPARED:
            return None, [length]
        if kind.base is dict:
            return list(dict.keys(content)), list(dict.values(content))
        return None, self._referents(content)

    def _kind_of(self, kind: "Any") -> Kind:
        return self._kinds.get(identity(kind)) or self._kinds.setdefault(identity(kind), Kind(kind))

    def _watch(self, home: "Any", table: Table) -> "list[Any]":
        """Returns what it leads to."""
        shelf = self._latest.get(home)
        if not shelf or len(shelf.tables) >= TABLES_ON_A_SHELF:
            shelf = self._latest[home] = Shelf(home)
            self.shelves.append(shelf)
        self._stale.add(shelf)
        shelf.tables.append(table)
        self._tables[identity(table.content)], table.shelf = table, shelf
        keys, values = self._entries(table)
        table.keys, table.values = keys and self._unheld(keys), self._unheld(values)
        base = self._kind_of(type(table.content)).base
        is_inline = (
            self._are_values_inline and table.of and self._kind_of(table.of).walk == "object"
        )
        if is_inline or (base and base.__len__(table.content) > MOST_COMPARED):
            shelf.others.append(table)
        else:
            shelf.watched.append(table.content)
        if len(values) > MOST_ENTERED and table.of is None:
            return []
        return self._inside(home, table, zip(keys or [None] * len(values), values))

    def _inside(self, home: "Any", table: Table, entries: "Any") -> "list[Any]":
        found, seen = [], self._seen
        for key, value in entries:
            kind = type(value)
            if kind is str or identity(value) in seen or not self._kind_of(kind).walk:
                continue
            if kind is FUNCTION and not (home.is_own or value.__closure__ or has_a_table(value)):
                continue
            if table.of is None or type(key) is not str:
                found.append((value, table.path, table.is_private))
            elif key not in NOT_WATCHED and (path := f"{table.path}.{key}") not in NOT_WATCHED:
                found.append((value, path, table.is_private or key[:1] == "_"))
        if home.is_own:
            return found
        # The standard library's private tables are caches too.
        return [it for it in found if not ("cache" in it[1].lower() or it[2] & home.is_standard)]

    def _walk(self, home: "Any", waiting: "list[Any]") -> None:
        passed = set()
        for thing, path, is_private in waiting:
            kind, names = self._kind_of(type(thing)), None
            if not kind.walk or identity(thing) in self._seen or identity(thing) in passed:
                continue
            passed.add(identity(thing))
            if kind.walk in ("function", "class"):
                self._seen[identity(thing)] = thing
                if module_of(thing) in NOT_ENTERED:
                    continue
                self._on_definition(thing)
            if kind.walk == "function":
                names = attributes_of(thing) if home.is_own or has_a_table(thing) else None
                held = (*(thing.__closure__ or ()), *(thing.__defaults__ or ()))
                waiting += [(it, path, True) for it in held]
            elif kind.walk == "holder":
                waiting += [(it, path, is_private) for it in self._referents(thing)[:MOST_ENTERED]]
            elif kind.walk != "class":
                names = attributes_of(thing)
            elif of_class(thing, "__flags__") & HEAP_TYPE:
                (names,) = self._referents(of_class(thing, "__dict__"))
            if kind.walk == "table":
                self._seen[identity(thing)] = thing
                of = type(thing) if kind.slots else None
                waiting += self._watch(home, Table(thing, of, path, is_private))
            if names is not None and identity(names) not in self._seen:
                self._seen[identity(names)] = names
                waiting += self._watch(home, table := Table(names, type(thing), path, is_private))
                self._end_with(table, thing)
        while self._stale:
            shelf = self._stale.pop()
            shelf.last = self._unheld(self._listing(shelf))

    def _end_with(self, table: Table, owner: "Any") -> None:
        if identity(owner) not in self._seen and type(owner).__weakrefoffset__:
            table.ending = self._weakly(owner, lambda _: self._forget(table))


def read(slot: "Any", thing: "Any") -> "Any":
    try:
        return slot.__get__(thing)
    except AttributeError:
        return ABSENT


def differences(old_keys: "Any", old: "Any", new_keys: "Any", new: "Any") -> "list[Any]":
    """Keys are matched by identity, as hashing them might run the target's code."""
    if old_keys is None or new_keys is None:
        before, after = set(map(address_of, old)), set(map(identity, new))
        added = [(None, ABSENT, it) for it in new if identity(it) not in before]
        removed = [(None, it, ABSENT) for it in old if address_of(it) not in after]
        return added + removed or [(None, ABSENT, ABSENT)]
    count = len(old)
    if are_same(old, new[:count]):
        return [(key, ABSENT, value) for key, value in zip(new_keys[count:], new[count:])]
    was = {address_of(key): (key, value) for key, value in zip(old_keys, old)}
    pairs = [(key, was.pop(identity(key), (0, ABSENT))[1], it) for key, it in zip(new_keys, new)]
    replaced = [it for it in pairs if address_of(it[1]) != identity(it[2])]
    return replaced + [(*it, ABSENT) for it in was.values()]


def start(home: str, plan: "dict[str, Any]") -> None:
    plan.update(Tables=Tables, module_of=module_of, attributes_of=attributes_of, ABSENT=ABSENT)
