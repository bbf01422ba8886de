"""The names that own code reads while the interpreter shuts down, when it can no longer import."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from importdiag.capture.source.name_uses import Function
from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.survey import Place

# What hands code to a thread, or to the exit.
LATER = re.compile(
    r"(?:atexit\.register|finalize|Thread|Timer)(?:\((.*(?:[,(]\n.*)*)|\s+def (\w+))"
)
LOG_HANDLER = re.compile(r"class \w+\(.*Handler\)")
# Calls are followed by their names alone, so each step takes in more than really runs.
MOST_CALLS_FOLLOWED = 4


def read_at_exit(hazards: Hazards, with_handlers: bool) -> dict[tuple[str, str], Place]:
    """By file and name, the finalizer that may read it, or else the exit handler or thread. An
    attribute has the last part of its module's name for the file."""
    texts = {file: hazards.text_of(file) for file in sorted(hazards.project.files)}
    handlers: set[str] = set()
    for text in texts.values() if with_handlers else ():
        handlers.update(re.findall(r"\w+", " ".join(map("".join, LATER.findall(text)))))
        handlers.update(("emit", "flush", "close") if LOG_HANDLER.search(text) else ())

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
