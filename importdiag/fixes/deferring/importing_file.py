"""One file's import statements, and what the file does with their names."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from importdiag.capture.source.calls import Definition, ImportStatement, dotted_name
from importdiag.capture.source.name_uses import (
    Function,
    NameUses,
    branch_at_run_time,
    postpones_annotations,
)
from importdiag.fixes.change import Obstacle
from importdiag.fixes.source import Source, names_in
from importdiag.fixes.survey import Binding, Place

# These take no values from `globals()`.
ONLY_KEYS = ("list", "sorted", "set", "tuple", "len", "__import__")
# Compilers such as numba and TorchScript read a function's code and its globals themselves.
COMPILES = re.compile(r"jit\b|\b(script|kernel|stencil|cfunc|(gu)?vectorize)$|\b(numba|triton)\.")


class Site(NamedTuple):
    """One name of an import statement in the module's body."""

    node: ImportStatement
    alias: ast.alias
    # The block that holds the statement, and the statements around that, outermost first.
    block: tuple[ast.stmt, ...]
    around: tuple[ast.stmt, ...]

    @property
    def name(self) -> str:
        return self.alias.asname or self.alias.name.partition(".")[0]

    @property
    def outermost(self) -> ast.stmt:
        return self.around[0] if self.around else self.node

    @property
    def is_only_under_if(self) -> bool:
        return all(isinstance(each, ast.If) for each in self.around)


def blocks_of(node: ast.stmt) -> list[list[ast.stmt]]:
    parts = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    fields = ("body", "orelse", "finalbody")
    return [block for part in parts for field in fields if (block := getattr(part, field, None))]


def running_statements(
    block: Sequence[ast.stmt], around: tuple[ast.stmt, ...] = ()
) -> Iterator[tuple[ast.stmt, Sequence[ast.stmt], tuple[ast.stmt, ...]]]:
    """Those of a module's body that may run, each with its block and what is around it."""
    for node in block:
        yield node, block, around
        taken = branch_at_run_time(node) if isinstance(node, ast.If) else None
        inner = blocks_of(node) if taken is None else [taken]
        for each in () if isinstance(node, Definition) else inner:
            yield from running_statements(each, (*around, node))


def outside_functions(scope: ast.Module | ast.ClassDef) -> Iterator[ast.stmt]:
    """The statements that may run while the module loads, those of its classes too."""
    for node, _, _ in running_statements(scope.body):
        yield node
        if isinstance(node, ast.ClassDef):
            yield from outside_functions(node)


def annotations_in(tree: ast.AST) -> Iterator[tuple[ast.expr, ast.stmt]]:
    """Each with the function or the assignment that has it."""
    for node in ast.walk(tree):
        if isinstance(node, Function):
            parameters = (each for each in ast.walk(node.args) if isinstance(each, ast.arg))
            found = [node.returns, *(each.annotation for each in parameters)]
            yield from ((each, node) for each in found if each)
        elif isinstance(node, ast.AnnAssign):
            yield node.annotation, node


def dotted_names(tree: ast.AST) -> set[str]:
    """Each name that is read, with all the attributes that are taken from it."""
    nodes = [it for it in ast.walk(tree) if isinstance(it, ast.Attribute | ast.Name)]
    inner = {it.value for it in nodes if isinstance(it, ast.Attribute)}
    return {ast.unparse(it) for it in nodes if it not in inner and _is_dotted(it)}


def _is_dotted(node: ast.expr) -> bool:
    return _is_dotted(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


class ImportingFile:
    def __init__(self, source: Source, module: str, evaluates_annotations: bool) -> None:
        self.source, self.module = source, module
        self.is_package = os.path.basename(source.file) == "__init__.py"
        self.evaluates_annotations = evaluates_annotations and not postpones_annotations(
            source.tree
        )
        self.sites = [
            Site(node, alias, tuple(block), around)
            for node, block, around in running_statements(source.tree.body)
            if isinstance(node, ImportStatement)
            for alias in node.names
        ]
        self.uses_without = cache(self._uses_without)

    def _uses_without(self, left_out: ast.stmt | None) -> NameUses:
        body = [node for node in self.source.tree.body if node is not left_out]
        return NameUses(ast.Module(body, []), self.evaluates_annotations)

    @property
    def uses(self) -> NameUses:
        return self.uses_without(None)

    def obstacle(self, line: int, problem: str) -> Obstacle:
        return Obstacle(f"{Place(self.source.file, line)} {problem}")

    def site_of(self, binding: Binding) -> Site:
        for site in self.sites:
            is_from = isinstance(site.node, ast.ImportFrom)
            wanted = binding.attribute if is_from else binding.module
            if site.node.lineno == binding.line and site.alias.name == wanted:
                return site
        raise self.obstacle(binding.line, "has no such import statement: the file has changed")

    @cached_property
    def annotations(self) -> list[tuple[ast.expr, ast.stmt]]:
        return list(annotations_in(self.source.tree))

    @cached_property
    def in_annotations(self) -> set[str]:
        """The names that a type checker looks for, those in quotes too."""
        texts = " ".join(self.source.text_of(each) for each, _ in self.annotations)
        texts += " ".join(["", *re.findall(r"""\bcast\(\s*(".*?"|'.*?')""", self.source.text)])
        return {*names_in(texts), *self.uses.in_annotations}

    @cached_property
    def dotted(self) -> set[str]:
        return dotted_names(self.source.tree)

    @cached_property
    def in_examples(self) -> dict[str, int]:
        """A doctest runs among the module's names, except for those that it imports itself."""
        rows = [it for it in enumerate(self.source.lines, 1) if it[1].lstrip().startswith(">>> ")]
        imported = {name for _, row in rows if "import " in row for name in names_in(row)}
        return {name: line for line, row in rows for name in names_in(row) if name not in imported}

    @cached_property
    def sent_by_value(self) -> set[str]:
        """The names in functions that a worker could not import, and so is sent whole."""
        tree = self.source.tree
        functions = [it for it in ast.walk(tree) if isinstance(it, Function | ast.Lambda)]
        plain = {it for it in outside_functions(tree) if not getattr(it, "decorator_list", None)}
        sent = (it for it in functions if self.module == "__main__" or it not in plain)
        return {node.id for it in sent for node in ast.walk(it) if isinstance(node, ast.Name)}

    @cached_property
    def in_compiled_code(self) -> dict[str, int]:
        """The names in functions that are given to a compiler, and in those that they call."""
        if not re.search(r"jit|script\b|kernel|stencil|cfunc|vectorize", self.source.text):
            return {}
        nodes, waiting = list(ast.walk(self.source.tree)), list[str]()
        definitions = {node.name: node for node in nodes if isinstance(node, Definition)}
        for node in nodes:
            if isinstance(node, Definition):
                names = (dotted_name(each, {}) or "" for each in node.decorator_list)
                waiting += [node.name] * any(map(COMPILES.search, names))
            elif isinstance(node, ast.Call) and COMPILES.search(dotted_name(node, {}) or ""):
                waiting += (dotted_name(each, {}) or "" for each in node.args)
        found: dict[str, int] = {}
        for definition in filter(None, (definitions.pop(name, None) for name in waiting)):
            for node in (it for it in ast.walk(definition) if isinstance(it, ast.Name)):
                found.setdefault(node.id, definition.lineno)
                waiting.append(node.id)
        return found

    @cached_property
    def in_arguments(self) -> set[str]:
        """The words of strings that are handed to a call, which may look them up in its caller."""
        calls = (node for node in ast.walk(self.source.tree) if isinstance(node, ast.Call))
        values = (getattr(each, "value", None) for node in calls for each in node.args)
        return {name for text in values if isinstance(text, str) for name in names_in(text)}

    @property
    def has_all(self) -> bool:
        return "__all__" in self.uses.rebound

    def mentions(self, name: str) -> bool:
        uses = self.uses
        places = uses.in_body, uses.in_functions, uses.in_lambda, self.in_annotations
        return any(name in each for each in places)

    @cached_property
    def listed(self) -> set[object]:
        """The names in `__all__`, however they get there."""
        return {
            each.value
            for node in self.source.tree.body
            if not isinstance(node, Definition)
            and any(isinstance(it, ast.Name) and it.id == "__all__" for it in ast.walk(node))
            for each in ast.walk(node)
            if isinstance(each, ast.Constant)
        }

    @cached_property
    def reads_globals_at(self) -> int | None:
        """A name that is looked up there is missing once it is moved, and unresolved if lazy."""
        nodes = ast.walk(self.source.tree) if "globals()" in self.source.text else ()
        for node in nodes:
            if isinstance(node, ast.Call) and self.source.text_of(node.func) not in ONLY_KEYS:
                arguments = [*node.args, *(each.value for each in node.keywords)]
                if any(self.source.text_of(each) == "globals()" for each in arguments):
                    return node.lineno
            elif (
                isinstance(node, ast.Subscript | ast.Attribute)
                and isinstance(node.ctx, ast.Load)
                and getattr(node, "attr", "get") in ("get", "items", "values")
                and self.source.text_of(node.value) == "globals()"
            ):
                return node.lineno
        return None

    @cached_property
    def evaluates_text_at(self) -> int | None:
        """Only where the text runs among the module's own names."""
        is_likely = re.search(r"\b(eval|exec)\(", self.source.text)
        for node in ast.walk(self.source.tree) if is_likely else ():
            match node:
                case ast.Call(func=ast.Name(id="eval" | "exec"), args=[_], keywords=[]):
                    return node.lineno
        return None
