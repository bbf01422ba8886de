"""Builds the tree of a recorded process, and finds each slice's node."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from importdiag.analysis.module_names import ModuleNames, standard_module
from importdiag.analysis.own_code import STATEMENT, OwnCode
from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.slices import Slice, frames_in_phase
from importdiag.analysis.tree.nodes import Code, Node, Tree
from importdiag.model.imports import package_of
from importdiag.model.recording import LibrarySpan, ProcessRecording

# These come before a module's first line.
LOADING_PHASES = ("find", "finder", "bytecode", "compile")


def tree_of(
    process: ProcessRecording,
    imports: ImportTree,
    modules: ModuleNames,
    own: OwnCode,
    timeline: Sequence[Slice],
) -> Tree:
    @cache
    def code_of_file(file: str) -> Code:
        is_own = own.has(file)
        is_pythons = bool(standard_module(file)) or file == STATEMENT or own.is_launcher(file)
        return Code(package_of(modules.of(file)), is_own, is_pythons and not is_own)

    tree = Tree(code_of_file)
    for span, parent in imports.parents.items():
        package = package_of(span.name)
        if span.origin in ("built-in", "frozen"):
            code = Code(package, is_pythons=True)
        elif span.origin in (None, "namespace"):
            above = tree.imports[parent].code
            code = above if above.package == package else Code(package)
        else:
            code = code_of_file(span.origin)._replace(package=package)
        tree.add_import(span, parent, code)
    _place(tree, process, timeline)
    return tree


def _place(tree: Tree, process: ProcessRecording, timeline: Sequence[Slice]) -> None:
    """A collection or a wait for a CPU has no stack, and takes that of the work around it."""
    seen = [_seen_node(tree, process, piece) for piece in timeline]
    for order in (range(len(seen) - 1, -1, -1), range(len(seen))):
        source: tuple[Slice, Node] | None = None
        for position in order:
            piece = timeline[position]
            if node := seen[position]:
                source, tree.exact[piece] = (piece, node), node
            elif piece.state == "running" and piece.phase_kind != "gc":
                source = None
            elif source and _setting(source[0]) == _setting(piece):
                tree.exact.setdefault(piece, source[1])
    for piece in timeline:
        tree.exact.setdefault(piece, tree.imports[piece.owner])


def _setting(piece: Slice) -> tuple[object, ...]:
    return piece.thread, piece.owner, piece.stage


def _seen_node(tree: Tree, process: ProcessRecording, piece: Slice) -> Node | None:
    frames = piece.stack.python
    if not frames and isinstance(piece.phase, LibrarySpan) and piece.phase.library:
        frames = piece.phase.library.loaded_by.python
    if piece.phase_kind == "finder":
        frames = frames_in_phase(process, piece)
    if not frames:
        return tree.imports[piece.owner] if piece.phase_kind in LOADING_PHASES else None
    node = tree.node_at(piece.stack_owner, frames)
    if piece.stack_owner is piece.owner:
        return node
    tree.borrowed[piece] = node
    return None
