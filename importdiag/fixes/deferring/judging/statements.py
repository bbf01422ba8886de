"""What an own module's statements are there for, where no comparison can show it.

A library may keep a setting in native code, `load_dotenv()` changes nothing on a machine with no
such file, and a branch may not run today. But a call whose result is thrown away has no other
purpose than its effect.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from importdiag.capture.source.calls import dotted_name, imported_names
from importdiag.capture.source.name_uses import Function
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.deferring.importing_file import ImportingFile, running_statements
from importdiag.fixes.deferring.placement import bound_by
from importdiag.fixes.source import lines_of
from importdiag.fixes.survey import Binding, Effect, NameUse, Place, Survey

# These change nothing but their arguments, the output, or what is observed in every run.
WITHOUT_STATE = re.compile(
    r"(time\.sleep|gc\.collect|importlib\.import_module|.*\.abc\.\w+\.register)$|"
    r"(?i:.*log\w*\.(debug|info|warning))$|"
    r"(abc|ast|bisect|copy|dataclasses|functools|hashlib|heapq|inspect|itertools|json|math|numbers|"
    r"operator|pickle|re|typing|warnings|zlib)\."
)
# Their results are a module's own, as a constructor's is. Loggers are observed.
MAKERS = re.compile(r"(^|\.)(_*[A-Z]\w*|getLogger|get_logger|\w*dict|deque|namedtuple|partial)$")
ON_FILES = ("mkdir", "touch", "write_text", "write_bytes", "unlink", "symlink_to", "chmod")
CLOCK = re.compile(r"time\.(time|monotonic|perf_counter)|datetime\.\w+\.(now|utcnow|today)")
# What a module may read as it loads, and the code that would change it before a later import.
CHANGEABLE = {
    re.compile(r"os\.getcwd|pathlib\.Path\.cwd"): r"chdir\(",
    re.compile(r"sys\.argv"): r"sys\.argv(\[.*\])? \+?= |sys\.argv\.(pop|remove|insert|append)",
    re.compile(r"sys\.std(out|err)$"): r"sys\.std(out|err) = |redirect_std",
}


def _root_of(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _acts(node: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    """The call whose result it throws away, and what it stores to, each with its kind of effect."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        yield "call", node.value.func
    for each in getattr(node, "decorator_list", ()):
        yield from [("call", each)] * (dotted_name(each, {}) == "codecs.register")
    is_store = isinstance(node, ast.AugAssign | ast.AnnAssign)
    for target in [node.target] if is_store else getattr(node, "targets", ()):  # type: ignore[attr-defined]
        for each in getattr(target, "elts", [target]):
            if isinstance(each, ast.Attribute | ast.Subscript):
                yield "attribute" if isinstance(each, ast.Attribute) else "table", each


def _header_of(node: ast.stmt) -> Iterator[ast.AST]:
    """All that it evaluates by itself, without the statements inside it."""
    parts = (it for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr | ast.withitem))
    return (each for part in parts for each in ast.walk(part))


def _at_load(file: ImportingFile) -> Iterator[ast.stmt]:
    """That may run while it is imported, those of the functions of its own that they call too."""
    tree = file.source.tree
    functions = {node.name: node for node in tree.body if isinstance(node, Function)}
    blocks = [tree.body]
    for block in blocks:
        for node, _, around in running_statements(block):
            tests = (ast.dump(it.test) for it in around if isinstance(it, ast.If))
            if any("__main__" in test for test in tests):
                continue
            if not (isinstance(node, ast.Raise) and block is not tree.body):
                yield node
            called = (it.func for it in _header_of(node) if isinstance(it, ast.Call))
            names = [it.id for it in called if isinstance(it, ast.Name) and it.id in functions]
            blocks += (functions.pop(name).body for name in dict.fromkeys(names))
            blocks += [node.body] if isinstance(node, ast.ClassDef) else []


def _borrowed(node: ast.stmt, others: Collection[str]) -> set[str]:
    """The names that it gives to something of another module's, as `ctx = getcontext()` does."""
    if isinstance(node, ast.For):
        values, target = getattr(node.iter, "elts", [node.iter]), node.target
    elif isinstance(node, ast.Assign):
        values, target = [node.value], node.targets[0]
    else:
        return set()
    for value in (it for it in values if _root_of(it) in others):
        is_made = isinstance(value, ast.Call) and MAKERS.search(dotted_name(value, {}) or "")
        if not is_made and isinstance(target, ast.Name):
            return {target.id}
    return set()


class Statements:
    def __init__(self, hazards: Hazards, survey: Survey, own: Collection[str]) -> None:
        self._hazards, self._own = hazards, own
        self._lines = cache(lambda file: hazards.text_of(file).split("\n"))
        self._uses: dict[str, list[NameUse]] = defaultdict(list)
        for use in (it for it in survey.uses if it.origin.place.file == it.file):
            self._uses[use.origin.owner].append(use)
        self._bindings = {
            (place.file, name): binding
            for (place, part), name in survey.bound_names.items()
            for binding in hazards.graph.at_place.get(place, ())
            if part == (binding.attribute or binding.module)
        }

    def effects_of(self, module: str) -> Iterator[Effect]:
        path = self._hazards.file_of(module)
        if path in self._own and self._hazards.sources.get(path):
            file = self._hazards.importing_file(path, module)
            yield from self._in_its_file(file)
            yield from self._in_helpers(file)
            yield from self._moments(file)

    def written_in(self, module: str) -> Iterator[Effect]:
        """From its source alone."""
        path = self._hazards.file_of(module)
        if path in self._own and self._hazards.sources.get(path):
            yield from self._in_its_file(self._hazards.importing_file(path, module))

    def _in_its_file(self, file: ImportingFile) -> Iterator[Effect]:
        names, path = imported_names(file.source.tree), file.source.file
        others = {name.partition(".")[0] for name in names}
        statements = list(_at_load(file))
        handlers = [it for node in statements for it in getattr(node, "handlers", ())]
        for node in statements:
            # A failed import comes later anyway, whatever it is raised as.
            if isinstance(node, ast.Raise) and not any(node in it.body for it in handlers):
                yield Effect(file.module, Place(path, node.lineno), "check", "", "")
            for kind, target in _acts(node):
                subject, root = dotted_name(target, names) or "", _root_of(target)
                is_on_a_file = kind == "call" and subject.rpartition(".")[2] in ON_FILES
                # Such as a method of what `getLogger()` returns.
                is_of_a_result = kind == "call" and subject.startswith(".")
                is_harmless = is_of_a_result or (kind == "call" and WITHOUT_STATE.match(subject))
                if is_on_a_file or (root in others and not is_harmless):
                    binding = self._bindings.get((path, root))
                    home = self._own_module_of(binding) if binding and not is_on_a_file else ""
                    subject = root + subject if subject.startswith(".") else subject
                    yield Effect(file.module, Place(path, target.lineno), kind, subject, home)
            if is_stateful := _borrowed(node, others):
                value = getattr(node, "value", None)
                if not (value and WITHOUT_STATE.match(dotted_name(value, names) or "")):
                    others |= is_stateful

    def _own_module_of(self, binding: Binding) -> str:
        module = self._hazards.module_behind(binding)
        return module if self._hazards.file_of(module) in self._own else ""

    def _foreign_uses(self, module: str) -> Iterator[tuple[NameUse, Binding, str]]:
        """Each that ran during its import, with the full name of what was used."""
        for use in self._uses[module]:
            name, dot, rest = use.dotted.partition(".")
            if binding := self._bindings.get((use.file, name)):
                is_as_written = not binding.attribute and binding.module.partition(".")[0] == name
                yield use, binding, use.dotted if is_as_written else binding.target + dot + rest

    def _in_helpers(self, file: ImportingFile) -> Iterator[Effect]:
        """In the functions of other own modules, as far as they ran."""
        for use, binding, subject in self._foreign_uses(file.module):
            place, name = use.origin.place, use.dotted.partition(".")[0]
            # Parsing every file would take long, so the line's text has the first word.
            text = "".join(self._lines(use.file)[place.line - 1 : place.line])
            may_act = re.search(rf"(^|[:;=]|del)\s*{name}\b", text)
            if use.file == file.source.file or self._own_module_of(binding) or not may_act:
                continue
            source = self._hazards.sources.get(use.file)
            nodes = ast.walk(source.tree) if source else ()
            for node in (
                it for it in nodes if isinstance(it, ast.stmt) and it.lineno == place.line
            ):
                for kind, target in (it for it in _acts(node) if _root_of(it[1]) == name):
                    is_direct = not (dotted_name(target, {}) or "").startswith(".")
                    if kind != "call" or (is_direct and not WITHOUT_STATE.match(subject)):
                        yield Effect(file.module, place, kind, subject, "")

    def _moments(self, file: ImportingFile) -> Iterator[Effect]:
        """What it keeps of something that would have another value at a later import."""
        hazards = self._hazards
        for binding in hazards.graph.bindings_of(file.module):
            if binding.attribute and hazards.rebound_at(binding.module, binding.attribute):
                yield Effect(file.module, binding.place, "moment", binding.target, "")
        for use, binding, subject in self._foreign_uses(file.module):
            module = self._own_module_of(binding)
            name = subject.removeprefix(f"{module}.").partition(".")[0]
            patterns = (writes for read, writes in CHANGEABLE.items() if read.match(subject))
            changes = bool(CLOCK.match(subject)) or any(map(hazards.program_has, patterns))
            changes |= bool(module and hazards.rebound_at(module, name))
            if changes and use.file == file.source.file and self._is_kept(file, use.origin.place):
                yield Effect(file.module, use.origin.place, "moment", subject, "")

    def _is_kept(self, file: ImportingFile, place: Place) -> bool:
        """In a name that is read after the module has loaded, or in a default."""
        for node in _at_load(file):
            if isinstance(node, ast.Assign | ast.AnnAssign) and place.line in lines_of(node):
                read = {*file.uses.in_functions, *self._hazards.taken_from(file)}
                is_a_field = node.col_offset and not bound_by([node]) & file.uses.rebound.keys()
                return bool(bound_by([node]) & read or (is_a_field and _is_in_a_class(file, node)))
            if isinstance(node, Function) and node.lineno <= place.line < node.body[0].lineno:
                return True
        return False


def _is_in_a_class(file: ImportingFile, node: ast.stmt) -> bool:
    return any(isinstance(it, ast.ClassDef) and node in it.body for it in file.source.tree.body)
