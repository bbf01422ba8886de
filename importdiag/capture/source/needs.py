"""Whether a module's body needs an import at once, or only its functions do."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from importdiag.capture.source.calls import Definition, ImportStatement, import_statements
from importdiag.capture.source.name_uses import Function, NameUses
from importdiag.capture.source.outline import Outline
from importdiag.model.source_facts import AT_ONCE, Use, UseKind

# After one of these calls, the rest of a function may never run, as with --help.
MAY_LEAVE = ("parse_args", "parse_known_args", "exit", "docopt")
BRANCHES = (ast.If, ast.For, ast.AsyncFor, ast.While, ast.Match)


class _UsesWhileLoading(NameUses):
    def visit_body_of(self, node: Function, parameters: list[ast.arg]) -> None:
        """Walking every function of a large module takes ten times as long as the rest."""

    def note_annotation(self, annotation: ast.expr) -> None:
        """Only those that are evaluated matter."""


class Needs:
    def __init__(self, file: str, outline: Outline) -> None:
        self._file, self._lines, self._tree = file, outline.text.split("\n"), outline.tree
        self._body_of = outline.body_of
        self._definitions = list(_definitions(self._tree))
        self._uses = _UsesWhileLoading(self._tree, evaluates_annotations=True)
        self._at_once = self._with_called_functions(self._uses.in_body)

    def _with_called_functions(self, in_body: dict[str, int]) -> dict[str, int]:
        """A function that the body calls needs, at once, what it is sure to use."""
        functions = {node.name: node for node in self._tree.body if isinstance(node, Function)}
        first_lines = _names_in_fields(self._definitions) | in_body
        statements = (node for node in self._tree.body if not isinstance(node, Definition))
        waiting = [name for node in statements for name in _functions_called(node)]
        while waiting:
            function = functions.pop(waiting.pop(), None)
            for statement in _sure_to_run(self._body_of(function) if function else []):
                waiting += _functions_called(statement)
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name):
                        first_lines.setdefault(node.id, node.lineno)
        return first_lines

    def uses_of(self, statement: ImportStatement) -> dict[str, Use]:
        """By package, as one statement can import several."""
        bound: dict[str, list[str]] = defaultdict(list)
        for alias in statement.names:
            package = name = alias.name.partition(".")[0]
            if isinstance(statement, ast.ImportFrom):
                package = "" if statement.level else (statement.module or "").partition(".")[0]
            bound[package].append(alias.asname or name)
        return {package: self._use_of(statement, names) for package, names in bound.items()}

    def _use_of(self, statement: ImportStatement, names: list[str]) -> Use:
        if "*" in names:
            return Use(self._file, statement.lineno, "star")
        lines = [(self._at_once[name], name) for name in names if name in self._at_once]
        if lines:
            return self._as_part_of_a_definition(names) or Use(
                self._file, min(lines)[0], "statement"
            )
        annotations = self._uses.in_evaluated_annotations
        if line := min((annotations[name] for name in names if name in annotations), default=None):
            return Use(self._file, line, "annotation")
        is_used = any(
            name in self._uses.in_lambda or self._is_in_a_function(name) for name in names
        )
        return Use(self._file, statement.lineno, "later" if is_used else "export")

    def _is_in_a_function(self, name: str) -> bool:
        functions = (node for node in self._definitions if isinstance(node, Function))
        return any(
            isinstance(node, ast.Name) and node.id == name
            for function in functions
            if any(name in line for line in self._lines[function.lineno - 1 : function.end_lineno])
            for part in (function.args, function.returns, *self._body_of(function))
            for node in (ast.walk(part) if part else ())
        )

    def _as_part_of_a_definition(self, names: list[str]) -> Use | None:
        for definition in self._definitions:
            bases = definition.bases if isinstance(definition, ast.ClassDef) else []
            parts: dict[UseKind, list[ast.expr]] = {
                "base-class": bases,
                "decorator": definition.decorator_list,
            }
            for kind, expressions in parts.items():
                for node in (node for each in expressions for node in ast.walk(each)):
                    if isinstance(node, ast.Name) and node.id in names:
                        return Use(self._file, node.lineno, kind)
        return None

    def need_of(self, module: str) -> Use | None:
        """By any statement of the body that imports that module, or a part of it."""
        for statement in import_statements(self._tree, in_functions=False):
            uses = self.uses_of(statement) if _imports(statement, module) else {}
            use = uses.get(module.partition(".")[0]) or uses.get("")
            if use and use.kind in AT_ONCE:
                return use
        return None


def _imports(statement: ImportStatement, module: str) -> bool:
    """A relative import is told by the end of the module's name, as the package is unknown."""
    if isinstance(statement, ast.Import):
        return any(f"{alias.name}.".startswith(f"{module}.") for alias in statement.names)
    names = [".".join(filter(None, [statement.module, alias.name])) for alias in statement.names]
    if statement.level:
        return any(module.endswith(f".{name}") for name in (*names, statement.module))
    return any(f"{name}.".startswith(f"{module}.") for name in names)


def _definitions(node: ast.AST) -> Iterator[Definition]:
    """Those that are made while the module loads."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield child
        if not isinstance(child, Function | ast.expr):
            yield from _definitions(child)


def _names_in_fields(definitions: list[Definition]) -> dict[str, int]:
    """A model's base class, such as pydantic's, evaluates even quoted types of fields."""
    models = (it for it in definitions if isinstance(it, ast.ClassDef) and it.bases)
    fields = (it for model in models for it in model.body if isinstance(it, ast.AnnAssign))
    nodes = [node for field in fields for node in ast.walk(field.annotation)]
    return {node.id: node.lineno for node in reversed(nodes) if isinstance(node, ast.Name)}


def _functions_called(statement: ast.AST) -> list[str]:
    calls = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    return [function.id for function in calls if isinstance(function, ast.Name)]


def _sure_to_run(body: list[ast.stmt]) -> Iterator[ast.AST]:
    for statement in body:
        if isinstance(statement, Definition):
            yield from (*statement.decorator_list, *getattr(statement, "bases", ()))
            continue
        nodes = list(ast.walk(statement))
        if not any(isinstance(node, BRANCHES) for node in nodes):
            yield statement
        called = (node.func for node in nodes if isinstance(node, ast.Call))
        if any(isinstance(node, ast.Return | ast.Raise) for node in nodes) or any(
            getattr(function, "attr", getattr(function, "id", "")) in MAY_LEAVE
            for function in called
        ):
            return
