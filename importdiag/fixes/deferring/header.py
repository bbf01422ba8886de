"""Adds to the top of a file: the imports that type checkers still need, and what they must skip."""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection, Iterator, Sequence

from importdiag.capture.source.calls import ImportStatement
from importdiag.capture.source.name_uses import branch_at_run_time
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.comments import lines_above
from importdiag.fixes.deferring.importing_file import ImportingFile
from importdiag.fixes.deferring.pieces import holds_only_imports
from importdiag.fixes.source import first_line, inside, last_line

FLAG = "TYPE_CHECKING"
FLAG_IMPORT = f"from typing import {FLAG}"


def _module_of(node: ImportStatement) -> str:
    if isinstance(node, ast.Import):
        return node.names[0].name
    return "." * node.level + (node.module or "")


class Header:
    def __init__(
        self, file: ImportingFile, gone: Collection[ast.AST], removals: Sequence[Edit]
    ) -> None:
        """`gone` are the names of import statements, and the blocks, that the removals take out."""
        self._file, self._source, self._gone, self._removals = file, file.source, gone, removals
        self._body = file.source.tree.body

    def edits(
        self, after: ast.stmt | None, checked: list[str], unchecked: list[str], may_import: bool
    ) -> Iterator[Edit]:
        """The rows go below the imports, and so below the statement `after`. Unless it
        `may_import` typing, the flag is a constant, which type checkers know as well."""
        source, step = self._source, self._source.indent_step
        if checked and (block := self._block_for_checkers()):
            last = block.body[-1]
            yield source.lines_before(last_line(last) + 1, checked, source.indent_of(last))
            checked = []
        if not (checked or unchecked):
            return
        flag, definition, edit = self._flag()
        starts = [self._body.index(it) for it in (after, definition) if it]
        at = self._end_of_imports(max([*starts, self._last_import()] if unchecked else starts))
        line = 1 + (last_line(self._body[at]) if self._body else len(source.lines))
        blocks: list[list[str]] = []
        # In a file with no imports, it would stand below other code.
        may_import &= bool(self._file.sites)
        if not definition and may_import:
            edit = self._flag_import(at)
        if edit:
            yield edit
        elif not definition:
            blocks.append([FLAG_IMPORT if may_import else f"{FLAG} = False"])
        blocks += [[f"if {flag}:", *inside(checked, step)]] if checked else []
        blocks += [[f"if not {flag}:", *inside(unchecked, step)]] if unchecked else []
        rows = [row for block in blocks for row in ("", *block)]
        before, following = self._text_around(line)
        is_apart = not before.strip() or not before.splitlines()[-1].strip()
        wanted = (
            0 if not following.strip() else 2 if unchecked or self._is_definition(at + 1) else 1
        )
        blanks = following[: len(following) - len(following.lstrip())].count("\n")
        yield source.lines_before(line, [*rows[is_apart:], *[""] * (wanted - blanks)])

    def _is_definition(self, at: int) -> bool:
        return any(hasattr(node, "decorator_list") for node in self._body[at : at + 1])

    def _text_around(self, line: int) -> tuple[str, str]:
        """As it is after the removals."""
        start = self._source.line_start(line)
        mark = Edit(self._source.file, start, start, "\0")
        text = self._source.edited([*self._removals, mark]).decode(self._source.encoding)
        before, _, following = text.partition("\0")
        return before, following

    def _block_for_checkers(self) -> ast.If | None:
        for node in (it for it in self._body if isinstance(it, ast.If) and it not in self._gone):
            last = node.body[-1]
            if branch_at_run_time(node) is node.orelse and self._source.has_own_lines(last):
                return node if isinstance(last, ImportStatement) else None
        return None

    def _flag(self) -> tuple[str, ast.stmt | None, Edit | None]:
        """As the file spells it, the statement that gives it, and any edit to that."""
        kept = [it for it in self._file.sites if not it.around and it.alias not in self._gone]
        for site in (it for it in kept if it.name == FLAG):
            return FLAG, site.node, None
        for node in (it for it in self._body if it.lineno == self._file.uses.rebound.get(FLAG)):
            return FLAG, node, None
        for site in (it for it in kept if _module_of(it.node) == "typing" and it.name != "*"):
            if isinstance(site.node, ast.Import):
                return f"{site.name}.{FLAG}", site.node, None
            at = self._source.start_of(site.alias)
            lead = self._source.text[self._source.line_start(site.alias.lineno) : at]
            gap = " " if lead.strip() else f"\n{lead}"
            return FLAG, site.node, Edit(self._source.file, at, at, f"{FLAG},{gap}")
        return FLAG, None, None

    def _flag_import(self, end: int) -> Edit | None:
        """Where isort would put it among the imports that stay, if there are any."""
        source = self._source
        kept = [
            node
            for node in self._body[: end + 1]
            if isinstance(node, ImportStatement) and _module_of(node) != "__future__"
            if any(alias not in self._gone for alias in node.names) and source.has_own_lines(node)
        ]
        standard = [it for it in kept if _module_of(it).split(".")[0] in sys.stdlib_module_names]
        earlier = [it for it in standard if isinstance(it, ast.Import) or _module_of(it) < "typing"]
        if earlier:
            return source.lines_before(last_line(earlier[-1]) + 1, [FLAG_IMPORT])
        for node in [*standard, *kept][:1]:
            line = min([first_line(node), *lines_above(source, node)])
            return source.lines_before(line, [FLAG_IMPORT, *[""] * (not standard)])
        return None

    def _last_import(self) -> int:
        """Or else the last statement."""
        at = (at for at, node in enumerate(self._body) if isinstance(node, ImportStatement))
        return max(at, default=len(self._body) - 1)

    def _end_of_imports(self, at: int) -> int:
        while self._body[at + 1 :] and holds_only_imports(after := self._body[at + 1]):
            if isinstance(after, ast.Assign | ast.Raise) or not self._source.has_own_lines(after):
                break
            at += 1
        return at
