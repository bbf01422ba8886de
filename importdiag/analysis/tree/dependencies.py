"""Sorts the tree's imports into what one change could put off: a package, or all of one call's."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from importdiag.analysis.tree.cutting import dependency_name
from importdiag.analysis.tree.nodes import Node, Place, Tree, import_made_by, importing_line
from importdiag.analysis.tree.owners import Owners
from importdiag.model.recording import MILLISECOND

SLOW = 2 * MILLISECOND


class Dependency(NamedTuple):
    # Empty for all that one call imports.
    name: str
    call: Place | None = None


def dependencies_of(
    tree: Tree, owners: Owners, targets: Collection[str], loops: Collection[Place] = ()
) -> tuple[dict[Node, Dependency | None], dict[Dependency, Node]]:
    """For each import the dependency that it is a part of, and the first import of each of those.
    `targets` are the packages that were asked for by name, which are no one's dependencies.
    All that one of the `loops` imports is one."""
    part_of: dict[Node, Dependency | None] = {tree.root: None}
    first: dict[Dependency, Node] = {}
    for node in tree.imports.values():
        if node.parent is None:
            continue
        importer = tree.imports[node.parent.span]
        is_in_a_loop = node.parent.place in loops
        found = Dependency("", node.parent.place) if is_in_a_loop else None
        found = found or _begun_at(tree, owners, targets, node, importer) or part_of[importer]
        part_of[node] = found
        if found:
            first.setdefault(found, node)
    return part_of, first


def _begun_at(
    tree: Tree, owners: Owners, targets: Collection[str], node: Node, importer: Node
) -> Dependency | None:
    package, own = node.code.package, node.own_line
    line = importing_line(node) if node.parent and node.parent.frame else None
    asker = line.code if line and line.span is importer.span else importer.code
    # A package's private twin, as _pytest is pytest's, is a part of it.
    is_new = package.lstrip("_") != asker.package.lstrip("_") and package not in targets
    # Telling a plugin may mean parsing its host, which a quick import is not worth.
    is_slow = node.span and node.span.end - node.span.start >= SLOW
    if is_new and is_slow and not asker.is_own and owners.is_plugin(package):
        return Dependency(dependency_name(tree, node))
    is_by_call = own and own.span is importer.span and not import_made_by(node.path_from(own))
    if own and is_by_call and not (asker.is_own or own.place in owners.frameworks):
        return Dependency("", own.place)
    # Outside any import, whatever runs is the program.
    is_home = asker.is_own or asker.package in targets or importer is tree.root
    return Dependency(dependency_name(tree, node)) if is_new and is_home else None
