"""Finds the line at which a module, by being imported, registers something outside itself.

This reads source, so it is a guess: by what an own function does, or else by a call's name.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from importdiag.capture.source.calls import Definition, dotted_name
from importdiag.capture.source.name_uses import Function
from importdiag.fixes.deferring.importing_file import outside_functions, running_statements
from importdiag.fixes.deferring.placement import locals_of
from importdiag.fixes.source import Source
from importdiag.fixes.survey import Place

REGISTERS = re.compile(
    r"(?i)register|receiver|^connect$|subscribe|listens?_for|shared_task|discover|^install|"
    r"^patch_|monkey|^setup$|set_default|_handler$|^signal$"
)
STORES = re.compile(r"(append|extend|insert|add|update|setdefault)$|add_")


class Registration(NamedTuple):
    place: Place
    # What is called or assigned to, as the file spells it.
    name: str
    # The module that it goes into, if that is another.
    into: str | None


def registration_in(
    source: Source, imported: Mapping[str, str], own_source: Callable[[str], Source | None]
) -> Registration | None:
    """`imported` has the module behind each imported name."""
    for node, _, around in running_statements(source.tree.body):
        tests = (source.text_of(each.test) for each in around if isinstance(each, ast.If))
        if any("__main__" in test for test in tests):
            continue
        for subject, role in _acts(node):
            name = dotted_name(subject, {}) or ""
            module = imported.get(name.partition(".")[0])
            if _registers(name, role, module, own_source(module) if module else None):
                return Registration(Place(source.file, subject.lineno), name, module)
    return None


def objects_made(source: Source, imported: Mapping[str, str]) -> dict[str, Registration]:
    """By its name, each object that the body makes by calling something from those modules.

    The call may register it, as a task queue's app makes itself the current one.
    """
    made = {}
    for node, _, _ in running_statements(source.tree.body):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            name = dotted_name(node.value, {}) or ""
            if module := imported.get(name.partition(".")[0]):
                found = Registration(Place(source.file, node.lineno), name, module)
                made[source.text_of(node.targets[0])] = found
    return made


def _acts(node: ast.stmt) -> Iterator[tuple[ast.expr, str]]:
    if isinstance(node, Definition):
        yield from ((each, "decorator") for each in node.decorator_list)
    if isinstance(node, ast.ClassDef):
        yield from ((each, "base") for each in _parents(node))
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        yield node.value, "call"
    elif isinstance(node, ast.Assign):
        yield from ((it, "store") for it in node.targets if not isinstance(it, ast.Name))


def _registers(name: str, role: str, module: str | None, home: Source | None) -> bool:
    last = name.rpartition(".")[2]
    if not module:
        # A module's own object may still reach out, as a task queue's app does.
        return role == "call" and bool(re.search("discover|set_default", last))
    if role == "store":
        return True
    definitions = [it for it in _definitions(home.tree) if it.name == last] if home else []
    if role == "base":
        return home is not None and _keeps_subclasses(home, last)
    if functions := [each for each in definitions if isinstance(each, Function)]:
        return bool(REGISTERS.search(last)) or any(map(_keeps_something, functions))
    # Such as `@cli.command()` or `@app.route()`, on an object from another own module.
    is_of_own_object = home and "." in name and not definitions
    return bool(is_of_own_object or REGISTERS.search(last) or STORES.match(last))


def _parents(node: ast.ClassDef) -> list[ast.expr]:
    return [*node.bases, *(each.value for each in node.keywords if each.arg == "metaclass")]


def _keeps_subclasses(home: Source, name: str) -> bool:
    """By a hook, a metaclass or a later search, of its own or of a parent's in the same file."""
    classes = {it.name: it for it in _definitions(home.tree) if isinstance(it, ast.ClassDef)}
    waiting = [name]
    while waiting:
        if not (node := classes.pop(waiting.pop(), None)):
            continue
        parents = [dotted_name(each, {}) or "" for each in _parents(node)]
        is_meta = any(home.text_of(each).endswith(("type", "ABCMeta")) for each in node.bases)
        hooks = ("__new__", "__init__") if is_meta else ("__init_subclass__",)
        methods = (it for it in node.body if isinstance(it, Function) and it.name in hooks)
        is_searched = re.search(rf"\b({node.name}|cls)\.__subclasses__", home.text)
        if is_searched or any(map(_keeps_something, methods)):
            return True
        waiting += parents
    return False


def _definitions(tree: ast.Module) -> list[Definition]:
    return [node for node in outside_functions(tree) if isinstance(node, Definition)]


def _keeps_something(function: Function) -> bool:
    """In a container that outlives the call."""
    inner = (it for it in ast.walk(function) if isinstance(it, Function))
    temporary = set().union(*map(locals_of, inner)) - {"self", "cls", "mcs", "mcls"}
    for node in ast.walk(function):
        is_stored = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        is_added = isinstance(node, ast.Attribute) and STORES.match(node.attr)
        if isinstance(node, ast.expr) and (is_stored or is_added):
            root = (dotted_name(node, {}) or "").partition(".")[0]
            if root and root not in temporary:
                return True
    return False
