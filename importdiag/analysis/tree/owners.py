"""Tells whose choice some work was: the line that asks for it, rather than the code that serves."""

from __future__ import annotations

from functools import cache, cached_property

from importdiag.analysis.sources import Sources
from importdiag.analysis.tree.nodes import LAZY_IMPORTERS, Node, Place, Tree

NO_CALLS = ("<module>", *LAZY_IMPORTERS)
ENTRY_POINT_LOADERS = (
    ("importlib", "load"),
    ("importlib_metadata", "load"),
    ("pkg_resources", "resolve"),
)


class Owners:
    def __init__(self, tree: Tree, sources: Sources | None = None) -> None:
        self._tree, self._sources = tree, sources
        self._first_imports = {node.code.package: node for node in reversed(tree.imports.values())}
        self.is_plugin = cache(self._is_plugin)

    def asking_line(self, node: Node, below: Node | None = None) -> Node | None:
        """The innermost line of the code that asked for this node's work.

        During an import that is the module's own package. In the program it is the first package
        on the stack. A plugin asks wherever it is, and so does own code, unless that only hands
        the program over to a framework. With `below`, only lines beneath that one count.
        """
        for above in node.outwards():
            if above is node or (above.frame and above.span is not node.span):
                lines = above.path_from(below) if below else above.lines_in_module()
                if (asker := self._asker_among(lines)) or below:
                    return asker
                node = lines[0] if lines else node
        return None

    def _asker_among(self, lines: list[Node]) -> Node | None:
        asker: Node | None = None
        for line in (line for line in lines if line.is_editable):
            if (
                asker is None
                or line.code.is_own
                or line.code.owner == asker.code.owner
                or asker.place in self.frameworks
                or self.is_plugin(line.code.package)
            ):
                asker = line
        return asker

    def _is_plugin(self, package: str) -> bool:
        """True if it was first imported through an entry point, or by a dependency by its name."""
        node = self._first_imports.get(package)
        if not (node and (line := node.parent)) or node.code.is_pythons:
            return False
        if (line.code.package, line.function) in ENTRY_POINT_LOADERS:
            return True
        is_by_a_host = line.is_editable and not (line.code.is_own or line.is_in_body)
        facts = self._sources.line(*line.place) if self._sources and is_by_a_host else None
        return facts is not None and not facts.uses and line.function not in LAZY_IMPORTERS

    @cached_property
    def later_callers(self) -> dict[Node, Node]:
        """By import: a line outside it that was seen to call it, or a part that it loaded."""
        homes = {node.span.origin: node for node in self._tree.imports.values() if node.span}
        callers: dict[Node, Node] = {}
        for node in self._tree.lines:
            home = homes.get(node.place[0]) if node.function not in NO_CALLS else None
            caller = innermost_line(node.parent) if home and node.parent else None
            if home and caller and caller.place[0] != node.place[0]:
                around = {*node.outwards(), *homes.get(caller.place[0], node).outwards()}
                for above in (it for it in home.outwards() if it not in around):
                    if above.code.package == home.code.package:
                        callers.setdefault(above, caller)
        return callers

    @cached_property
    def frameworks(self) -> dict[Place, str]:
        """The own lines that hand the program over to a package, which then runs own code."""
        found: dict[Place, str] = {}
        for node in self._tree.lines:
            outer = node.parent.own_line if node.parent else None
            if not (outer and node.code.is_own) or outer is node.parent:
                continue
            callee = node.path_from(outer)[0]
            is_library = callee.is_editable and not callee.code.is_own
            # A callback alone is no sign of that, unless it is the main script's call.
            is_run = outer.span is not node.span or outer.span is None
            if is_library and is_run and callee.function not in LAZY_IMPORTERS:
                found[outer.place] = callee.code.package
        return found


def innermost_line(node: Node) -> Node | None:
    """For work that is itself the fault, as a sleep is."""
    return next((line for line in node.outwards() if line.is_editable), None)
