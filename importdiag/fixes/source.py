"""The target's source files, and edits to copies of them."""

from __future__ import annotations

import ast
import io
import itertools
import marshal
import re
import subprocess
import tokenize
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from importdiag.capture.launch.workspace import PROBE_SOURCES
from importdiag.capture.source.parsing import parse
from importdiag.fixes.change import Edit, Obstacle

PARSE_LIMIT_S = 30
# That of black and ruff.
LINE_LENGTH = 88
Located = ast.stmt | ast.expr | ast.alias


class Source:
    """Line ends, the encoding and a byte-order mark all survive an edit."""

    def __init__(self, file: str, content: bytes, python: str | None) -> None:
        self.file, self.content = file, content
        self.encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        self.text = content.decode(self.encoding)
        self.lines = list(io.StringIO(self.text, newline=""))
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.tree = parse(self.text) or _parsed_by(python, content)

    def line_start(self, line: int) -> int:
        return self._starts[line - 1]

    def start_of(self, node: Located) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end_of(self, node: Located) -> int:
        return self._offset(last_line(node), node.end_col_offset or 0)

    def _offset(self, line: int, column: int) -> int:
        # The parser counts columns in bytes of UTF-8.
        return self.line_start(line) + len(self.lines[line - 1].encode()[:column].decode())

    def text_of(self, node: Located) -> str:
        return re.sub(r"\r\n?", "\n", self.text[self.start_of(node) : self.end_of(node)])

    def indent_of(self, node: ast.stmt) -> str:
        text = self.lines[first_line(node) - 1]
        return text[: len(text) - len(text.lstrip())]

    @cached_property
    def indent_step(self) -> str:
        blocks = (getattr(node, "body", None) for node in self.tree.body)
        return next(filter(None, (self.indent_of(block[0]) for block in blocks if block)), "    ")

    def quoted(self, text: str) -> str:
        """A name, in the quotes that the file prefers."""
        quote = "'" if self.text.count("'") > self.text.replace('"""', "").count('"') else '"'
        return f"{quote}{text}{quote}"

    def listing(
        self, opening: str, items: Sequence[str], closing: str, indent: int = 0
    ) -> list[str]:
        """On one line if they fit, and otherwise one to a line."""
        row = opening + ", ".join(items) + closing
        if indent + len(row) <= LINE_LENGTH:
            return [row]
        return [opening, *(f"{self.indent_step}{item}," for item in items), closing]

    @cached_property
    def inside_strings(self) -> set[int]:
        """The lines that begin in the middle of a string."""
        strings = (it for it in ast.walk(self.tree) if isinstance(it, ast.Constant | ast.JoinedStr))
        return {line for node in strings for line in range(node.lineno + 1, last_line(node) + 1)}

    def first_comment_above(self, line: int) -> int:
        """That line itself, if no comment stands directly above it."""
        while line > 1 and self.lines[line - 2].lstrip().startswith("#"):
            if line - 1 in self.inside_strings:
                break
            line -= 1
        return line

    def begins_line(self, node: ast.stmt) -> bool:
        return not self.text[self.line_start(node.lineno) : self.start_of(node)].strip()

    def rest_of_line(self, node: Located) -> str:
        return self.text[self.end_of(node) : self.line_start(last_line(node) + 1)].rstrip()

    def has_own_lines(self, node: ast.stmt) -> bool:
        """False after `if x:` or beside a semicolon."""
        return self.begins_line(node) and self.rest_of_line(node).lstrip()[:1] in ("", "#")

    def lines_before(self, line: int, added: Iterable[str], indent: str = "") -> Edit:
        """The line may be the one after the last."""
        at = self.line_start(line)
        # Only a file's last line can lack its end.
        lead = "\n" if at and self.text[at - 1] not in "\r\n" else ""
        return Edit(self.file, at, at, lead + indented(added, indent))

    def replacing(self, node: Located, text: str) -> Edit:
        return Edit(self.file, self.start_of(node), self.end_of(node), text)

    def replacing_lines(self, node: Located, added: Iterable[str] = ()) -> Edit:
        start, end = self.line_start(node.lineno), self.line_start(last_line(node) + 1)
        indent = self.text[start : self.start_of(node)]
        return Edit(self.file, start, end, indented(added, indent))

    def edited(self, edits: Iterable[Edit]) -> bytes:
        line_end = re.search(r"\r\n?|\n|$", self.text)[0] or "\n"  # type: ignore[index]
        pieces, done = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            if edit.start < done:
                raise Obstacle(f"two of the edits to {self.file} change the same line")
            pieces += [self.text[done : edit.start], edit.text.replace("\n", line_end)]
            done = edit.end
        return "".join([*pieces, self.text[done:]]).encode(self.encoding, "backslashreplace")


def indented(rows: Iterable[str], indent: str) -> str:
    return "".join(f"{row}\n" for row in inside(rows, indent))


def inside(rows: Iterable[str], indent: str) -> list[str]:
    return [row and indent + row for row in rows]


def first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def last_line(node: Located) -> int:
    return node.end_lineno or node.lineno


def lines_of(node: Located) -> range:
    return range(node.lineno, last_line(node) + 1)


def names_in(text: str) -> list[str]:
    """Of some code, without its attributes. Those in quotes count."""
    return re.findall(r"(?<![\w.])\w+", text)


def _parsed_by(python: str | None, content: bytes) -> ast.Module:
    script = PROBE_SOURCES / "variant" / "syntax_tree.py"
    command = [python or "", "-I", "-S", "-B", str(script)]
    done = subprocess.run(
        command, input=content, capture_output=True, check=True, timeout=PARSE_LIMIT_S
    )
    tree: ast.Module = _rebuilt(marshal.loads(done.stdout))
    return tree


def _rebuilt(value: Any) -> Any:
    """A kind of node, or a field, that our Python lacks is still walked."""
    if not isinstance(value, tuple):
        return list(map(_rebuilt, value)) if isinstance(value, list) else value
    name, fields = value
    kind: Any = getattr(ast, name, None) or type(name, (ast.AST,), {})
    node = kind.__new__(kind)
    vars(node).update({field: _rebuilt(each) for field, each in fields.items()}, _fields=(*fields,))
    return node


class Sources:
    """Reads each file once, so that what is measured and what is printed are the same edit."""

    def __init__(self, python: str | None = None) -> None:
        """`python` is the target's, which parses what ours cannot."""
        self._python = python
        self._read: dict[str, Source | None] = {}

    def get(self, file: str) -> Source | None:
        if file not in self._read:
            self._read[file] = None
            with suppress(OSError, SyntaxError, ValueError, subprocess.SubprocessError):
                self._read[file] = Source(file, Path(file).read_bytes(), self._python)
        return self._read[file]

    def of(self, file: str) -> Source:
        if not (source := self.get(file)):
            raise Obstacle(f"{file} cannot be read or parsed, so it is left alone")
        return source

    def edited(self, edits: Sequence[Edit]) -> dict[str, bytes]:
        files = dict.fromkeys(edit.file for edit in edits)
        return {file: self.of(file).edited(it for it in edits if it.file == file) for file in files}
