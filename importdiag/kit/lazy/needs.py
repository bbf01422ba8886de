"""The import graph of a run in which the uses of names were traced in its dependencies too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from importdiag.fixes.import_graph import ImportGraph, Node, is_in_any, with_packages
from importdiag.fixes.survey import Binding, NameUse, Origin, Place, Survey
from importdiag.model.imports import package_of
from importdiag.model.report import Import

NOWHERE = Place("", 0)


class Needs(ImportGraph):
    def __init__(self, imports: Sequence[Import], survey: Survey) -> None:
        super().__init__(imports, survey)
        for module in list(self.self_ms):
            self._add_need(module, module.rpartition(".")[0], NOWHERE)
        # In the order in which they were first asked for.
        self._first: dict[str, Origin] = {}
        for request in survey.requests:
            for module in (it for name in request.modules for it in with_packages(name)):
                if module in self.self_ms:
                    self._first.setdefault(module, request.origin)
        self._order = {module: at for at, module in enumerate(self._first)}
        self._ways: dict[str, list[Binding]] = {}
        self.everything, self._at_the_top = self.reached(), self._reached_at_the_top(())

    def _add_use(self, use: NameUse) -> None:
        """`torch.fx.Node` needs `torch.fx`, whoever imports that."""
        super()._add_use(use)
        name, _, rest = use.dotted.partition(".")
        for binding in self.named.get((use.file, name), ()) if rest else ():
            is_top = not binding.attribute and name == package_of(binding.module)
            for holder in self._holders(use.origin, name):
                self._add_need(holder, f"{name if is_top else binding.target}.{rest}", NOWHERE)

    def in_order(self, modules: Collection[str]) -> tuple[str, ...]:
        return tuple(sorted(modules, key=lambda it: (self._order.get(it, 0), it)))

    def import_in_place(self, binding: Binding, module: str) -> None:
        self._add_need(binding.owner, module, binding.place)

    def _reached_at_the_top(self, deferred: Collection[Binding]) -> Collection[Node]:
        """By the program's own statements, without what its functions import in this run."""
        return self.reached_from([*self.bindings_of("__main__"), *self.at_start_up], deferred)

    def put_off(self, deferred: Collection[Binding]) -> set[str]:
        """The modules that this run avoids, and those that a run with other input might."""
        still = self._reached_at_the_top(deferred)
        lost = (it for it in self._at_the_top if isinstance(it, str) and it not in still)
        return self.avoided(deferred).union(lost)

    def way_to(self, module: str) -> list[Binding]:
        """The imports that were under way when it was first loaded, outermost first."""
        if module not in self._ways:
            self._ways[module] = []
            if origin := self._first.get(module):
                there = [
                    it for it in self.at_place.get(origin.statement, ()) if it.owner == origin.owner
                ]
                exact = [it for it in there if module in self.needs_of(it)]
                self._ways[module] = [*self.way_to(origin.owner), *(exact or there)]
        return self._ways[module]

    def cycles(self) -> Iterator[tuple[Binding, str]]:
        """Each import by which a cycle was entered, with each other module in that cycle. A package
        comes before its submodules in any order, so those do not count."""
        for request in self.survey.requests:
            last = request.origin.owner
            asked = {it for name in request.modules for it in with_packages(name)}
            way = self.way_to(last)
            for at, entry in enumerate(way):
                if entry.owner in asked and not is_in_any(last, [entry.owner]):
                    inside = {last, *(it.owner for it in way[at:])} - {entry.owner}
                    yield from ((entry, module) for module in sorted(inside))
                    break

    def among(self, marks: Sequence[str], deferred: Collection[Binding] = ()) -> Reach:
        """Which of the marks each node needs, in one pass for them all."""
        needers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.everything:
            for needed in self.needs_of(node, deferred):
                needers[needed].append(node)
        bits = defaultdict[Node, int](int)
        for at, mark in enumerate(marks):
            bits[mark] |= 1 << at
        waiting: Collection[Node] = list(bits)
        while waiting:
            changed: dict[Node, None] = {}
            for node in waiting:
                its = bits[node]
                for needer in needers.get(node, ()):
                    if its & ~bits[needer]:
                        bits[needer] |= its
                        changed[needer] = None
            waiting = changed
        return Reach(marks, bits)


class Reach:
    def __init__(self, marks: Sequence[str], bits: dict[Node, int]) -> None:
        self._marks, self._bits = marks, bits
        self._places = {mark: at for at, mark in enumerate(marks)}

    def has(self, node: Node, mark: str) -> bool:
        return bool(self._bits.get(node, 0) >> self._places[mark] & 1)

    def of(self, node: Node, but_not: Node = "") -> Iterator[str]:
        bits = self._bits.get(node, 0) & ~self._bits.get(but_not, 0)
        return (mark for at, mark in enumerate(self._marks if bits else ()) if bits >> at & 1)
