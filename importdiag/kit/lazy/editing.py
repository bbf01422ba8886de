"""Edits a dependency's file so that some of its imports wait for their first use.

The statement only notes the import, and each use of the name asks the module for it. So a name
that is patched or assigned to works as before, and lines are added only where there is no room.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from importdiag.capture.source.name_uses import Function
from importdiag.fixes.change import Edit
from importdiag.fixes.deferring.importing_file import Site
from importdiag.fixes.source import Source, first_line, last_line
from importdiag.fixes.survey import Binding
from importdiag.kit.lazy.deferrals import EditedSource
from importdiag.kit.lazy.module_file import ModuleFile

STAND_IN = "_importdiag_lazy"
# Warnings skip frames with such a file name, and so still blame the line that asked for a name.
FILE = "<frozen importlib._bootstrap: deferred>"
NAMES, MODULE = "__lazy_names__", "__lazy_module__"


class Companions(NamedTuple):
    """The modules that are imported for their effects: in a deferred import's place, and at its
    first use."""

    at_once: tuple[str, ...] = ()
    later: tuple[str, ...] = ()


@cache
def _making_the_stand_in() -> str:
    """An expression. A thread must not find the module before its body has run."""
    tree = ast.parse(Path(__file__).with_name("stand_in.py").read_text(encoding="utf-8"))
    modules, new = "__import__('sys').modules", f"type(__import__('sys'))({STAND_IN!r})"
    run = f"exec(compile({ast.unparse(tree)!a}, {FILE!r}, 'exec'), vars(it))"
    made = f"(lambda it: {run} or {modules}.setdefault({STAND_IN!r}, it))({new})"
    return f"({modules}.get({STAND_IN!r}) or {made})"


def edits_of(
    file: ModuleFile, deferred: Mapping[Binding, Companions], submodules: Collection[str]
) -> list[Edit]:
    """The `submodules` are imported when somebody asks this package for them."""
    source, by_statement = file.source, defaultdict[ast.stmt, dict[Site, Binding]](dict)
    for binding in deferred:
        site = file.site_of(binding)
        by_statement[site.node][site] = binding
    edits = [_opening(source, submodules)]
    edits += (_deferring(file, sites, deferred) for sites in by_statement.values())
    for name in {site.name for sites in by_statement.values() for site in sites}:
        edits += (_inserted(source, source.start_of(it), f"{MODULE}.") for it in file.reads[name])
    for call in file.namespace_calls if deferred else ():
        # The function is still called from the same frame.
        text = f"({NAMES}.load_all() or {source.text_of(call.func)})"
        edits.append(source.replacing(call.func, text))
    edits += _serving_again(file)
    return edits


def _inserted(source: Source, at: int, text: str) -> Edit:
    return Edit(source.file, at, at, text)


def _opening(source: Source, submodules: Collection[str]) -> Edit:
    making = f"{_making_the_stand_in()}.LazyNames(globals(), {tuple(sorted(submodules))!a})"
    text, body = f"{NAMES} = {making}; {MODULE} = {NAMES}.module", source.tree.body
    futures = [it for it in body if isinstance(it, ast.ImportFrom) and it.module == "__future__"]
    header = futures or body[: ast.get_docstring(source.tree, clean=False) is not None]
    if header:
        return _inserted(source, source.end_of(header[-1]), f"; {text}")
    if body and not hasattr(body[0], "body") and not hasattr(body[0], "cases"):
        return _inserted(source, source.start_of(body[0]), f"{text}; ")
    return source.lines_before(first_line(body[0]) if body else len(source.lines) + 1, [text])


def _deferring(
    file: ModuleFile, sites: Mapping[Site, Binding], companions: Mapping[Binding, Companions]
) -> Edit:
    node, parts = next(iter(sites)).node, []
    by_alias = {site.alias: (site, binding) for site, binding in sites.items()}
    lead = "import"
    if isinstance(node, ast.ImportFrom):
        lead = f"from {'.' * node.level}{node.module or ''} import"
    for alias in node.names:
        if alias not in by_alias:
            parts.append(f"{lead} {alias.name}{f' as {alias.asname}' if alias.asname else ''}")
            continue
        site, binding = by_alias[alias]
        at_once, later = companions[binding]
        parts += [f"{NAMES}.load{at_once!a}"] * bool(at_once)
        is_top = not (binding.attribute or alias.asname)
        arguments = site.name, binding.module, binding.attribute, is_top, later
        parts.append(f"{NAMES}.defer{arguments!a}")
    # Brackets take up the statement's other lines, as something may follow it on the last.
    padding = "\n" * (last_line(node) - node.lineno)
    return file.source.replacing(node, "; ".join([*parts, f"({padding})"] if padding else parts))


def _serving_again(file: ModuleFile) -> Iterator[Edit]:
    """The module's own `__getattr__` or `__dir__` would take the place of ours."""
    source = file.source
    for node in file.hooks:
        after, text = last_line(node) + 1, f"{NAMES}.serve()"
        if not isinstance(node, Function):
            yield _inserted(source, source.end_of(node), f"; {text}")
        elif after <= len(source.lines) and not source.lines[after - 1].strip():
            yield _inserted(source, source.line_start(after), source.indent_of(node) + text)
        else:
            yield source.lines_before(after, [text], source.indent_of(node))


def edited_source(source: Source, edits: Sequence[Edit]) -> EditedSource:
    added: dict[int, int] = defaultdict(int)
    for edit in edits:
        if edit.start == edit.end and edit.text.endswith("\n"):
            before = source.text[: edit.start] + "\n" * edit.text.startswith("\n")
            added[1 + len(re.findall(r"\r\n?|\n", before))] += 1
    count = len(source.lines)
    lines = [line for line in range(1, count + 1) for _ in range(1 + added[line])]
    return EditedSource(source.edited(edits), lines + [max(1, count)] * added[count + 1])
