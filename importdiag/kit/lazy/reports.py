"""Finds where own code prints whether a module is loaded.

That answer is meant to change, so a rehearsal gives the old one. A test that decides anything is
left as it is, and what follows from it counts as a difference.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from importdiag.fixes.change import Edit
from importdiag.fixes.project import Project
from importdiag.fixes.source import Sources


def with_old_answers(project: Project, sources: Sources, avoided: Collection[str]) -> list[Edit]:
    edits = []
    for source in filter(None, map(sources.get, sorted(project.files))):
        for node in _printed(source.tree) if "sys.modules" in source.text else ():
            match node:
                case ast.Compare(
                    left=ast.Constant(value=str(module)),
                    ops=[ast.In() | ast.NotIn() as test],
                    comparators=[ast.Attribute(value=ast.Name(id="sys"), attr="modules")],
                ) if module in avoided and node.lineno == node.end_lineno:
                    edits.append(source.replacing(node, str(isinstance(test, ast.In))))
    return edits


def _printed(tree: ast.Module) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print":
            yield from node.args
