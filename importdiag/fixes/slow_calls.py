"""Rewrites well-known slow calls in own code, where the data file has a mechanical edit."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from importdiag.analysis.advice.slow_calls import SlowCall, slow_calls
from importdiag.capture.source.calls import dotted_name, import_statements, imported_names
from importdiag.fixes.change import Change, Edit, Obstacle
from importdiag.fixes.deferring.importing_file import ImportingFile
from importdiag.fixes.deferring.planning import Planner, some_of
from importdiag.fixes.deferring.removal import removal_edits
from importdiag.fixes.source import Source, lines_of, names_in
from importdiag.fixes.survey import Place
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import absolute_path, basename

WILDCARD = re.compile(r"\b[ABN]\b")


class Match(NamedTuple):
    node: ast.expr
    text: str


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
        if is_worth_showing(ms, whole_ms) and not _is_ruled_out(known, planner):
            where = some_of([f"{basename(it.file)}:{it.line}" for it in sorted(places)])
            title = f"use the cheap form of {known.name} at {where}"
            yield Change(title, ms, [known.caution] if known.caution else [], edits=edits), places


def _is_ruled_out(known: SlowCall, planner: Planner) -> bool:
    pattern, texts = known.unless, planner.project.texts.values()
    return pattern is not None and any(re.search(pattern, text) for text in texts)


def _edits(
    known: SlowCall, source: Source, slow: Sequence[Place]
) -> tuple[list[Edit], list[Place]]:
    matches = list(_matches(known, source))
    # Where the import is what is slow, every use has to go.
    if not known.imports:
        spans = {it: lines_of(it.node) for it in matches}
        slow = [place for place in slow if any(place.line in span for span in spans.values())]
        matches = [it for it in matches if any(place.line in spans[it] for place in slow)]
    if not matches:
        raise Obstacle("no mechanical edit fits")
    gone = {node for match in matches for node in ast.walk(match.node)}
    names = (node for node in ast.walk(source.tree) if isinstance(node, ast.Name))
    before = {node.id for node in gone if isinstance(node, ast.Name)}
    after = {node.id for node in names if node not in gone}
    after.update(word for match in matches for word in names_in(match.text))
    file = ImportingFile(source, "", False)
    idle = [site for site in file.sites if site.name in before - after - file.listed]
    if known.imports and not idle:
        raise Obstacle("some of its uses have no mechanical edit")
    edits = [source.replacing(*match) for match in matches]
    edits += _needed_import(known, source, before)
    return edits + removal_edits(file, idle), list(slow)


def _needed_import(known: SlowCall, source: Source, replaced: set[str]) -> Iterator[Edit]:
    """It goes beside each import of the slow name, and so is in reach wherever that was."""
    row = f"import {known.rewrites_need}"
    if any(isinstance(node, ast.Import) and ast.unparse(node) == row for node in source.tree.body):
        return
    for node in import_statements(source.tree, in_functions=True):
        modules = [getattr(node, "module", None) or alias.name for alias in node.names]
        names = {alias.asname or alias.name for alias in node.names}
        is_of_call = package_of(known.name) in map(package_of, modules) and names & replaced
        if is_of_call and known.rewrites_need not in names:
            if not source.begins_line(node):
                raise Obstacle("its import is not on a line of its own")
            yield source.lines_before(node.lineno, [row], source.indent_of(node))


def _matches(known: SlowCall, source: Source) -> Iterator[Match]:
    names = imported_names(source.tree)
    patterns = [(ast.parse(it.slow, mode="eval").body, it.cheap) for it in known.rewrites]

    def within(node: ast.AST) -> Iterator[Match]:
        for pattern, cheap in patterns:
            found: dict[str, ast.expr] = {}
            if isinstance(node, ast.expr) and _fits(pattern, node, names, found):
                yield Match(node, _filled(cheap, source, found))
                return
        # Before Python 3.12, no quotes could be added inside an f-string.
        for child in () if isinstance(node, ast.JoinedStr) else ast.iter_child_nodes(node):
            yield from within(child)

    return within(source.tree)


def _filled(cheap: str, source: Source, found: Mapping[str, ast.expr]) -> str:
    quoted = re.sub(r'"(\w+)"', lambda match: source.quoted(match[1]), cheap)
    return WILDCARD.sub(lambda match: source.text_of(found[match[0]]), quoted)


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
