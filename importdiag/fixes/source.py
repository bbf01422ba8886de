"""The target's source files, and edits to copies of them."""

from __future__ import annotations

import ast
import json
import os
import re
import tokenize
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from importdiag.capture.source.parsing import parse, read_source
from importdiag.fixes.change import Edit


@dataclass(frozen=True)
class Source:
    file: str
    lines: list[str]
    tree: ast.Module

    def indent_of(self, node: ast.stmt) -> str:
        text = self.lines[first_line(node) - 1]
        return text[: len(text) - len(text.lstrip())]

    def has_own_lines(self, node: ast.stmt) -> bool:
        """False after `if x:` or beside a semicolon."""
        before = self.lines[node.lineno - 1].encode()[: node.col_offset]
        after = self.lines[last_line(node) - 1].encode()[node.end_col_offset :]
        return not before.strip() and after.strip()[:1] in (b"", b"#")


def first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def why_patch_fails(edit: Edit) -> str | None:
    """A pasted patch is UTF-8 with Unix line ends, and patch compares bytes."""
    with suppress(OSError, SyntaxError, ValueError), open(edit.file, "rb") as stream:
        encoding, (first, *_) = tokenize.detect_encoding(stream.readline)
        stream.seek(0)
        old = stream.readlines()[edit.line - 1 : edit.line - 1 + edit.removed]
        if first.endswith(b"\r\n"):
            return "has CRLF line ends"
        if encoding == "utf-8-sig" and edit.line == 1:
            return "starts with a byte-order mark"
        is_ascii = b"".join(old).isascii() and "".join(edit.added).isascii()
        if not (is_ascii or encoding.startswith("utf-8")):
            return f"is in {encoding}"
    return None


class Sources:
    """Reads each file once, so that what is measured and what is printed are the same edit."""

    def __init__(self) -> None:
        self._read: dict[str, Source | None] = {}

    def get(self, file: str) -> Source | None:
        if file not in self._read:
            text = read_source(file)
            tree = parse(text) if text else None
            self._read[file] = Source(file, text.split("\n"), tree) if tree else None
        return self._read[file]

    def edited(self, edits: Sequence[Edit]) -> dict[str, str]:
        texts = {}
        for source, its_edits in self._by_file(edits):
            lines = list(source.lines)
            for edit in reversed(its_edits):
                lines[edit.line - 1 : edit.line - 1 + edit.removed] = edit.added
            texts[source.file] = "\n".join(lines)
        return texts

    def diff(self, edits: Sequence[Edit]) -> list[str]:
        rows = []
        for source, its_edits in self._by_file(edits):
            # patch refuses a symbolic link, and ends an unquoted name at a space.
            name = os.path.realpath(source.file)
            name = json.dumps(name, ensure_ascii=False) if re.search(r"\s", name) else name
            rows += [f"--- {name}", f"+++ {name}"]
            shift = 0
            for edit in its_edits:
                old = source.lines[edit.line - 1 : edit.line - 1 + edit.removed]
                ranges = _range(edit.line, len(old)), _range(edit.line + shift, len(edit.added))
                rows.append("@@ -{} +{} @@".format(*ranges))
                rows += (f"-{text}" for text in old)
                if old and edit.line + edit.removed > len(source.lines):
                    rows.append("\\ No newline at end of file")
                rows += (f"+{text}" for text in edit.added)
                shift += len(edit.added) - len(old)
        return rows

    def _by_file(self, edits: Sequence[Edit]) -> Iterable[tuple[Source, list[Edit]]]:
        for file in dict.fromkeys(edit.file for edit in edits):
            if source := self.get(file):
                yield source, _joined(edit for edit in edits if edit.file == file)


def _joined(edits: Iterable[Edit]) -> list[Edit]:
    """In order, with those that touch made into one."""
    joined: list[Edit] = []
    for edit in sorted(edits, key=lambda each: (each.line, each.removed)):
        if joined and joined[-1].line + joined[-1].removed == edit.line:
            last = joined.pop()
            edit = Edit(edit.file, last.line, last.removed + edit.removed, last.added + edit.added)
        joined.append(edit)
    return joined


def _range(line: int, count: int) -> str:
    """An empty range is named by the line before it."""
    return str(line) if count == 1 else f"{line - (not count)},{count}"
