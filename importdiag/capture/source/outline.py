"""A file's syntax tree, in which a function's body is parsed only once it is asked for.

Those bodies are most of a large file, and a verdict needs one or two of them.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from importdiag.capture.source.name_uses import Function
from importdiag.capture.source.parsing import parse

# A definition up to its colon, and then the lines that are indented further, blank or comments.
# A signature of several lines must open its bracket on the first.
DEFINITION = (
    r"^( *)(?:async )?def \w+(?:\(\n(?:\1 .*\n|\n)*\1\).*:|.*:|.*,\n(?:\1 .*[,(]\n)*\1 .*:)"
    r"(?: +#.*)?\n((?:\1 .*\n| *(?:#.*)?\n)+)"
)
STRING_OR_DEFINITION = re.compile(
    "|".join([DEFINITION, *(f"(?s:{quote * 3}.*?{quote * 3})" for quote in "\"'")]), re.MULTILINE
)


class _Body(NamedTuple):
    first_line: int
    last_line: int
    text: str


class Outline:
    """A file that cannot be parsed has an empty tree."""

    def __init__(self, text: str) -> None:
        # By the line of each function's `def`.
        self._folded: dict[int, _Body] = {}
        self._take(parse("".join(self._folding(f"{text}\n"))))
        # Indentation is only a guess at where a body ends. The parser tells whether it was right.
        if not all(map(self._is_folded_well, self._folded)):
            self._folded = {}
            self._take(parse(text))

    def _take(self, tree: ast.Module | None) -> None:
        self.tree = tree or ast.Module([], [])
        self._functions = {function.lineno: function for function in _functions_in(self.tree)}

    def _folding(self, text: str) -> Iterator[str]:
        """Each body makes way for a `pass` on its last line, so lines keep their numbers."""
        position, line = 0, 1
        for match in STRING_OR_DEFINITION.finditer(text):
            if not match[2]:
                continue
            header, body = text[match.start() : match.start(2)], match[2]
            binds_for_others = "global " in body and "import " in body
            if _is_whole(header) and _is_whole(body) and not binds_for_others:
                at_def = line + text.count("\n", position, match.start())
                first = at_def + header.count("\n")
                line = first + body.count("\n")
                self._folded[at_def] = _Body(first, line - 1, body)
                yield text[position : match.start(2)]
                yield "\n" * (line - 1 - first) + f"{match[1]} pass\n"
                position = match.end()
        yield text[position:]

    def _is_folded_well(self, line: int) -> bool:
        statements = self._functions[line].body if line in self._functions else []
        return [statement.lineno for statement in statements] == [self._folded[line].last_line]

    def body_of(self, function: Function) -> list[ast.stmt]:
        """The function keeps it from then on. One that cannot be parsed is empty."""
        for line in [line for line in self._folded if _spans(function, line)]:
            body = self._folded.pop(line)
            match parse("\n" * (body.first_line - 2) + f"def f():\n{body.text}"):
                case ast.Module(body=[ast.FunctionDef(body=statements)]):
                    self._functions[line].body = statements
                case _:
                    self._functions[line].body = []
        return function.body

    def unfold_at(self, line: int) -> Function | None:
        """Gives the outermost function that the line is in."""
        for function in self._functions.values():
            if _spans(function, line):
                self.body_of(function)
                return function
        return None


def _spans(function: Function, line: int) -> bool:
    return function.lineno <= line <= (function.end_lineno or 0)


def _is_whole(text: str) -> bool:
    """False if a string may be open at its end, or if it has tabs to allow for."""
    has_open_string = text.count('"""') % 2 or text.count("'''") % 2
    return not (has_open_string or "\t" in text or text.endswith("\\\n"))


def _functions_in(node: ast.AST) -> Iterator[Function]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield child
        if not isinstance(child, ast.expr | ast.arguments):
            yield from _functions_in(child)
