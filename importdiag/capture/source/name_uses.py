"""Where a module uses the names that it imports."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable

Function = ast.FunctionDef | ast.AsyncFunctionDef


def branch_at_run_time(node: ast.If) -> list[ast.stmt] | None:
    """Known only for a test of TYPE_CHECKING alone."""
    test = re.fullmatch(r"(not )?[\w.]*TYPE_CHECKING", ast.unparse(node.test))
    return (node.body if test[1] else node.orelse) if test else None


def postpones_annotations(tree: ast.Module) -> bool:
    return any(
        isinstance(node, ast.ImportFrom)
        and node.module == "__future__"
        and any(alias.name == "annotations" for alias in node.names)
        for node in tree.body
    )


class NameUses(ast.NodeVisitor):
    def __init__(self, tree: ast.Module, evaluates_annotations: bool) -> None:
        # The first line that reads a name while the module loads, and the first that rebinds it.
        self.in_body: dict[str, int] = {}
        self.rebound: dict[str, int] = {}
        # A lambda has no room for an import statement.
        self.in_lambda: dict[str, int] = {}
        self.in_functions: dict[str, list[Function]] = defaultdict(list)
        self.in_annotations: set[str] = set()
        self.in_evaluated_annotations: dict[str, int] = {}
        self._evaluates_annotations = evaluates_annotations and not postpones_annotations(tree)
        self._reads = self.in_body
        self._class_depth = 0
        self.visit(tree)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self._reads.setdefault(node.id, node.lineno)
        elif not self._class_depth:
            self.rebound.setdefault(node.id, node.lineno)

    def visit_Constant(self, node: ast.Constant) -> None:
        """The inherited method is slow, for the sake of older kinds of node."""

    def visit_If(self, node: ast.If) -> None:
        taken = branch_at_run_time(node)
        self._visit_all([node.test, *node.body, *node.orelse] if taken is None else taken)
        if taken is not None:
            for statement in node.orelse if taken is node.body else node.body:
                names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
                self.in_annotations.update(each.id for each in names)

    def visit_alias(self, node: ast.alias) -> None:
        name = node.asname or node.name
        if name in ("__getattr__", "__all__") and not self._class_depth:
            self.rebound.setdefault(name, node.lineno)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        if not self._class_depth:
            self.rebound.setdefault(node.name, node.lineno)
        self._class_depth += 1
        self.generic_visit(node)
        self._class_depth -= 1

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self._visit_all([*node.args.defaults, *node.args.kw_defaults])
        outer, self._reads = self._reads, self.in_lambda
        self.visit(node.body)
        self._reads = outer

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._visit_annotations([node.annotation])
        self._visit_all([node.target, node.value])

    def visit_FunctionDef(self, node: Function) -> None:
        if not self._class_depth:
            self.rebound.setdefault(node.name, node.lineno)
        self._visit_all([*node.decorator_list, *node.args.defaults, *node.args.kw_defaults])
        parameters = [it for it in ast.iter_child_nodes(node.args) if isinstance(it, ast.arg)]
        self._visit_annotations([node.returns, *(each.annotation for each in parameters)])
        self.visit_body_of(node, parameters)

    def visit_body_of(self, node: Function, parameters: list[ast.arg]) -> None:
        inside = [each for statement in node.body for each in ast.walk(statement)]
        for each in inside:
            for name in each.names if isinstance(each, ast.Global) else ():
                self.rebound.setdefault(name, node.lineno)
        read = {each.id for each in inside if isinstance(each, ast.Name)}
        for name in read - {each.arg for each in parameters} - _assigned_in(node.body):
            self.in_functions[name].append(node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> None:
        self.visit_FunctionDef(node)

    def _visit_annotations(self, annotations: Iterable[ast.expr | None]) -> None:
        for annotation in filter(None, annotations):
            self.note_annotation(annotation)
            if self._evaluates_annotations:
                outer, self._reads = self._reads, self.in_evaluated_annotations
                self.visit(annotation)
                self._reads = outer

    def note_annotation(self, annotation: ast.expr) -> None:
        names = (each for each in ast.walk(annotation) if isinstance(each, ast.Name))
        self.in_annotations.update(each.id for each in names)

    def _visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self.visit(node)


def _assigned_in(nodes: Iterable[ast.AST]) -> set[str]:
    """The locals of one function, without those of the scopes inside it."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif not isinstance(node, Function | ast.Lambda | ast.ClassDef | ast.comprehension):
            names |= _assigned_in(ast.iter_child_nodes(node))
    return names
