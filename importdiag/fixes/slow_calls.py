"""Rewrites well-known slow calls in own code, where the data file has a mechanical edit."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from importdiag.analysis.advice.slow_calls import SlowCall, slow_calls
from importdiag.capture.source.calls import dotted_name, import_statements, imported_names
from importdiag.capture.source.name_uses import Function
from importdiag.fixes.change import Change, Edit, Obstacle
from importdiag.fixes.deferring.importing_file import ImportingFile
from importdiag.fixes.deferring.planning import Planner, some_of
from importdiag.fixes.deferring.removal import removal_edits
from importdiag.fixes.naming import unused_name
from importdiag.fixes.source import Source, lines_of, names_in
from importdiag.fixes.survey import Place
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import absolute_path, basename

WILDCARD = re.compile(r"\b[ABN]\b")


class Match(NamedTuple):
    node: ast.expr
    cheap: str
    # What the wildcards stand for.
    found: dict[str, ast.expr]


def rewritten_calls(planner: Planner, whole_ms: float) -> Iterator[tuple[Change, set[Place]]]:
    """One change for each kind of call, with the slow lines that it is for. `whole_ms` is what
    would be left of the run without its unused imports."""
    process = planner.project.process
    failed = {row.name for row in process.imports if row.error}
    lines = {
        Place(absolute_path(row.file, process.folder), row.line): row
        for row in process.lines
        if row.ms >= 1 and planner.project.owns(absolute_path(row.file, process.folder))
    }
    for known in (it for it in slow_calls() if it.rewrites and it.extension not in failed):
        package = package_of(known.name)
        suspects = [place for place, row in lines.items() if package_of(row.call or "") == package]
        edits, places = list[Edit](), set[Place]()
        for file in dict.fromkeys(place.file for place in suspects):
            with suppress(Obstacle):
                its_places = [place for place in suspects if place.file == file]
                its_edits, its_places = _edits(known, planner.sources.of(file), its_places)
                edits += its_edits
                places.update(its_places)
        ms = sum(lines[place].ms for place in places)
        if is_worth_showing(ms, whole_ms):
            where = some_of([f"{basename(it.file)}:{it.line}" for it in sorted(places)])
            title = f"use the cheap form of {known.name} at {where}"
            yield Change(title, ms, condition=known.condition, edits=edits), places


def _edits(
    known: SlowCall, source: Source, slow: Sequence[Place]
) -> tuple[list[Edit], list[Place]]:
    matches = list(_matches(known, source))
    # Where the import is what is slow, every use has to go.
    if not known.imports:
        spans = {it.node: lines_of(it.node) for it in matches}
        slow = [place for place in slow if any(place.line in span for span in spans.values())]
        matches = [it for it in matches if any(place.line in spans[it.node] for place in slow)]
    if not matches:
        raise Obstacle("no mechanical edit fits")
    gone = {node for match in matches for node in ast.walk(match.node)}
    gone -= {node for it in matches for kept in it.found.values() for node in ast.walk(kept)}
    replaced = {node.id for node in gone if isinstance(node, ast.Name)}
    spelling, imports = _needed_import(known, source, replaced, matches[0].node.lineno)
    edits = [source.replacing(it.node, _filled(it, known, spelling, source)) for it in matches]
    names = (node for node in ast.walk(source.tree) if isinstance(node, ast.Name))
    after = {node.id for node in names if node not in gone}
    after.update(word for edit in edits for word in names_in(edit.text))
    file = ImportingFile(source, "", False)
    idle = [site for site in file.sites if site.name in replaced - after - file.listed]
    if known.imports and not idle:
        raise Obstacle("some of its uses have no mechanical edit")
    return edits + imports + removal_edits(file, idle), list(slow)


def _needed_import(
    known: SlowCall, source: Source, replaced: set[str], first_use: int
) -> tuple[str, list[Edit]]:
    """How to spell the cheap form's module, and the imports of it to add. One goes beside each
    import of the slow name, and so is in reach wherever that was."""
    module, tree = known.rewrites_need or "", source.tree
    name = package_of(module)
    beside = [
        node
        for node in import_statements(tree, in_functions=True)
        for alias in node.names
        if package_of(getattr(node, "module", None) or alias.name) == package_of(known.name)
        and package_of(alias.asname or alias.name) in replaced
        and not _is_plain_import(node, module, alias)
    ]
    is_taken = _means_something_else(name, tree)
    at_top = (node for node in tree.body if node.lineno < first_use)
    if not beside or (not is_taken and any(_is_plain_import(node, module) for node in at_top)):
        return module, []
    if not all(map(source.begins_line, beside)):
        raise Obstacle("its import is not on a line of its own")
    # An import makes the name local to its whole function, the lines above it too.
    would_shadow = any(
        any(node.lineno in lines_of(function) for node in beside) and _mentions(function, name)
        for function in ast.walk(tree)
        if isinstance(function, Function)
    )
    spelling, row = module, f"import {module}"
    if is_taken or would_shadow:
        spelling = unused_name(f"_{module.rpartition('.')[2]}", source.text)
        row += f" as {spelling}"
    places = dict.fromkeys(beside)
    return spelling, [source.lines_before(it.lineno, [row], source.indent_of(it)) for it in places]


def _is_plain_import(node: ast.stmt, module: str, only: ast.alias | None = None) -> bool:
    aliases = node.names if isinstance(node, ast.Import) else []
    return any(it.name == module and not it.asname and only in (None, it) for it in aliases)


def _mentions(scope: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(scope))


def _means_something_else(package: str, tree: ast.Module) -> bool:
    """Whether that name, anywhere in the file, may stand for anything but the package."""
    is_imported = False
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                is_imported |= any(package_of(it.asname or it.name) == package for it in aliases)
                bound = [it.asname for it in aliases if it.asname != it.name]
            case ast.ImportFrom(names=aliases):
                bound = [it.asname or it.name for it in aliases]
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
                bound = [name]
            case ast.alias():
                continue
            case _:
                # A definition, an exception handler or a pattern.
                bound = [getattr(node, "name", None), getattr(node, "rest", None)]
        if package in bound:
            return True
    # It may then come from a star import.
    return not is_imported and _mentions(tree, package)


def _matches(known: SlowCall, source: Source) -> Iterator[Match]:
    names = imported_names(source.tree)
    patterns = [(ast.parse(it.slow, mode="eval").body, it.cheap) for it in known.rewrites]

    def within(node: ast.AST) -> Iterator[Match]:
        for pattern, cheap in patterns:
            found: dict[str, ast.expr] = {}
            if isinstance(node, ast.expr) and _fits(pattern, node, names, found):
                yield Match(node, cheap, found)
                return
        # Before Python 3.12, no quotes could be added inside an f-string.
        for child in () if isinstance(node, ast.JoinedStr) else ast.iter_child_nodes(node):
            yield from within(child)

    return within(source.tree)


def _filled(match: Match, known: SlowCall, spelling: str, source: Source) -> str:
    text = re.sub(rf"\b{re.escape(known.rewrites_need or '')}\b", spelling, match.cheap)
    text = re.sub(r'"(\w+)"', lambda word: source.quoted(word[1]), text)
    return WILDCARD.sub(lambda wildcard: source.text_of(match.found[wildcard[0]]), text)


def _fits(
    pattern: object, node: object, names: Mapping[str, str], found: dict[str, ast.expr]
) -> bool:
    if isinstance(pattern, ast.Name) and WILDCARD.fullmatch(pattern.id):
        if not isinstance(node, ast.expr) or isinstance(node, ast.Starred | ast.GeneratorExp):
            return False
        found[pattern.id] = node
        return pattern.id != "N" or isinstance(node, ast.Constant)
    if isinstance(pattern, ast.Attribute) and isinstance(pattern.value, ast.Name):
        root = node.value if isinstance(node, ast.Attribute) else node
        is_imported = isinstance(root, ast.Name) and root.id in names and isinstance(node, ast.expr)
        return is_imported and dotted_name(node, names) == ast.unparse(pattern)  # type: ignore[arg-type]
    if isinstance(pattern, ast.AST):
        return type(node) is type(pattern) and all(
            _fits(value, getattr(node, field, None), names, found)
            for field, value in ast.iter_fields(pattern)
        )
    if isinstance(pattern, list) and isinstance(node, list) and len(pattern) == len(node):
        return all(_fits(*pair, names, found) for pair in zip(pattern, node, strict=True))
    return pattern == node
