"""Notes what each import changes outside its own module. Follows survey.py; never timed.

The process and the modules' tables are compared before and after. A change belongs to the module
whose body was running. fixes/deferring/effects.py decides who could see it.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How much is compared besides the process: no tables, the running module's, own code's, or all.
PROCESS, ITSELF, OWN, ALL = range(4)
# Each module means a look at all the tables before it. This many entries take about ten seconds.
MOST_ENTRIES = 600_000_000
# Comparing after each line only serves to name the line. It ends once this many entries have been
# compared for it, which takes about half a second.
ENTRIES_FOR_LINES = {ALL: 5_000_000, OWN: 30_000_000}
ENTRIES_FOR_A_SHELF = 50
MOST_LINES_OF_DEPENDENCIES, MOST_STEPS = 1000, 5000
# With a docstring, and the test for a type checker.
IMPORTS = (b"import ", b"from ", b'"""', b"if TYPE_CHECKING:")
# How far from a table's new entry the importer's code is looked for.
MOST_HOPS, MOST_LOOKED_AT = 3, 200
ACTS = {
    "os.mkdir": "file", "os.remove": "file", "os.rename": "file", "os.rmdir": "file",
    "os.symlink": "file", "os.chmod": "file", "open": "file", "sqlite3.connect": "database",
    "socket.connect": "connection", "socket.bind": "connection", "subprocess.Popen": "program",
    "os.system": "program",
}  # fmt: skip
# The position of a Mersenne Twister from which nothing has been drawn.
SEEDED = 624
VENDORING = ("vendor", "vendored", "third_party", "extern")
SHARED = ("builtins", "sys")
WRITING = os.O_WRONLY | os.O_RDWR
FUNCTION, MODULE = type(lambda: 0), type(sys)
# An audit hook is not traced, so what it is handed runs several times quicker.
UNTRACED = "importdiag.call"


def package_of(module: str) -> str:
    """That of a vendored copy is the one that was copied."""
    parts = module.split(".")
    copied = (name for outer, name in zip(parts, parts[1:]) if outer.lstrip("_") in VENDORING)
    return next(copied, parts[0])


class Body:
    """A module that is being imported."""

    def __init__(self, name: str, file: str, is_own: bool, is_standard: bool) -> None:
        self.name, self.file, self.is_own, self.is_standard = name, file, is_own, is_standard
        self.package = package_of(name)
        # The line that has run since the last comparison, if that is known.
        self.line = 0
        # More than imports and plain definitions has run since all the tables were compared.
        self.has_acted = False
        self.idle: set[int] = set()
        # The body by which its package was entered. A dependency's tables are compared only there.
        self.entry = self
        # By kind and item: the first line to change it, and the values before and now.
        self.settings: dict[tuple[str, Any], tuple[int, Any, Any]] = {}
        self.effects: dict[tuple[Any, ...], None] = {}

    def note(self, line: int, kind: str, subject: str = "", home: str = "") -> None:
        self.effects[self.file, line, kind, subject, home] = None


def _may_decorate(row: bytes) -> bool:
    return row.startswith(b"@") or row.endswith(b")")


def packages_named_in(files: "set[str]") -> "set[str]":
    """Errs towards too many."""
    words = set(SHARED)
    for file in filter(os.path.isfile, files):
        with open(file, "rb") as source:
            rows = b" ".join(row for row in source if b"import " in row)
        words.update(rows.decode("latin-1").replace(".", " ").replace(",", " ").split())
    return words


class Observer:
    def __init__(self, plan: "dict[str, Any]") -> None:
        self._write, self._own_files = plan["write"], set(plan["own"])
        self._process, self._module_of = plan["process_state"], plan["module_of"]
        self._absent, self._thread = plan["ABSENT"], sys.modules["_thread"]
        self._attributes_of = plan["attributes_of"]
        self._referents = plan["import_unnoticed"]("gc").get_referents
        weakly = plan["import_unnoticed"]("_weakref").ref
        self._tables = plan["Tables"](self._referents, weakly, self._on_definition)
        self._standard = os.path.dirname(os.__file__) + os.sep
        self._pid, self._lock, self._is_busy = os.getpid(), self._thread.RLock(), False
        self._main = Body("__main__", "", True, False)
        self._stacks: dict[int, list[Body]] = {}
        self._own = {"__main__"}
        self._named = packages_named_in(self._own_files)
        # The modules whose tables are not watched yet, and the line that made each own definition.
        specs = (vars(it).get("__spec__") for it in sys.modules.values() if type(it) is MODULE)
        loaded = map(self._body_of, filter(None, specs))
        self._new = [*(it for it in loaded if it.package in self._named), self._main]
        self._born: dict[int, int] = {}
        self._acting = self._main
        self._last_depth, self._lines_left = ALL, MOST_LINES_OF_DEPENDENCIES
        self._entries = self._for_lines = 0

    def _stack(self) -> "list[Body]":
        return self._stacks.setdefault(self._thread.get_ident(), [self._main])

    def begin(self, spec: "Any") -> None:
        stack, body = self._stack(), self._body_of(spec)
        outer = stack[-1]
        is_asked_for = self._note_way(body)
        is_foreign = not (body.is_own or (is_asked_for if outer is self._main else outer.is_own))
        # What a dependency imports while the program runs is behind no statement of own code.
        is_at_run_time = outer.entry is self._main
        if is_foreign and (body.package == outer.package or body.is_standard or is_at_run_time):
            body.entry = outer.entry
        self._compare(outer, self._depth_for(outer) if body.entry is body else PROCESS)
        stack.append(body)
        # Own code cannot see the tables of a package that it never imports.
        if not is_foreign or body.package in self._named:
            self._new.append(body)

    def end(self, has_failed: bool) -> None:
        *_, outer, body = stack = self._stack()
        self._compare(body, self._depth_for(body) if body.entry is body else PROCESS)
        stack.pop()
        self._note_settings(body)
        # A module that failed is gone, so whoever went on without it has its effects.
        for effect in body.effects:
            if has_failed:
                outer.effects[effect] = None
            else:
                self._tell("effect", body.name, *effect)

    def _depth_for(self, body: Body) -> int:
        if body.is_own and body.line and not body.has_acted:
            return ITSELF
        if self._entries > MOST_ENTRIES:
            body.entry.note(0, "unknown")
            return PROCESS
        return ALL

    def _body_of(self, spec: "Any") -> Body:
        file = os.path.abspath(spec.origin) if spec.has_location and spec.origin else ""
        is_standard = self._is_standard(file) or not file
        is_standard |= os.path.basename(os.path.dirname(file)) in ("lib-dynload", "DLLs")
        if is_own := file in self._own_files:
            self._own.add(spec.name)
        return Body(spec.name, file, is_own, is_standard and not is_own)

    def _note_way(self, body: Body) -> bool:
        """Returns whether the body of an own module asks for it."""
        frame: Any = sys._getframe()
        places: list[object] = []
        asker = None
        while frame := frame.f_back:
            file = frame.f_code.co_filename
            asker = asker or (not file.startswith("<frozen imp") and frame.f_code)
            if self._is_own(file):
                places += [file, frame.f_lineno or 0]
        self._tell("way", body.name, *places)
        return bool(asker and asker.co_name == "<module>" and self._is_own(asker.co_filename))

    def line_tracer(self, frame: "Any") -> "Any":
        """For the frame of a module's body, if its lines are to be told apart."""
        body, steps = self._stack()[-1], 0
        is_its_body = frame.f_globals.get("__name__") == body.name and not body.line
        is_wanted = body.is_own or (self._lines_left > 0 and not body.is_standard)
        if not (is_its_body and is_wanted and os.path.isfile(body.file)):
            return None
        with open(body.file, "rb") as source:
            rows = [b"", *(row.strip() for row in source)]
        # An import, or a function with no decorator, leaves its changes to the next comparison.
        idle = body.idle = {
            at
            for at, row in enumerate(rows)
            if row.startswith(IMPORTS)
            or (row.startswith(b"def ") and not _may_decorate(rows[at - 1]))
        }
        seen = set()

        def on_line(line: int) -> bool:
            """Returns whether to go on."""
            nonlocal steps
            steps += 1
            if steps > MOST_STEPS or not (body.is_own or self._lines_left > 0):
                body.line = 0
                return False
            # A loop is compared in its first round, and at its end.
            if line not in seen and body.line and body.line not in idle:
                self._lines_left -= not body.is_own
                affordable = (it for it in (ALL, OWN) if self._for_lines < ENTRIES_FOR_LINES[it])
                self._compare(body, next(affordable, PROCESS) if body.is_own else PROCESS, True)
            seen.add(line)
            body.line, body.has_acted = line, body.has_acted or line not in idle
            return True

        return on_line

    def _compare(self, body: Body, depth: int, is_for_a_line: bool = False) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            if self._is_busy:
                return
            self._is_busy, self._acting = True, body
            try:
                for kind, item, old, new in self._process.changes(depth != PROCESS):
                    line, first, _ = body.settings.get((kind, item), (body.line, old, new))
                    body.settings[kind, item] = line, first, new
                entries = self._compare_tables(body, depth) if depth != PROCESS else 0
                self._tables.let_go()
                self._entries += entries
                self._for_lines += entries * is_for_a_line
                # An import inside a line does not end it.
                body.has_acted &= depth != ALL or not (is_for_a_line or body.line in body.idle)
            except Exception as error:
                self._write("unobserved", type(error).__name__)
            finally:
                self._is_busy = False
                # A look at one module's tables is made only where the others cannot have changed.
                self._last_depth = ALL if depth == ITSELF else depth

    def _compare_tables(self, body: Body, depth: int) -> int:
        """Returns how many entries it compared."""
        shelves = [it for it in self._tables.shelves if it.home.is_own or depth == ALL]
        shelves = [it for it in shelves if it.home is body] if depth == ITSELF else shelves
        # What a module makes is at home in it, and not in the table that it is put into.
        shelves.sort(key=lambda shelf: shelf.home is not body)
        changes = list(self._tables.changes(shelves))
        # A package has its submodules' names only from them, and own code a dependency's.
        self._tables.add(sorted(self._new, key=lambda it: (it.is_own, -it.name.count("."))))
        self._new = [it for it in self._new if it.name not in sys.modules and it in self._stack()]
        actor = body.entry
        # What a dependency imports for itself is part of it.
        inside = () if actor.is_own else [it.package for it in self._stack() if not it.is_own]
        for home, table, entries in () if actor.is_standard or actor is self._main else changes:
            is_inside = home.name == actor.name or (not home.is_own and home.package in inside)
            line = body.line if body.is_own and self._last_depth >= ALL - home.is_own else 0
            for entry in () if is_inside else entries[:MOST_LOOKED_AT]:
                self._note_entry(actor, line, home, table, *entry)
        return sum(len(it.last) + ENTRIES_FOR_A_SHELF for it in shelves)

    def _note_entry(
        self, actor: Body, line: int, home: "Any", table: "Any", key: "Any", old: "Any", new: "Any"
    ) -> None:
        is_attribute = table.of is not None and type(key) is str
        is_first = old is self._absent or old is None
        if is_attribute and self._is_bookkeeping(table, key, old, new):
            return
        path = f"{table.path}.{key}" if is_attribute else table.path
        is_private = table.is_private or (is_attribute and key[:1] == "_")
        code = self._code_of(actor, [key, new])
        is_standard = home.is_standard and home.name not in SHARED
        if home.is_own:
            # A library's object fills in its own attributes when it is first used.
            is_of_a_library = is_attribute and not issubclass(table.of, (type, MODULE))
            is_of_a_library = is_of_a_library and self._module_of(table.of) not in self._own
            if is_of_a_library and is_first and key[:1] == "_" and code is None:
                return
        elif (
            "cache" in path.lower()
            # The standard library fills in its own values on first use, and libraries tell it of
            # their types. What own code assigns there is seen from its statements.
            or (is_standard and (code is None or (is_first and not actor.is_own)))
            or (code is None and (is_private or (is_first and self._is_of(home, new))))
            # A counter; or an entry for a class, which only those who have the class can ask for.
            or (type(old) is int and type(new) is int and new > old and is_attribute)
            or (code is not None and code is key)
        ):
            return
        line = line or self._born.get(id(code), 0)
        kind = "attribute" if is_attribute else "table" if code is None else "registration"
        actor.note(line, kind, path, home.name)

    def _is_of(self, body: Body, thing: "Any") -> bool:
        return package_of(self._module_of(thing)) == body.package

    def _is_bookkeeping(self, table: "Any", key: str, old: "Any", new: "Any") -> bool:
        """What Python, a lazy module or a cached property stores by itself."""
        if type(old).__name__ == "lazy_import":
            return True
        if key[:2] == key[-2:] == "__" and type(new) is not FUNCTION:
            return True
        if issubclass(table.of, MODULE):
            is_lazy = "__getattr__" in table.content or hasattr(table.of, "__getattr__")
            return old is self._absent and (is_lazy or issubclass(type(new), MODULE))
        members = (vars(it)[key] for it in table.of.__mro__ if key in vars(it))
        kind = type(next(members, None))
        is_cached = hasattr(kind, "__get__") and kind.__name__ != "member_descriptor"
        return old is self._absent and is_cached

    def _code_of(self, actor: Body, things: "list[Any]") -> "Any":
        """A function, class or object of the importer's that these refer to."""
        names = self._attributes_of(sys.modules.get(actor.name)) if actor.is_own else None
        made = {id(it) for it in (names or {}).values() if hasattr(type(it), "__weakref__")}
        for _ in range(MOST_HOPS):
            further = []
            for thing in things[:MOST_LOOKED_AT]:
                is_own = self._module_of(thing) in self._own
                if is_own if actor.is_own else self._is_of(actor, thing):
                    return thing
                if type(thing) is FUNCTION:
                    further += self._referents(*thing.__closure__ or ())
                elif not issubclass(type(thing), (type, MODULE)):
                    if id(thing) in made:
                        return thing
                    further += self._referents(thing)[:MOST_LOOKED_AT]
            things = further
        return None

    def _on_definition(self, thing: "Any") -> None:
        body = self._acting
        if not body.is_own or body is self._main or self._module_of(thing) != body.name:
            return
        if type(thing) is FUNCTION:
            self._born[id(thing)] = thing.__code__.co_firstlineno
            return
        line = self._born[id(thing)] = body.line if self._last_depth != PROCESS else 0
        for base in vars(type)["__mro__"].__get__(thing):
            if (home := self._module_of(base)) not in (body.name, "builtins"):
                body.note(line, "subclass", vars(type)["__name__"].__get__(base), home)

    def _note_settings(self, body: Body) -> None:
        """What it set and then put back is no effect."""
        for (kind, item), (line, old, new) in body.settings.items():
            if old == new or (body.is_standard and kind != "readline"):
                continue
            if kind == "warnings":
                _, message, category, module, _ = item
                home = self._module_of(category)
                is_narrow = message or module or home != "builtins"
                if home == body.name or (is_narrow and not body.is_own):
                    continue
            if kind.endswith("random") and new[-1] != SEEDED:
                kind = "draw"
            subject = (
                os.fsdecode(item)
                if kind in ("environment", "logger", "new logger", "context")
                else ""
            )
            body.note(line, kind, subject)

    def on_act(self, event: str, arguments: "Any") -> None:
        if (body := self._stack()[-1]) is self._main or not body.is_own:
            return
        is_reading = event == "open" and not (arguments[2] or 0) & WRITING
        is_nothing = type(arguments[0]) is int or arguments[0] == os.devnull
        if is_nothing or (is_reading and os.path.isabs(arguments[0])):
            return
        frame: Any = sys._getframe(2)
        while self._is_standard(file := frame.f_code.co_filename) and "tempfile" not in file:
            frame = frame.f_back
        # A dependency's files are its own affair, and nobody else sees a temporary one.
        # A function uses a database in memory only to try something out.
        if self._is_own(file) and (arguments[0] != ":memory:" or frame.f_code.co_name[0] == "<"):
            body.note(body.line, "relative path" if is_reading else ACTS[event])

    def on_variable(self, name: "Any") -> None:
        """A variable is read, or with no name all of them."""
        body = self._stack()[-1]
        if body is not self._main and not body.is_standard and (name or body.is_own):
            body.note(body.line, "variable read", str(name))

    def _is_own(self, file: str) -> bool:
        return (file if file[:1] in "</" else os.path.abspath(file)) in self._own_files

    def _is_standard(self, file: str) -> bool:
        is_frozen = file.startswith("<frozen ") and not file.startswith("<frozen imp")
        return is_frozen or (file.startswith(self._standard) and "-packages" not in file)

    def _tell(self, *fields: object) -> None:
        if os.getpid() == self._pid:
            self._write(*fields)


def start(home: str, plan: "dict[str, Any]") -> None:
    observer, bootstrap = Observer(plan), vars(sys.modules["_frozen_importlib"])
    load, audit, events = bootstrap["_load_unlocked"], sys.audit, {*ACTS, UNTRACED}

    def on_audit(event: str, arguments: "Any") -> None:
        if event not in events:
            return
        try:
            arguments[0](arguments[1]) if event == UNTRACED else observer.on_act(event, arguments)
        except Exception as error:
            plan["write"]("unobserved", type(error).__name__)

    def load_observed(spec: "Any") -> "Any":
        audit(UNTRACED, observer.begin, spec)
        has_failed = True
        try:
            module, has_failed = load(spec), False
            return module
        finally:
            audit(UNTRACED, observer.end, has_failed)

    def get_variable(variables: "Any", name: "Any") -> "Any":
        observer.on_variable(name)
        return get(variables, name)

    def list_variables(variables: "Any") -> "Any":
        observer.on_variable("")
        return listing(variables)

    environment: Any = type(os.environ)
    get, environment.__getitem__ = environment.__getitem__, get_variable
    listing, environment.__iter__ = environment.__iter__, list_variables
    sys.addaudithook(on_audit)
    # Another audit hook may have refused ours.
    audit(UNTRACED, plan["write"], "observing")
    bootstrap["_load_unlocked"], plan["line_tracer"] = load_observed, observer.line_tracer
