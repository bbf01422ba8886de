"""Writes edits down as a unified diff."""

from __future__ import annotations

import difflib
import io
import os
import re
from collections.abc import Iterator, Sequence

from importdiag.fixes.change import Edit
from importdiag.fixes.project import Project
from importdiag.fixes.source import Sources

NO_LINE_END = b"\n\\ No newline at end of file\n"


def root_of(edits: Sequence[Edit], project: Project) -> str:
    """The folder that a diff's paths start from."""
    if all(project.owns(edit.file) for edit in edits):
        return project.root
    return os.path.commonpath([os.path.dirname(project.source_of(it.file)) for it in edits])


def diff(edits: Sequence[Edit], sources: Sources, project: Project) -> bytes:
    """It has no `diff --git` lines, so git also takes it in a folder inside a repository."""
    root, rows = root_of(edits, project), list[bytes]()
    for file, new in sorted(sources.edited(edits).items()):
        path = os.fsencode(os.path.relpath(project.source_of(file), root).replace(os.sep, "/"))
        rows += _file_diff(path, sources.of(file).content, new)
    return b"".join(rows)


def _file_diff(path: bytes, old: bytes, new: bytes) -> Iterator[bytes]:
    old_lines, new_lines = list(io.BytesIO(old)), list(io.BytesIO(new))
    names = _quoted(b"a/" + path), _quoted(b"b/" + path)
    for row in difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines, *names):
        yield row if row.endswith(b"\n") else row + NO_LINE_END


def _quoted(path: bytes) -> bytes:
    if not re.search(rb'[\0- "\\]', path):
        return path
    return b'"%s"' % re.sub(rb'[\0-\x1f"\\]', lambda match: b"\\%03o" % match[0][0], path)


def changed_lines(patch: bytes) -> tuple[int, int]:
    """How many it adds, and how many it removes."""
    rows = [row for row in patch.split(b"\n") if not re.match(rb'(--- "?a|\+\+\+ "?b)/', row)]
    marks = [row[:1] for row in rows]
    return marks.count(b"+"), marks.count(b"-")
