"""Notes what each import changes outside its own module. Follows survey.py; never timed.

The process and the modules' tables are compared before and after. A change belongs to the module
whose body was running. fixes/deferring/judging/ decides who could see it.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How much is compared besides the process: no tables, the running module's, own code's, or all.
PROCESS, ITSELF, OWN, ALL = range(4)
# Each module means a look at all the tables before it. torch comes to a third of this many entries.
MOST_ENTRIES = 400_000_000
# Comparing after each line only serves to name the line. It ends once this many entries have been
# compared for it, which takes a second or two.
ENTRIES_FOR_LINES = {ALL: 5_000_000, OWN: 30_000_000}
ENTRIES_FOR_A_SHELF = 50
MOST_LINES_OF_DEPENDENCIES, MOST_STEPS = 1000, 5000
# Of one table's changed entries.
MOST_NOTED = 200
# With a docstring, and the test for a type checker.
IMPORTS = (b"import ", b"from ", b'"""', b"if TYPE_CHECKING:")
OF_AN_IMPORT = (
    "IMPORT_NAME", "IMPORT_FROM", "LOAD_CONST", "LOAD_SMALL_INT", "STORE_NAME", "POP_TOP", "RESUME",
    "EXTENDED_ARG", "NOP", "CACHE",
)  # fmt: skip
FUNCTION, MODULE = type(lambda: 0), type(sys)
# An audit hook is not traced, so what it is handed runs several times quicker.
UNTRACED = "importdiag.call"


class Body:
    """A module that is being imported."""

    def __init__(self, name: str, package: str, file: str, is_own: bool, is_standard: bool) -> None:
        self.name, self.file, self.is_own, self.is_standard = name, file, is_own, is_standard
        self.package = package
        # The line that has run since the last comparison, if that is known.
        self.line = 0
        # More than imports and plain definitions has run since all the tables were compared.
        self.has_acted = False
        self.idle: set[int] = set()
        # The body by which its package was entered. A dependency's tables are compared only there.
        self.entry = self
        # For a module of a dependency that may be left unloaded: the packages that it can reach.
        self.reach: set[str] | None = None
        # The offset of its latest import statement around which the tables were compared.
        self.compared_at = 0
        # By kind and item: the first line to change it, and the values before and now.
        self.settings: dict[tuple[str, Any], tuple[int, Any, Any]] = {}
        self.effects: dict[tuple[Any, ...], None] = {}

    def note(self, line: int, kind: str, subject: str = "", home: str = "") -> None:
        self.effects[self.file, line, kind, subject, home] = None


def _may_decorate(row: bytes) -> bool:
    return row.startswith(b"@") or row.endswith(b")")


def packages_named_in(files: "set[str]") -> "set[str]":
    """Errs towards too many."""
    words: set[str] = set()
    for file in filter(os.path.isfile, files):
        with open(file, "rb") as source:
            rows = b" ".join(row for row in source if b"import " in row)
        words.update(rows.decode("latin-1").replace(".", " ").replace(",", " ").split())
    return words


class Observer:
    def __init__(self, plan: "dict[str, Any]") -> None:
        self._write, self._own_files = plan["write"], set(plan["own"])
        self._process, self._module_of = plan["process_state"], plan["module_of"]
        self._package_of, self._thread = plan["package_of"], sys.modules["_thread"]
        referents = plan["import_unnoticed"]("gc").get_referents
        weakly = plan["import_unnoticed"]("_weakref").ref
        self._tables = plan["Tables"](referents, weakly, self._on_definition)
        self._standard = os.path.dirname(os.__file__) + os.sep
        self._pid, self._lock, self._is_busy = os.getpid(), self._thread.RLock(), False
        self._main = Body("__main__", "__main__", "", True, False)
        self._stacks: dict[int, list[Body]] = {}
        self._own = {"__main__"}
        self._changed = plan["Entries"](plan, referents, self._own)
        self._named = {*plan["SHARED"], *packages_named_in(self._own_files)}
        # Each of these answers for its own changes, also to the tables of its package.
        self._suspects: dict[str, list[str]] = plan.get("suspects", {})
        self._named.update(*self._suspects.values())
        opcodes = plan["import_unnoticed"]("opcode").opmap
        self._importing = {opcodes[name] for name in OF_AN_IMPORT if name in opcodes}
        self._most_entries = plan.get("most_entries", MOST_ENTRIES)
        # The modules whose tables are not watched yet.
        specs = (vars(it).get("__spec__") for it in sys.modules.values() if type(it) is MODULE)
        loaded = map(self._body_of, filter(None, specs))
        self._new = [*(it for it in loaded if it.package in self._named), self._main]
        self._acting = self._main
        self._last_depth, self._lines_left = ALL, MOST_LINES_OF_DEPENDENCIES
        self._entries = self._for_lines = 0

    def _stack(self) -> "list[Body]":
        return self._stacks.setdefault(self._thread.get_ident(), [self._main])

    def importing(self) -> "Body | None":
        """The innermost module that this thread is importing."""
        body = self._stack()[-1]
        return None if body is self._main else body

    def begin(self, spec: "Any") -> None:
        stack, body = self._stack(), self._body_of(spec)
        outer = stack[-1]
        is_asked_for = self._note_way(body)
        is_foreign = not (body.is_own or (is_asked_for if outer is self._main else outer.is_own))
        # What a dependency imports while the program runs is behind no statement of own code.
        is_at_run_time = outer.entry is self._main
        if is_foreign and (body.package == outer.package or body.is_standard or is_at_run_time):
            body.entry = outer.entry
        if body.name in self._suspects:
            body.entry, body.reach = body, set(self._suspects[body.name])
        depth = self._depth_for(outer) if self._is_apart(body) else PROCESS
        is_idle = depth == ALL and self._has_only_imported(outer, body)
        self._compare(outer, ITSELF if is_idle else depth)
        stack.append(body)
        # Own code cannot see the tables of a package that it never imports.
        if not is_foreign or body.package in self._named:
            self._new.append(body)

    def end(self, has_failed: bool) -> None:
        *_, outer, body = stack = self._stack()
        self._compare(body, self._depth_for(body) if self._is_apart(body) else PROCESS)
        stack.pop()
        self._process.note_lasting(body, self._module_of)
        # A module that failed is gone, so whoever went on without it has its effects.
        for effect in body.effects:
            if has_failed:
                outer.effects[effect] = None
            else:
                self._tell("effect", body.name, *effect)

    def _is_apart(self, body: Body) -> bool:
        """Whether its changes to tables are told from those of the module that imports it."""
        if not self._suspects:
            return body.entry is body
        outer = next(it for it in reversed(self._stack()) if it is not body)
        return body.reach is not None or (outer.reach is not None and not body.is_standard)

    def _has_only_imported(self, outer: Body, body: Body) -> bool:
        """Since a suspect's tables were last compared. Only its own can have changed then."""
        frame: Any = sys._getframe(2)
        while frame and frame.f_code.co_filename.startswith("<frozen imp"):
            frame = frame.f_back
        if not (self._suspects and frame and frame.f_code.co_name == "<module>"):
            return False
        steps = frame.f_code.co_code[outer.compared_at : frame.f_lasti : 2]
        is_idle = outer.compared_at <= frame.f_lasti and self._importing.issuperset(steps)
        is_its_body = frame.f_globals.get("__name__") == outer.name
        outer.compared_at = frame.f_lasti if is_its_body else outer.compared_at
        return is_idle and is_its_body and outer.reach is not None and outer.reach == body.reach

    def _depth_for(self, body: Body) -> int:
        if body.is_own and body.line and not body.has_acted:
            return ITSELF
        if self._entries > self._most_entries:
            body.entry.note(0, "unknown")
            return PROCESS
        return ALL

    def _body_of(self, spec: "Any") -> Body:
        file = os.path.abspath(spec.origin) if spec.has_location and spec.origin else ""
        is_standard = self.is_standard(file) or not file
        is_standard |= os.path.basename(os.path.dirname(file)) in ("lib-dynload", "DLLs")
        if is_own := file in self._own_files:
            self._own.add(spec.name)
        return Body(
            spec.name, self._package_of(spec.name), file, is_own, is_standard and not is_own
        )

    def _note_way(self, body: Body) -> bool:
        """Returns whether the body of an own module asks for it."""
        frame: Any = sys._getframe()
        places: list[object] = []
        asker = None
        while frame := frame.f_back:
            file = frame.f_code.co_filename
            asker = asker or (not file.startswith("<frozen imp") and frame.f_code)
            if self.is_own(file):
                places += [file, frame.f_lineno or 0]
        self._tell("way", body.name, *places)
        return bool(asker and asker.co_name == "<module>" and self.is_own(asker.co_filename))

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
        shelves = [it for it in self._tables.shelves if it.home.is_own or depth != OWN]
        shelves = [it for it in shelves if it.home is body] if depth == ITSELF else shelves
        if body.reach is not None:
            shelves = [it for it in shelves if it.home.package in body.reach]
        # What a module makes is at home in it, and not in the table that it is put into.
        shelves.sort(key=lambda shelf: shelf.home is not body)
        changes = list(self._tables.changes(shelves))
        # A package has its submodules' names only from them, and own code a dependency's.
        self._tables.add(sorted(self._new, key=lambda it: (it.is_own, -it.name.count("."))))
        self._new = [it for it in self._new if it.name not in sys.modules and it in self._stack()]
        actor = body.entry
        # What a dependency imports for itself is part of it.
        inside = () if actor.is_own else [it.package for it in self._stack() if not it.is_own]
        if self._suspects:
            actor, inside = body if body.reach is not None else self._main, ()
        for home, table, entries in () if actor.is_standard or actor is self._main else changes:
            is_inside = home.name == actor.name or (not home.is_own and home.package in inside)
            line = body.line if body.is_own and self._last_depth >= ALL - home.is_own else 0
            for entry in () if is_inside else entries[:MOST_NOTED]:
                self._changed.note(actor, line, home, table, *entry)
        return sum(len(it.last) + ENTRIES_FOR_A_SHELF for it in shelves)

    def _on_definition(self, thing: "Any") -> None:
        body = self._acting
        is_watched = body.is_own or body.reach is not None
        if not is_watched or body is self._main or self._module_of(thing) != body.name:
            return
        if type(thing) is FUNCTION:
            self._changed.born[id(thing)] = thing.__code__.co_firstlineno
            return
        line = self._changed.born[id(thing)] = body.line if self._last_depth != PROCESS else 0
        # A class that is still being made has no bases yet.
        for base in vars(type)["__mro__"].__get__(thing) or ():
            if (home := self._module_of(base)) not in (body.name, "builtins"):
                body.note(line, "subclass", vars(type)["__name__"].__get__(base), home)

    def is_own(self, file: str) -> bool:
        return (file if file[:1] in "</" else os.path.abspath(file)) in self._own_files

    def is_standard(self, file: str) -> bool:
        is_frozen = file.startswith("<frozen ") and not file.startswith("<frozen imp")
        return is_frozen or (file.startswith(self._standard) and "-packages" not in file)

    def _tell(self, *fields: object) -> None:
        if os.getpid() == self._pid:
            self._write(*fields)


def start(home: str, plan: "dict[str, Any]") -> None:
    observer, bootstrap = Observer(plan), vars(sys.modules["_frozen_importlib"])
    load, audit = bootstrap["_load_unlocked"], sys.audit
    on_event: dict[str, Any] = {UNTRACED: lambda _, arguments: arguments[0](arguments[1])}

    def on_audit(event: str, arguments: "Any") -> None:
        if event not in on_event:
            return
        try:
            on_event[event](event, arguments)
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

    sys.addaudithook(on_audit)
    # Another audit hook may have refused ours.
    audit(UNTRACED, plan["write"], "observing")
    bootstrap["_load_unlocked"] = load_observed
    plan.update(observer=observer, on_event=on_event, line_tracer=observer.line_tracer)
