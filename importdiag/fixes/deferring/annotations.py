"""Whether an annotation can do without the name that it mentions."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from importdiag.capture.source.name_uses import Function
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.importing_file import ImportingFile, outside_functions
from importdiag.fixes.source import names_in

PLAIN_DECORATORS = ("property", "classmethod", "staticmethod", "abstractmethod", "overload")
# Signs that a project has its annotations read while it runs.
READS_ANNOTATIONS = re.compile(
    r"get_type_hints|get_annotations|__annotations__|singledispatch|\bsignature\(|"
    r"(?:import|from) (?:beartype|cattrs?|cyclopts|dacite|fastapi|litestar|msgspec|pydantic|"
    r"sqlalchemy|sqlmodel|strawberry|typeguard|typer|tyro)"
)
# A dataclass knows these by looking them up in the module.
MARKS_OF_FIELDS = re.compile(r"\b(ClassVar|InitVar|KW_ONLY)\b")


def can_be_quoted(holder: ast.AST) -> bool:
    """A decorator may read a function's annotations, and a class its fields'."""
    return isinstance(holder, Function) and all(
        getattr(each, "id", getattr(each, "attr", None)) in PLAIN_DECORATORS
        for each in holder.decorator_list
    )


def check_unread(
    file: ImportingFile, names: Collection[str], are_read: bool, taken: Collection[str]
) -> None:
    """Raises Obstacle if something may look one of those names up later, for an annotation.
    `taken` are the names that other modules take from this one."""
    if file.in_annotations.isdisjoint(names):
        return
    nodes = list(ast.walk(file.source.tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    handed_on = {it.id for it in nodes if isinstance(it, ast.Name) and it not in called}
    fields = {it for node in nodes if isinstance(node, ast.ClassDef) for it in node.body}
    for annotation, holder in file.annotations:
        text = file.source.text_of(annotation)
        if isinstance(holder, Function):
            is_in_reach = holder.name in handed_on or holder.name in taken
            may_be_read = are_read and (is_in_reach or not can_be_quoted(holder))
        else:
            may_be_read = holder in fields and (are_read or bool(MARKS_OF_FIELDS.search(text)))
        for name in (it for it in names_in(text) if it in names and may_be_read):
            problem = f"has {name} in an annotation that may be read at run time"
            raise file.obstacle(annotation.lineno, problem)


def quoting_edits(file: ImportingFile, names: Collection[str]) -> Iterator[Edit]:
    """For the annotations that are evaluated while the module loads."""
    source, evaluated = file.source, file.uses.in_evaluated_annotations.keys() & names
    for annotation, holder in file.annotations if evaluated else ():
        used = evaluated & {it.id for it in ast.walk(annotation) if isinstance(it, ast.Name)}
        if not used or holder not in outside_functions(source.tree):
            continue
        text = source.text_of(annotation)
        if not can_be_quoted(holder) or any(mark in text for mark in "'\"\n\\"):
            raise file.obstacle(
                annotation.lineno,
                f"needs {min(used)} for an annotation; add `from __future__ import "
                "annotations` to that file, and try again",
            )
        yield source.replacing(annotation, source.quoted(text))
