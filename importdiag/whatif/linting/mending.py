"""Answers new complaints as a maintainer would: with ruff's fix, or with a comment."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Sequence

from importdiag.fixes.source import Source, lines_of
from importdiag.whatif.linting.complaints import Complaint
from importdiag.whatif.linting.merging import added_lines, encoded, rows_of

# Their fixes delete an import that is needed, or move one. Sorting is a formatter's work.
NEVER_FIXED = re.compile(r"F401|F811|TCH?\d+|TID253|PLC041[45]|E402|I00\d")
# A noqa or blank lines that the patch made needless may be beside it, or far below.
FIXED_ANYWHERE = re.compile(r"RUF100|E3\d+")
# Real faults, such as an undefined name, and layout, which no maintainer would silence.
NEVER_SILENCED = re.compile(r"F(?!401|811)\d+|E[1239]\d+|W\d+|PLE\d+|TCH?0(04|10)|I00\d|RUF100")
# How the statements begin that deferring writes, apart from imports.
DEFERRING = re.compile(r"\s*(__lazy_modules__|def __(getattr|dir)__\(|try:|if .*TYPE_CHECKING)")
NOQA = re.compile(r"(?i)# *noqa: *([A-Z]+\d+(?:[, ]+[A-Z]+\d+)*)")
IGNORE = re.compile(r" *# *type: *ignore(?:\[([^]]*)\])?")


def mended(
    tool: str,
    original: Source,
    edited: Source,
    complaints: Sequence[Complaint],
    before: Collection[Complaint],
) -> bytes:
    """`complaints` are the new ones about this file. Those that have no answer are passed over."""
    rows, added = rows_of(edited), added_lines(original, edited)
    if tool == "mypy":
        _mend_ignores(rows, complaints, added.intersection(_imports(edited)), original, before)
    elif fixable := [complaint for complaint in complaints if _may_fix(complaint, added, original)]:
        # A fix moves lines, so the other complaints wait for the next round.
        rows = _fixed(rows, fixable)
    else:
        _silence(rows, complaints, added, edited)
    return encoded(rows, edited)


def _may_fix(complaint: Complaint, added: set[int], original: Source) -> bool:
    if complaint.code == "I002":
        # Only a file with code needs the required imports. In any other, the patch moved one.
        has_docstring = ast.get_docstring(original.tree) is not None
        return bool(complaint.fix) and len(original.tree.body) == has_docstring
    if not complaint.fix or NEVER_FIXED.fullmatch(complaint.code):
        return False
    # An end in the first column leaves that line alone.
    spans = (range(it.start[0], it.end[0] + (it.end[1] > 1)) for it in complaint.fix)
    lines = {complaint.line, *(it.start[0] for it in complaint.fix)}.union(*spans)
    return lines <= added or bool(FIXED_ANYWHERE.fullmatch(complaint.code))


def _fixed(rows: list[str], complaints: Sequence[Complaint]) -> list[str]:
    text, done_from = "".join(f"{row}\n" for row in rows), (len(rows) + 2, 0)

    def offset(line: int, column: int) -> int:
        return sum(len(row) + 1 for row in rows[: line - 1]) + column - 1

    for fix in sorted((sorted(complaint.fix) for complaint in complaints), reverse=True):
        if fix[-1].end < done_from:
            for start, end, replacement in reversed(fix):
                text = text[: offset(*start)] + replacement + text[offset(*end) :]
            done_from = fix[0].start
    return re.split(r"\r\n?|\n", text.removesuffix("\n"))


def _statements(source: Source) -> list[ast.stmt]:
    return [node for node in ast.walk(source.tree) if isinstance(node, ast.stmt)]


def _imports(source: Source) -> dict[int, range]:
    """The lines of each, by its first."""
    nodes = (it for it in _statements(source) if isinstance(it, ast.Import | ast.ImportFrom))
    return {node.lineno: lines_of(node) for node in nodes}


def _silence(
    rows: list[str], complaints: Sequence[Complaint], added: set[int], edited: Source
) -> None:
    imports = _imports(edited)
    written = [
        node
        for node in _statements(edited)
        if node.lineno in imports
        or (node.lineno in added and DEFERRING.match(rows[node.lineno - 1]))
    ]
    lines = added & {line for node in written for line in lines_of(node)}
    for _, line, code, message, _ in complaints:
        if code == "F811" and not _repeats_an_import(message, imports.values()):
            continue
        # A syntax error has no such code.
        is_style = re.fullmatch(r"[A-Z]+\d+", code) and not NEVER_SILENCED.fullmatch(code)
        if is_style and line in lines and _takes_a_comment(edited, line):
            rows[line - 1] = _with_noqa(rows[line - 1], code)
            # A formatter that wraps an import may take the last round's comment to another line.
            for later in imports.get(line, ())[1:]:
                rows[later - 1] = _without_noqa(rows[later - 1], code)


def _repeats_an_import(message: str, imports: Iterable[range]) -> bool:
    """Such as that under TYPE_CHECKING. An import that hides anything else is a fault."""
    earlier = re.search(r"from line (\d+)", message)
    return bool(earlier and any(int(earlier[1]) in lines for lines in imports))


def _takes_a_comment(source: Source, line: int) -> bool:
    is_continued = source.lines[line - 1].rstrip().endswith("\\")
    return not is_continued and line + 1 not in source.inside_strings


def _with_noqa(row: str, code: str) -> str:
    if not (noqa := NOQA.search(row)):
        return f"{row}  # noqa: {code}"
    if code in _codes(noqa[1]):
        return row
    return f"{row[: noqa.end()]}, {code}{row[noqa.end() :]}"


def _without_noqa(row: str, code: str) -> str:
    if not (noqa := NOQA.search(row)):
        return row
    if left := [it for it in _codes(noqa[1]) if it != code]:
        return row[: noqa.start(1)] + ", ".join(left) + row[noqa.end() :]
    return row[: noqa.start()].rstrip() if noqa.end() == len(row) else row


def _mend_ignores(
    rows: list[str],
    complaints: Sequence[Complaint],
    moved: set[int],
    original: Source,
    before: Collection[Complaint],
) -> None:
    """mypy reports a module without types at one import in a file, and that may be another now."""
    ignores = (IGNORE.search(original.lines[line - 1]) for line in _imports(original))
    ignored = [_codes(ignore[1]) for ignore in ignores if ignore]
    known = {complaint.gist for complaint in before}
    for complaint in complaints:
        at, code = complaint.line - 1, complaint.code
        codes = _codes(ignore[1]) if (ignore := IGNORE.search(rows[at])) else []
        if unused := re.match(r'Unused "type: ignore(?:\[(.*?)\])?" comment', complaint.message):
            left = [it for it in codes if unused[1] and it not in _codes(unused[1])]
            rows[at] = _with_ignore(rows[at], left)
        elif complaint.line in moved and not rows[at].endswith("\\"):
            # [import] stands for import-untyped and import-not-found.
            names = {code, code.partition("-")[0]}
            was_ignored = any(not its or names.intersection(its) for its in ignored)
            is_repeated = code == "no-redef" and "by an import" in complaint.message
            if code and (was_ignored or is_repeated or complaint.gist in known):
                rows[at] = _with_ignore(rows[at], sorted({*codes, code}))


def _codes(listed: str | None) -> list[str]:
    return re.findall(r"[\w-]+", listed or "")


def _with_ignore(row: str, codes: Sequence[str]) -> str:
    """With no codes, the comment goes. mypy heeds it only before any other comment."""
    comment = f"  # type: ignore[{', '.join(codes)}]" if codes else ""
    place = IGNORE.search(row) or re.search(r"(?= *#)|$", row)
    assert place
    rest = row[place.end() :].strip()
    return row[: place.start()] + comment + (rest and f"  # {rest.lstrip('# ')}")
