"""The names that own code reads while the interpreter shuts down, when it can no longer import."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from importdiag.capture.source.name_uses import Function
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.survey import Place

# An exit handler can import, but not a module that starts threads or registers a handler of theirs.
HANDLER = re.compile(
    r"atexit\.register(?:\((?:[\w.]+\.)?|\s+def )(\w+)|finalize\([\w.]+,\s*(?:[\w.]+\.)?(\w+)"
)
# Calls are followed by their names alone, so each step takes in more than really runs.
MOST_CALLS_FOLLOWED = 4


def read_at_exit(hazards: Hazards) -> dict[tuple[str, str], Place]:
    """By file and name, the finalizer or exit handler that may read it. An attribute has the last
    part of its module's name for the file."""
    texts = {file: hazards.text_of(file) for file in sorted(hazards.project.files)}
    handlers = {a or b for text in texts.values() for a, b in HANDLER.findall(text)}

    def functions_named(name: str) -> Iterator[tuple[str, Function]]:
        for file in (file for file, text in texts.items() if f"def {name}(" in text):
            nodes = ast.walk(source.tree) if (source := hazards.sources.get(file)) else ()
            yield from ((file, it) for it in nodes if isinstance(it, Function) and it.name == name)

    waiting = [
        (file, function, Place(file, function.lineno), 0)
        for name in ("__del__", *sorted(handlers))
        for file, function in functions_named(name)
    ]
    read: dict[tuple[str, str], Place] = {}
    followed = {"__del__", *handlers}
    for file, function, root, depth in waiting:
        for node in (node for statement in function.body for node in ast.walk(statement)):
            if isinstance(node, ast.Name):
                read.setdefault((file, node.id), root)
            elif isinstance(node, ast.Attribute):
                read.setdefault((_last_name(node.value), node.attr), root)
            name = _last_name(node.func) if isinstance(node, ast.Call) else ""
            if name and name not in followed and depth < MOST_CALLS_FOLLOWED:
                followed.add(name)
                waiting += ((*it, root, depth + 1) for it in functions_named(name))
    return read


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))
