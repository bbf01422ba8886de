"""Where a dependency's file reads its global names, and which of its imports cannot wait."""

from __future__ import annotations

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from importdiag.capture.source.name_uses import Function
from importdiag.fixes.change import Obstacle
from importdiag.fixes.deferring.importing_file import ImportingFile, Site, running_statements
from importdiag.fixes.deferring.judging.judge import KEPT_ON_PURPOSE
from importdiag.fixes.deferring.pieces import check_surroundings
from importdiag.fixes.import_graph import is_in_any
from importdiag.fixes.source import Source, last_line, names_in

HOOKS = ("__getattr__", "__dir__")
# Such a module puts another object in its place, or may read its own `__dict__`.
HANDLES_ITSELF = re.compile(r"modules\[__name__\](?!\.__class__)|modules\.\w+\(__name__")
REPLACES_ITSELF = re.compile(r"modules\[__name__\] *= ")
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Scope(NamedTuple):
    # The variables of the functions around, and of the class whose body this is.
    hidden: frozenset[str] = frozenset()
    of_class: frozenset[str] = frozenset()
    is_module: bool = True
    # Why a name that is read here cannot be asked of the module.
    problem: str | None = None


def _bound_in(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables of one scope."""
    names, declared, waiting = set[str](), set[str](), list(nodes)
    for node in waiting:
        if isinstance(node, ast.Name):
            names.update(() if isinstance(node.ctx, ast.Load) else [node.id])
        elif isinstance(node, ast.Global):
            declared.update(node.names)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, ast.Lambda | ast.Constant):
            # Definitions, handlers and patterns.
            names.update(filter(None, (getattr(node, it, None) for it in ("name", "rest"))))
            waiting += () if isinstance(node, Function | ast.ClassDef) else _children(node)
    return names - declared


def _children(node: ast.AST) -> list[ast.AST]:
    return list(ast.iter_child_nodes(node))


class ModuleFile(ImportingFile):
    def __init__(self, source: Source, module: str) -> None:
        super().__init__(source, module, evaluates_annotations=True)
        # Of the imported names only.
        self.reads: dict[str, list[ast.Name]] = defaultdict(list)
        self._problems: dict[str, tuple[int, str]] = {}
        # Those that see the module's names as a dict: `globals()`, `eval` and the like.
        self.namespace_calls: list[ast.Call] = []
        self._all_read_at, self._handles_itself = 0, HANDLES_ITSELF.search(source.text)
        self._chains: set[str] = set()
        # Importing a submodule binds its name in the package too.
        listed = os.listdir(os.path.dirname(source.file)) if self.is_package else ()
        self.submodules = {name.partition(".")[0] for name in listed}
        self._imported = {site.name for site in self.sites} | self.submodules
        self._visit(source.tree.body if self._imported else (), Scope())

    @cached_property
    def hooks(self) -> list[ast.stmt]:
        """The statements that give it its own `__getattr__` or `__dir__`, or replace it."""
        if not any(word in self.source.text for word in (*HOOKS, "modules[__name__]")):
            return []
        statements = (node for node, _, _ in running_statements(self.source.tree.body))
        plain = (it for it in statements if isinstance(it, Function) or not hasattr(it, "body"))
        return [
            node
            for node in plain
            if not _bound_in([node]).isdisjoint(HOOKS)
            or (isinstance(node, ast.Assign) and REPLACES_ITSELF.search(self.source.text_of(node)))
        ]

    @cached_property
    def why_left_alone(self) -> str | None:
        replacements = " ".join(self.source.text_of(node) for node in self.hooks)
        if REPLACES_ITSELF.search(self.source.text) and not REPLACES_ITSELF.search(replacements):
            return f"{self.module} puts another object in its place"
        is_set_unseen = re.search(r"""\[['"]__(getattr|dir)__['"]\] *=""", self.source.text)
        if is_set_unseen or any(isinstance(node, ast.Delete) for node in self.hooks):
            return f"{self.module} changes its own __getattr__"
        return None

    def check(self, site: Site) -> None:
        """Raises Obstacle if the import has to run where it stands."""
        name, line = site.name, site.node.lineno
        if self._handles_itself:
            raise Obstacle(f"{self.module} handles its own entry in sys.modules")
        if name in self._problems:
            raise self.obstacle(*self._problems[name])
        if self.source.lines[line - 1].lstrip().startswith("lazy "):
            raise self.obstacle(line, "is lazy already")
        if self._all_read_at >= line:
            raise self.obstacle(self._all_read_at, "reads all the module's names")
        if name.startswith("__"):
            raise self.obstacle(line, f"imports {name}, which Python treats specially")
        if not all(isinstance(it, ast.If | ast.Try) for it in site.around):
            raise self.obstacle(line, "imports it inside a with or a loop")
        if any(len(it.body) > 1 and it.finalbody for it in site.around if isinstance(it, ast.Try)):
            raise self.obstacle(line, "imports it before a finally")
        if at := self.in_compiled_code.get(name):
            raise self.obstacle(at, f"is compiled, and could not import {name}")
        check_surroundings(self, site)

    def is_there_for_itself(self, site: Site, is_a_module: bool, is_taken: bool) -> bool:
        """Whether no use would bring it back. Its effect may then be one that cannot be seen."""
        alias, name = site.alias, site.name
        if "." in alias.name and not alias.asname:
            return not any(is_in_any(it, [alias.name]) for it in self._chains)
        if self.reads[name] or name in self.listed:
            return False
        if not is_a_module:
            return not (self.is_package or is_taken or alias.asname == alias.name)
        lines = self.source.lines[site.node.lineno - 1 : last_line(site.node)]
        is_offered = self.is_package and not (self.has_all or name.startswith("_"))
        return not is_offered or any(map(KEPT_ON_PURPOSE.search, lines))

    def line_relying_on(self, submodule: str) -> int | None:
        """That reads or deletes its name, which no statement of this package binds."""
        if any(site.name == submodule for site in self.sites):
            return None
        reads = (node.lineno for node in self.reads[submodule])
        return next(reads, self._problems.get(submodule, (None,))[0])

    def _visit(self, nodes: Iterable[ast.AST | None], scope: Scope) -> None:
        """Without recursion for expressions, which generated code nests deeply."""
        waiting = list(nodes)
        for node in waiting:
            if isinstance(node, ast.Name):
                self._on_name(node, scope)
            elif isinstance(node, Function | ast.Lambda):
                self._visit_function(node, scope)
            elif isinstance(node, ast.ClassDef):
                scope_of_bases = self._with_type_parameters(node, scope)
                self._visit([*node.decorator_list, *node.bases, *node.keywords], scope_of_bases)
                own = frozenset(_bound_in(node.body))
                self._visit(node.body, scope_of_bases._replace(of_class=own, is_module=False))
            elif isinstance(node, Comprehension):
                first, *rest = node.generators
                own = frozenset(_bound_in(it.target for it in node.generators))
                results = (it for it in _children(node) if not isinstance(it, ast.comprehension))
                waiting.append(first.iter)
                inner = Scope(scope.hidden | own, frozenset(), False, scope.problem)
                self._visit([*results, first.target, *first.ifs, *rest], inner)
            elif isinstance(node, ast.AnnAssign):
                waiting += [node.target, node.value]
                self._visit_annotation(node.annotation, scope, is_of_a_field=True)
            elif node and type(node).__name__ in ("JoinedStr", "TemplateStr"):
                self._visit_text(node, scope)
            elif node is not None and not isinstance(node, ast.Constant):
                waiting += self._parts_of(node, scope)

    def _parts_of(self, node: ast.AST, scope: Scope) -> list[ast.AST]:
        match node:
            case ast.Subscript(value=ast.Call(func=ast.Name(id="globals")), ctx=ast.Store()):
                return [node.slice]
            case ast.Subscript():
                self._note_quoted(node.slice, scope)
            case ast.Attribute():
                self._chains.add(_chain_of(node))
            case ast.AugAssign(target=ast.Name(id=name)) if name not in scope.hidden:
                self._problems.setdefault(name, (node.lineno, f"gives {name} another value"))
            case ast.Call(func=ast.Name(id=name)) if name not in {*scope.hidden, *self._imported}:
                is_of_this_scope = name in ("dir", "vars", "locals") and scope.is_module
                is_text = name in ("eval", "exec") and len(node.args) == 1
                if name == "globals" or is_text or (is_of_this_scope and not node.args):
                    self.namespace_calls.append(node)
                    self._all_read_at = max(self._all_read_at, node.lineno * scope.is_module)
                elif name == "TypeVar":
                    for part in (*node.args[1:], *node.keywords):
                        self._note_quoted(part, scope)
        return _children(node)

    def _on_name(self, node: ast.Name, scope: Scope) -> None:
        name = node.id
        if name not in self._imported or name in scope.hidden:
            return
        problem = scope.problem
        if name in scope.of_class:
            problem = "has a class with its own"
        elif isinstance(node.ctx, ast.Del):
            problem = "deletes"
        if problem and not isinstance(node.ctx, ast.Store):
            self._problems.setdefault(name, (node.lineno, f"{problem} {name}"))
        if isinstance(node.ctx, ast.Load):
            self.reads[name].append(node)

    def _with_type_parameters(self, node: ast.AST, scope: Scope) -> Scope:
        parameters = getattr(node, "type_params", ())
        scope = scope._replace(hidden=scope.hidden | {it.name for it in parameters})
        self._visit(parameters, scope)
        return scope

    def _visit_function(self, node: Function | ast.Lambda, scope: Scope) -> None:
        parameters = [it for it in _children(node.args) if isinstance(it, ast.arg)]
        outside = [*getattr(node, "decorator_list", ()), *node.args.defaults]
        self._visit([*outside, *node.args.kw_defaults], scope)
        scope = self._with_type_parameters(node, scope)
        for annotation in (getattr(node, "returns", None), *(it.annotation for it in parameters)):
            self._visit_annotation(annotation, scope, is_of_a_field=False)
        body: list[ast.AST] = [*node.body] if isinstance(node.body, list) else [node.body]
        # Most functions mention no imported name, and walking is what takes the time.
        text = "".join(self.source.lines[node.lineno - 1 : last_line(node)])
        if self._imported.isdisjoint(words := re.findall(r"\w+", text)) and {
            "globals", "eval", "exec",
        }.isdisjoint(words):  # fmt: skip
            return
        hidden = scope.hidden | _bound_in(body) | {it.arg for it in parameters}
        declared = {it for each in body if isinstance(each, ast.Global) for it in each.names}
        is_finalizer = getattr(node, "name", "") == "__del__"
        problem = "may run at exit, too late to import" if is_finalizer else scope.problem
        self._visit(body, Scope(hidden - declared, frozenset(), False, problem))

    def _visit_annotation(self, node: ast.expr | None, scope: Scope, is_of_a_field: bool) -> None:
        """A postponed one keeps the edit in its text, so that it can still be evaluated. That of a
        field is often read as text."""
        if node:
            self._note_quoted(node, scope)
            if is_of_a_field and not self.evaluates_annotations and not scope.hidden:
                scope = scope._replace(problem="has a field whose annotation names")
            self._visit([node], scope)

    def _note_quoted(self, node: ast.AST, scope: Scope) -> None:
        for line, name in _quoted_names(node):
            if name in self._imported and name not in scope.hidden:
                self._problems.setdefault(name, (line, f"has a type in quotes that names {name}"))

    def _visit_text(self, node: ast.AST, scope: Scope) -> None:
        """Before 3.12, the parser may misplace what is in an f-string. `{name=}` prints itself."""
        fields = [it for it in _children(node) if not isinstance(it, ast.Constant)]
        names = [it for field in fields for it in ast.walk(field) if isinstance(it, ast.Name)]
        names = [it for it in names if it.id in self._imported or it.id in ("globals", "eval")]
        if names and isinstance(node, ast.expr):
            is_plain = not re.search(r"=\s*[}!:]", self.source.text_of(node))
            is_plain &= len({(it.lineno, it.col_offset) for it in names}) == len(names)
            if not (is_plain and all(self._is_at_its_place(it) for it in names)):
                scope = scope._replace(problem="has an f-string with")
            self._visit(fields, scope)

    def _is_at_its_place(self, node: ast.Name) -> bool:
        try:
            before = self.source.text[: self.source.start_of(node)][-200:]
            is_in_a_field = before.rfind("{") > before.rfind("}")
            return is_in_a_field and self.source.text_of(node) == node.id
        except (IndexError, UnicodeDecodeError):
            return False


def _chain_of(node: ast.expr) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([getattr(node, "id", ""), *reversed(parts)])


def _quoted_names(node: ast.AST) -> Iterator[tuple[int, str]]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield from ((node.lineno, name) for name in names_in(node.value))
    elif isinstance(node, ast.Tuple | ast.List | ast.BinOp | ast.keyword):
        for part in _children(node):
            yield from _quoted_names(part)
