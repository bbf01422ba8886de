"""Finds where own code prints whether a module is loaded.

That answer is meant to change, so a rehearsal gives the old one. A test that decides anything is
left as it is, and what follows from it counts as a difference.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from importdiag.fixes.change import Edit
from importdiag.fixes.project import Project
from importdiag.fixes.source import Source, Sources

WHOLE_TEST = re.compile(r"""['"][\w.]+['"] +(not +)?in +sys\.modules""")


def with_old_answers(project: Project, sources: Sources, avoided: Collection[str]) -> list[Edit]:
    edits = []
    for source in filter(None, map(sources.get, sorted(project.files))):
        for node in _printed(source.tree) if "sys.modules" in source.text else ():
            match node:
                case ast.Compare(
                    left=ast.Constant(value=str(module)),
                    ops=[ast.In() | ast.NotIn() as test],
                    comparators=[ast.Attribute(value=ast.Name(id="sys"), attr="modules")],
                ) if module in avoided and _is_at_its_place(source, node):
                    edits.append(source.replacing(node, str(isinstance(test, ast.In))))
    return edits


def _is_at_its_place(source: Source, node: ast.expr) -> bool:
    """Before 3.12, the parser may misplace what is in an f-string."""
    return bool(WHOLE_TEST.fullmatch(source.text_of(node)))


def _printed(tree: ast.Module) -> Iterator[ast.AST]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print":
            yield from (part for argument in node.args for part in ast.walk(argument))
